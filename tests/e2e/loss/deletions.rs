//! Orphan deletions, and deletions that would rest on a stale cache.

use serde_json::json;
use trimtab_plan::Object;

use super::Scene;
use super::scene::config_map;
use crate::harness::{Api, World, eventually, patiently, require};

const NEAR: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: $it-near}}";
const FAR: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: $it-far, namespace: $ns-other}}";
const UNOWNED: &str = "metadata.ownerReferences: null";

pub fn an_orphan_deletion_during_an_update_removes_nothing(scene: &Scene<'_>) {
    scene.synced("Bundle/$it", &[NEAR]);
    scene.must_last("ConfigMap/$it-near", UNOWNED);
    let update = || scene.declare("Bundle/$it", &[&config_map("$it-near", "data: {a: new}")]);
    scene.provoke(&["/bundles/$it/status"], || scene.race("/$it-near", scene.deleter("Bundle/$it", "Orphan"), update));
}

pub fn an_orphan_deletion_during_an_adoption_removes_nothing(scene: &Scene<'_>) {
    scene.synced("Bundle/$it", &[]);
    scene.add("ConfigMap/$it-near", "metadata.annotations: {trimtab.dev/adopt: 'True'}");
    scene.must_last("ConfigMap/$it-near", UNOWNED);
    // The first write learns that the object exists.
    scene.leader().relay.ahead_of_second(&scene.text("/$it-near"), scene.deleter("Bundle/$it", "Orphan"));
    scene.declare("Bundle/$it", &[NEAR]);
    scene.expect("Bundle/$it", "null");
    eventually(|| {
        let live = scene.world().get(&scene.text("ConfigMap/$it-near"));
        require(live.is_null() || live.label("trimtab.dev/reconciler").is_some(), || "it is not adopted".into())
    });
}

pub fn an_orphan_deletion_behind_a_late_watch_removes_nothing(scene: &Scene<'_>) {
    scene.synced("Bundle/$it", &[NEAR]);
    scene.must_last("ConfigMap/$it-near", UNOWNED);
    scene.while_stalled("bundles", || scene.provoke(&["/bundles/$it/status"], || scene.delete("Bundle/$it", "Orphan")));
}

pub fn a_host_that_was_down_tells_an_orphan_deletion_from_the_others(scene: &Scene<'_>) {
    let policies = [("o", "Orphan"), ("f", "Foreground"), ("b", "Background")];
    for (name, policy) in policies {
        scene.synced(&format!("Bundle/$it-{name}"), &[&FAR.replace("far", name)]);
        scene.add(&format!("Monitor/$it-{name}"), &format!("spec.name: $it-{name}"));
        scene.expect_reason(&format!("Monitor/$it-{name}"), "Synced", "");
        if policy != "Orphan" {
            scene.must_go(&format!("ConfigMap/$ns-other/$it-{name}"));
            scene.resource_must_go(&format!("$it-{name}"));
        }
    }
    scene.must_last("ConfigMap/$ns-other/$it-o", "{}");
    scene.resource_must_last("$it-o");
    let parents =
        ["Bundle", "Monitor"].map(|kind| policies.map(|(name, policy)| (format!("{kind}/$it-{name}"), policy)));
    scene.while_down(|| {
        parents.as_flattened().iter().for_each(|(parent, policy)| scene.delete(parent, policy));
        scene.settle();
    });
    parents.as_flattened().iter().for_each(|(parent, _)| drop(scene.expect(parent, "null")));
}

pub fn a_namesake_prunes_no_orphan(scene: &Scene<'_>) {
    let [again, again_far] = [NEAR.replace("near", "again"), FAR.replace("far", "again")];
    scene.synced("Bundle/$it", &[NEAR, FAR, &again, &again_far]);
    scene.must_last("ConfigMap/$it-near", UNOWNED);
    scene.must_last("ConfigMap/$ns-other/$it-far", "{}");
    scene.delete("Bundle/$it", "Orphan");
    scene.expect("Bundle/$it", "null");

    // Those that it does return are its own.
    scene.synced("Bundle/$it", &[&again, &again_far]);
    scene.settle();
    scene.delete("Bundle/$it", "Background");
    ["Bundle/$it", "ConfigMap/$it-again", "ConfigMap/$ns-other/$it-again"].iter().for_each(|gone| scene.must_go(gone));
}

