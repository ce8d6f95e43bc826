//! `onImmutable: Recreate` destroys as little as it can.

use serde_json::json;
use trimtab_plan::Object;

use super::Scene;
use super::scene::config_map;
use crate::harness::{Api, World, eventually, require};

pub fn a_field_that_a_controller_filled_in_replaces_nothing(scene: &Scene<'_>) {
    let claim = |labels: &str| {
        let spec = "{volumeName: '', accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
        format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: $it, labels: {{{labels}}}}}, spec: {spec}}}"
        )
    };
    scene.synced("Bundle/$it", &[&claim("")]);
    scene.must_last("PersistentVolumeClaim/$it", "spec.volumeName: bound");
    scene.set("PersistentVolumeClaim/$it", "spec.volumeName: bound");

    // Nor does it matter that the plugin changes something else, which may change.
    let url = scene.url("PersistentVolumeClaim/$it");
    scene.world().api.must("PATCH", &format!("{url}/status"), &json!({"status": {"phase": "Bound"}}));
    let changed = claim("tier: gold").replace("volumeName", "volumeAttributesClassName: fast, volumeName");
    scene.declare("Bundle/$it", &[&changed]);
    scene.expect_reason("Bundle/$it", "Synced", "");
}

pub fn ignored_values_survive_a_crash_between_deletion_and_creation(scene: &Scene<'_>) {
    let objects = |version: &str| {
        let secret = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: $it}}, type: example.com/{version}, stringData: {{password: initial}}}}"
        );
        let frozen = if version == "one" { "" } else { "immutable: true," };
        [
            secret,
            config_map("$it, namespace: $ns-other", &format!("{frozen} data: {{tuned: initial, version: {version}}}")),
        ]
        .join(", ")
    };
    let both = [("Secret/$it", "data.password: cm90YXRlZA=="), ("ConfigMap/$ns-other/$it", "data.tuned: rotated")];
    scene.synced("Bundle/$it", &[&objects("one")]);
    scene.set(both[1].0, &format!("{{immutable: true, {}}}", both[1].1));
    scene.set(both[0].0, both[0].1);
    both.iter().for_each(|(object, _)| scene.set(object, "metadata.finalizers: [example.com/backup]"));
    scene.declare("Bundle/$it", &[&objects("two")]);
    both.iter().for_each(|(object, _)| drop(scene.expect(object, "metadata.deletionGracePeriodSeconds: 0")));
    let parent = scene.world().get(&scene.text("Bundle/$it")).metadata().to_string();
    assert!(!parent.contains("rotated") && !parent.contains("cm90YXRlZA"));

    scene.while_down(|| both.iter().for_each(|(object, _)| scene.set(object, "metadata.finalizers: null")));
    scene.expect_reason("Bundle/$it", "Synced", "");
    for (object, value) in both {
        assert_eq!(scene.world().check(&scene.text(object), &scene.world().yaml(value)).err(), None, "lost");
        scene.must_last(object, value);
    }
    for copies in ["Secret/", "ControllerRevision/$ns-other/"] {
        let is_ours = |copy: &serde_json::Value| {
            copy.metadata()["name"].text().starts_with("trimtab-replacing")
                && copy.annotation("trimtab.dev/parent").is_some_and(|parent| parent.ends_with(&scene.text("/$it")))
        };
        eventually(|| {
            require(!scene.world().get(copies)["items"].items().iter().any(is_ours), || format!("leaked: a {copies}"))
        });
    }
}

fn stateful_set(label: &str, size: &str, more: &str) -> String {
    let claim = format!(
        "{{metadata: {{name: data}}, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}}}"
    );
    let template =
        format!("{{metadata: {{labels: {{app: {label}}}}}, spec: {{containers: [{{name: db, image: db}}]}}}}");
    let spec = format!(
        "{{selector: {{matchLabels: {{app: {label}}}}}, template: {template}, volumeClaimTemplates: [{claim}], {more}}}"
    );
    format!("{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: $it}}, spec: {spec}}}")
}

