//! A wish to keep an object holds from when it is made.

use serde_json::json;

use super::Scene;
use super::scene::config_map;
use crate::harness::{Api, World, eventually};

const UNOWNED: &str = "metadata.ownerReferences: null";

pub fn an_annotation_retains_while_the_parent_is_paused_or_failing(scene: &Scene<'_>) {
    for (name, annotated) in [("$it-a", "Bundle"), ("$it-b", "Bundle"), ("$it-c", "ConfigMap"), ("$it-d", "ConfigMap")]
    {
        let (parent, dependent) = (format!("Bundle/{name}"), format!("ConfigMap/{name}"));
        scene.synced(&parent, &[&config_map(name, "")]);
        scene.must_last(&dependent, UNOWNED);
        if name.ends_with(['a', 'c']) {
            scene.annotate(&parent, "paused", "True");
            scene.expect_reason(&parent, "Paused", "");
        } else {
            scene.set(&parent, "spec.objects: broken");
            scene.expect_reason(&parent, "PluginError", "");
        }
        scene.annotate(&format!("{annotated}/{name}"), "deletion-policy", "retain");
        scene.expect(&dependent, UNOWNED);
        scene.settle();
        scene.delete(&parent, if annotated == "Bundle" { "Background" } else { "Foreground" });
    }
}

pub fn an_instruction_retains_although_the_object_is_not_written(scene: &Scene<'_>) {
    let service = |more: &str, address: &str| {
        format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: $it, annotations: {{{more}}}}}, spec: {{ports: [{{port: 80}}], {address}}}}}"
        )
    };
    let instructed = |name: &str, more: &str| {
        config_map(&format!("{name}, annotations: {{output.trimtab.dev/deletion-policy: Retain, {more}}}"), "")
    };
    let far = "$it-far, namespace: $ns-other";
    let names = ["$it-held", "$it-waiting", far, "$it-refused"];
    let objects = names.map(|name| config_map(name, ""));
    scene.synced("Bundle/$it", &[&objects.join(", "), &service("", "")]);
    for object in [
        "ConfigMap/$it-held",
        "ConfigMap/$it-waiting",
        "ConfigMap/$ns-other/$it-far",
        "ConfigMap/$it-refused",
        "Service/$it",
    ] {
        scene.must_last(object, UNOWNED);
    }
    let [held, held_far] = [names[0], far].map(|name| instructed(name, "output.trimtab.dev/hold: 'True'"));
    let waiting = instructed(names[1], "output.trimtab.dev/after: Service/$it");
    let immutable = service("output.trimtab.dev/deletion-policy: Retain", "clusterIP: None");
    scene.declare("Bundle/$it", &[&held, &held_far, &waiting, &immutable, &objects[3]]);
    scene.expect_reason("Bundle/$it", "ImmutableField", "");
    scene.declare(
        "Bundle/$it",
        &[&instructed(names[3], ""), "{apiVersion: v1, kind: Pod, metadata: {name: undeclared}}"],
    );
    scene.expect_reason("Bundle/$it", "OutputRefused", "");
    scene.declare("Bundle/$it", &[]);
    scene.expect_reason("Bundle/$it", "Synced", "");
}

pub fn an_annotation_on_the_dependent_overtakes_its_deletion(scene: &Scene<'_>) {
    scene.synced("Bundle/$it", &[&config_map("$it-kept", "")]);
    scene.must_last("ConfigMap/$it-kept", UNOWNED);
    let (api, url) = (scene.world().api, scene.url("ConfigMap/$it-kept"));
    let retain = move || {
        drop(api.must("PATCH", &url, &json!({"metadata": {"annotations": {"trimtab.dev/deletion-policy": "retain"}}})))
    };
    scene.race("/$it-kept", retain, || scene.declare("Bundle/$it", &[]));
    scene.expect_reason("Bundle/$it", "Synced", "");
}