fn needing(scene: &Scene<'_>, parent: &str, step: &str) {
    scene.add(&format!("Probe/{parent}"), &format!("spec: {{steps: [{step}], objects: [{}]}}", config_map(parent, "")));
    scene.expect_reason(&format!("Probe/{parent}"), "Synced", "");
    scene.expect(&format!("ConfigMap/{parent}"), "{}");
    scene.must_last(&format!("ConfigMap/{parent}"), "{}");
}

pub fn a_reference_whose_watch_is_down_is_not_missing(scene: &Scene<'_>) {
    scene.add("ServiceAccount/$it-old", "{}");
    needing(scene, "$it", "{needs: $it-old}");
    scene.while_cut("serviceaccounts", || {
        scene.add("ServiceAccount/$it-new", "{}");
        scene.set("Probe/$it", "spec.steps: [{needs: $it-new}]");
        scene.expect_reason("Probe/$it", "Synced", "");
    });
}

pub fn a_miss_behind_a_stalled_watch_prunes_nothing(scene: &Scene<'_>) {
    scene.add("ServiceAccount/$it-old", "metadata.labels.for: $it-old");
    needing(scene, "$it-named", "{needs: $it-old}");
    needing(scene, "$it-found", "{needsAny: for=$it-old}");
    let parents = [("Probe/$it-named", "{needs: $it-new}"), ("Probe/$it-found", "{needsAny: for=$it-new}")];
    scene.while_stalled("serviceaccounts", || {
        scene.add("ServiceAccount/$it-new", "metadata.labels.for: $it-new");
        for (parent, step) in parents {
            scene.set(parent, &format!("spec.steps: [{step}]"));
            eventually(|| scene.world().synced(&scene.text(parent)));
        }
    });
    parents.iter().for_each(|(parent, _)| scene.expect_reason(parent, "Synced", ""));
}

fn serve_grants(scene: &Scene<'_>, v1: bool, v2: bool) {
    let (group, schema) = (scene.text("$ns.trimtab.dev"), json!({"openAPIV3Schema": {"type": "object"}}));
    let version = |name, served| json!({"name": name, "served": served, "storage": name == "v2", "schema": schema});
    let names = json!({"kind": "Grant", "plural": "grants"});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("grants.{group}")},
        "spec": {"group": group, "scope": "Cluster", "names": names, "versions": [version("v1", v1), version("v2", v2)]},
    });
    let url = scene.url("CustomResourceDefinition/grants.$ns.trimtab.dev");
    scene.world().api.must("APPLY", &format!("{url}?fieldManager=tests"), &crd);
}

pub fn a_dependent_in_a_version_that_is_not_served_goes_with_its_parent(scene: &Scene<'_>) {
    serve_grants(scene, true, true);
    for parent in ["$it-a", "$it-b"] {
        let grant = format!("{{apiVersion: $ns.trimtab.dev/v1, kind: Grant, metadata: {{name: {parent}}}}}");
        scene.synced(&format!("Probe/{parent}"), &[&grant]);
        scene.must_go(&format!("/apis/$ns.trimtab.dev/v2/grants/{parent}"));
    }
    serve_grants(scene, false, true);
    scene.expect_reason("Probe/$it-a", "Waiting", "does not serve");
    scene.delete("Probe/$it-a", "Background");
    scene.expect("Probe/$it-a", "null");

    serve_grants(scene, false, false);
    let group = scene.text("/apis/$ns.trimtab.dev/v2");
    eventually(|| require(scene.world().api.get(&group).is_null(), || "v2 is still served".into()));
    scene.delete("Probe/$it-b", "Background");
    scene.expect_reason("Probe/$it-b", "Waiting", "is not served, and may have dependents");
    serve_grants(scene, false, true);
    scene.expect("Probe/$it-b", "null");
}

#[test]
fn a_host_that_cannot_tell_how_a_parent_was_deleted_keeps_its_dependents_and_says_so() {
    let world = World::on(Api::collecting());
    world.run("bundle", "'dependents[kind=ConfigMap].namespaces': [$ns-other]");
    world.add("Bundle/parent", &format!("spec.objects: [{}]", FAR.replace("$it-", "")));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.kill();
    world.set("Bundle/parent", "metadata.managedFields: [{}]");
    world.delete("Bundle/parent");
    world.start();
    world.expect("Bundle/parent", "null");
    world.expect_event(&["Warning Kept", "ConfigMap/far", "cannot tell"]);
    assert!(!world.get("ConfigMap/$ns-other/far").is_null());
}