pub fn a_stateful_set_is_replaced_without_its_pods(scene: &Scene<'_>) {
    scene.synced("Bundle/$it", &[&stateful_set("db", "1Gi", "")]);
    let old = scene.expect("StatefulSet/$it", "{}");
    let owner =
        format!("{{apiVersion: apps/v1, kind: StatefulSet, name: $it, uid: '{}', controller: true}}", old.uid());
    scene.add(
        "Pod/$it-0",
        &format!("{{metadata.ownerReferences: [{owner}], spec.containers: [{{name: db, image: db}}]}}"),
    );
    scene.must_last("Pod/$it-0", "metadata.ownerReferences: null");
    scene.settle();
    scene.declare("Bundle/$it", &[&stateful_set("db", "2Gi", "")]);
    scene.expect_reason("Bundle/$it", "Synced", "");
    assert_ne!(scene.expect("StatefulSet/$it", "{}").uid(), old.uid());
}

#[test]
fn neither_a_retained_object_nor_one_that_would_take_its_claims_along_is_replaced() {
    let world = World::on(Api::collecting());
    world.run("bundle", "dependents: [{apiVersion: apps/v1, kind: StatefulSet, onImmutable: Recreate}]");
    let declare = |label, size| {
        let object = stateful_set(label, size, "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}");
        format!("spec.objects: [{}]", object.replace("$it", "db"))
    };
    world.add("Bundle/parent", &declare("one", "1Gi"));
    let before = world.expect("StatefulSet/db", "{}");
    world.set("Bundle/parent", &declare("two", "1Gi"));
    world.expect_reason("Bundle/parent", "ImmutableField", &["its claims would go with it"]);
    world.set("StatefulSet/db", r#"'metadata.annotations["trimtab.dev/deletion-policy"]': retain"#);
    world.set("Bundle/parent", &declare("one", "2Gi"));
    world.expect_reason("Bundle/parent", "ImmutableField", &["it is retained"]);
    assert_eq!(world.get("StatefulSet/db").uid(), before.uid());
}

#[test]
fn a_service_is_not_replaced_by_one_whose_address_is_taken() {
    let world = World::new();
    world.run("bundle", "dependents: [{apiVersion: v1, kind: Service, onImmutable: Recreate}]");
    let declare = |more: &str| {
        format!(
            "spec.objects: [{{apiVersion: v1, kind: Service, metadata: {{name: ours}}, spec: {{ports: [{{port: 80}}], {more}}}}}]"
        )
    };
    world.add("Service/$ns-other/theirs", "spec.ports: [{port: 80}]");
    let address = world.get("Service/$ns-other/theirs")["spec"]["clusterIP"].clone();
    world.add("Bundle/parent", &declare(""));
    let before = world.expect("Service/ours", "{}");
    world.set("Bundle/parent", &declare(&format!("clusterIP: {address}")));
    world.expect_reason("Bundle/parent", "ApplyFailed", &["is not replaced", "is in use"]);
    assert_eq!(world.get("Service/ours").uid(), before.uid());
    world.delete("Service/$ns-other/theirs");
    world.expect("Service/ours", &format!("spec.clusterIP: {address}"));
}

#[test]
fn a_parent_that_goes_during_a_replacement_names_what_stays() {
    super::alone(|scene| {
        let secret =
            |kind| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: $it}}, type: example.com/{kind}}}");
        for (parent, object, before, after, propagation, words) in [
            ("Bundle/one", "Secret/$it", secret("one"), secret("two"), "Orphan", "stay in Secret/trimtab-replacing-"),
            (
                "Bundle/two",
                "StatefulSet/$it",
                stateful_set("db", "1Gi", ""),
                stateful_set("db", "2Gi", ""),
                "Background",
                "the pods",
            ),
        ] {
            scene.synced(parent, &[&before]);
            scene.set(object, "metadata.finalizers: [example.com/slow]");
            scene.declare(parent, &[&after]);
            scene.expect(object, "metadata.deletionGracePeriodSeconds: 0");
            scene.delete(parent, propagation);
            scene.world().expect_event(&["Kept", words]);
            scene.must_go(parent);
        }
    });
}