pub fn an_annotation_on_the_parent_counts_behind_a_late_watch(scene: &Scene<'_>) {
    scene.add("ServiceAccount/$it", "{}");
    scene.add("Probe/$it", &format!("spec: {{steps: [{{needs: $it}}], objects: [{}]}}", config_map("$it", "")));
    scene.expect("ConfigMap/$it", "{}");
    scene.expect_reason("Probe/$it", "Synced", "");
    scene.must_last("ConfigMap/$it", UNOWNED);
    scene.while_stalled("probes", || {
        scene.annotate("Probe/$it", "deletion-policy", "retain");
        scene.provoke(&["/probes/$it/status", "/configmaps/$it"], || scene.delete("ServiceAccount/$it", "Background"));
    });
}

pub fn a_misspelt_annotation_is_reported_and_protects(scene: &Scene<'_>) {
    scene.synced("Bundle/$it", &[&config_map("$it-a", ""), &config_map("$it-b", "data: {a: declared}")]);
    scene.must_last("ConfigMap/$it-a", UNOWNED);
    scene.must_last("ConfigMap/$it-b", "data.a: hotfix");
    scene.annotate("ConfigMap/$it-a", "deletion-polcy", "retain");
    scene.expect_reason("Bundle/$it", "InvalidAnnotation", "did you mean `trimtab.dev/deletion-policy`");
    scene.declare("Bundle/$it", &[&config_map("$it-b", "data: {a: declared}")]);
    eventually(|| scene.world().synced(&scene.text("Bundle/$it")));
    scene.annotate("Bundle/$it", "paused", "yes");
    scene.expect_reason("Bundle/$it", "InvalidAnnotation", "it is read as true");
    scene.set("ConfigMap/$it-b", "data.a: hotfix");
    scene.world().reconcile_again(&scene.text("Bundle/$it"));
}

#[test]
fn the_option_retains_for_parents_that_are_paused_failing_or_not_selected() {
    let world = World::on(Api::collecting());
    let (names, selector) = (["paused", "failing", "unselected"], "resource.selector.matchLabels.on: 'yes'");
    world.run("bundle", selector);
    for name in names {
        world.add(
            &format!("Bundle/{name}"),
            &format!("{{metadata.labels.on: 'yes', spec.objects: [{}]}}", config_map(name, "")),
        );
        world.expect_reason(&format!("Bundle/{name}"), "Synced", &[]);
    }
    world.set("Bundle/paused", "metadata.annotations: {trimtab.dev/paused: 'true'}");
    world.set("Bundle/failing", "spec.objects: broken");
    world.set("Bundle/unselected", "metadata.labels: null");
    world.run("bundle", &format!("{{{selector}, 'dependents[kind=ConfigMap].deletionPolicy': Retain}}"));
    names.iter().for_each(|name| drop(world.expect(&format!("ConfigMap/{name}"), UNOWNED)));
}

#[test]
fn retaining_costs_one_write_and_taking_it_back_restores_the_owner() {
    let world = World::new();
    world.run("bundle", "{}");
    world.add("Bundle/parent", &format!("spec.objects: [{}]", config_map("conf", "")));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    for annotated in ["Bundle/parent", "ConfigMap/conf"] {
        for (value, wanted) in [("retain", UNOWNED), ("null", "'metadata.ownerReferences[kind=Bundle].name': parent")] {
            world.relay.take_writes();
            world.set(annotated, &format!(r#"'metadata.annotations["trimtab.dev/deletion-policy"]': {value}"#));
            world.expect("ConfigMap/conf", wanted);
            world.reconcile_again("Bundle/parent");
            world.expect("Bundle/parent", "metadata.finalizers: null");
            assert_eq!(world.relay.take_dependent_writes().len(), 1, "{annotated}: {value}");
        }
    }
    world.set("ConfigMap/conf", r#"'metadata.annotations["trimtab.dev/paused"]': 'true'"#);
    world.expect_event(&["Warning InvalidAnnotation", "ConfigMap/conf is still kept in sync"]);
}