#[test]
fn a_read_that_failed_prunes_nothing_even_if_the_plugin_carries_on() {
    let world = World::new();
    world.add("ServiceAccount/source", "{}");
    world.run("probe", "references: [{apiVersion: v1, kind: ServiceAccount}]");
    world.add("Probe/parent", &format!("spec: {{steps: [{{needs: source}}], objects: [{}]}}", config_map("kept", "")));
    let before = world.expect("ConfigMap/kept", "{}");
    world.relay.cut_watch_of("serviceaccounts");
    world.await_log("cannot watch ServiceAccount", 1);
    world.relay.inject(crate::harness::Fault::Fail, "serviceaccounts?fieldSelector", 1);
    world.set("Probe/parent", "spec.revision: 1");
    world.await_log("cannot confirm what was read of ServiceAccount", 1);
    world.expect_reason("Probe/parent", "Synced", &[]);
    assert_eq!(world.get("ConfigMap/kept").uid(), before.uid());
}

#[test]
fn a_reference_that_never_stands_still_does_not_hold_up_pruning() {
    let world = World::new();
    world.add("ServiceAccount/busy", "{}");
    world.run("probe", "references: [{apiVersion: v1, kind: ServiceAccount}]");
    world.add(
        "Probe/parent",
        &format!("spec: {{steps: [{{needs: busy}}, {{sleep: 500}}], objects: [{}]}}", config_map("old", "")),
    );
    world.expect("ConfigMap/old", "{}");
    world.set("Probe/parent", "spec.objects: []");
    world.until(|| {
        world.set("ServiceAccount/busy", &format!("metadata.labels.beat: '{}'", fastrand::u32(..)));
        world.check("ConfigMap/old", &serde_json::Value::Null)
    });
    assert_ne!(world.times_logged("has changed since it was read"), 0);
}

#[test]
fn a_restore_of_etcd_is_noticed_even_if_versions_have_caught_up() {
    let cluster = crate::harness::Private::start(&[]);
    cluster.0.install(&crate::harness::documents("examples/bundle/crd.yaml")[0]);
    let world = World::on(cluster.0);
    let declare = |name: &str| format!("spec.objects: [{}]", config_map(name, ""));
    world.run("bundle", "{}");
    world.add("Bundle/parent", &declare("first"));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    let backup = cluster.back_up();
    world.set("Bundle/parent", &declare("undone"));
    let undone = world.expect("ConfigMap/undone", "{}");
    world.expect("ConfigMap/first", "null");

    world.signal(trimtab_testbed::Signal::STOP);
    cluster.restore(&backup);
    world.set("Bundle/parent", &declare("second"));
    let version = |object: &serde_json::Value| object.resource_version().parse::<u64>().unwrap();
    patiently(|| {
        (0..20).for_each(|_| world.set("Namespace/$ns", &format!("metadata.labels.beat: '{}'", fastrand::u32(..))));
        require(version(&world.get("Namespace/$ns")) >= version(&undone) + 50, || "versions are still behind".into())
    });
    world.signal(trimtab_testbed::Signal::CONT);
    world.expect("ConfigMap/second", "{}");
    world.expect("ConfigMap/first", "null");
}

#[test]
fn a_parent_from_before_a_restore_of_etcd_prunes_nothing_and_what_it_makes_goes_again() {
    let cluster = crate::harness::Private::start(&[]);
    cluster.0.install(&crate::harness::documents("examples/bundle/crd.yaml")[0]);
    let world = World::on(cluster.0);
    world.run("bundle", "{}");
    let wants = |name: &str| format!("spec.objects: [{}]", config_map(name, ""));
    world.add("Bundle/b", &wants("old"));
    world.expect_reason("Bundle/b", "Synced", &[]);
    let (uid, backup) = (world.get("ConfigMap/old")["metadata"]["uid"].clone(), cluster.back_up());
    world.set("Bundle/b", &wants("new"));
    world.expect("ConfigMap/old", "null");
    world.expect_reason("Bundle/b", "Synced", &[]);

    world.relay.cut_watch_of("bundles");
    cluster.restore(&backup);
    world.await_log("created ConfigMap/new", 2);
    world.relay.resume_watches();
    world.expect("ConfigMap/new", "null");
    assert_eq!(world.get("ConfigMap/old")["metadata"]["uid"], uid);
}
