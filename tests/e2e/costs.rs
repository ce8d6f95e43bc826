//! What has not changed, or is not the Reconciler's concern, costs no call and little memory.

use serde_json::json;

use crate::harness::{World, require};
use crate::memory_budget::host_mib;

const APP: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: $name}, spec: {selector: {matchLabels: {a: b}}, \
    template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}}";

fn report(world: &World, name: &str, status: &str) {
    world.api.must(
        "PATCH",
        &format!("{}/status", world.url(&format!("Deployment/{name}"))),
        &json!({"status": world.yaml(status)}),
    );
}

#[test]
fn a_status_calls_only_a_plugin_that_reads_it_or_whose_readiness_it_changes() {
    let world = World::new();
    world.run("probe", "dependents: [{apiVersion: apps/v1, kind: Deployment}]");
    let ready = "observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1";
    for (name, step) in [("blind", "{log: blind}"), ("reader", "{dependents: [apps/v1, Deployment]}, {log: reader}")] {
        world.add(
            &format!("Probe/{name}"),
            &format!("spec: {{steps: [{step}], objects: [{}]}}", APP.replace("$name", name)),
        );
        world.expect_reason(&format!("Probe/{name}"), "Synced", &[]);
        report(&world, name, &format!("{{{ready}}}"));
        world.expect(&format!("Probe/{name}"), "'status.conditions[type=Ready].status': 'True'");
    }
    let calls = |name| world.times_logged(&format!("plugin: {name}"));
    let before = calls("blind");
    // One watch has both, so the first change has been routed once the second has had its call.
    for count in 1..=10 {
        let known = calls("reader");
        ["blind", "reader"].iter().for_each(|name| report(&world, name, &format!("collisionCount: {count}")));
        world.until(|| require(calls("reader") > known, || "the reader is not called".into()));
    }
    // The first may have met the end of the last reconcile.
    assert!(calls("blind") <= before + 1, "{} calls", calls("blind") - before);

    report(&world, "blind", "{readyReplicas: 0, availableReplicas: 0}");
    world.expect("Probe/blind", "'status.conditions[type=Ready].status': 'False'");
    world.set("Deployment/blind", "'spec.template.spec.containers[name=c].image': other");
    world.expect("Deployment/blind", "'spec.template.spec.containers[name=c].image': c");
}

/// The peak of a host that has reconciled one parent, without and with 35 MiB of unrelated ConfigMaps.
fn peaks(world: &World, edits: &str, is_done: impl Fn(usize)) -> [u64; 2] {
    [0, 1].map(|round| {
        for index in 0..60 * round {
            world.add(&format!("ConfigMap/unrelated-{index}"), &format!("data.a: {}", "x".repeat(600 << 10)));
        }
        world.run("probe", edits);
        is_done(round);
        let peak = host_mib(world, "VmHWM:");
        world.kill();
        peak
    })
}

#[test]
fn only_the_named_reference_is_loaded_and_once_for_each_version() {
    let world = World::new();
    let edits = "references: [{apiVersion: v1, kind: ConfigMap, nameFieldPath: .spec.source}]";
    world.add("ConfigMap/source", "data.a: first");
    world.add("Probe/p", "spec: {source: source, steps: [{references: [v1, ConfigMap]}]}");
    let [without, with] = peaks(&world, edits, |_| world.reconcile_again("Probe/p"));
    assert!(with < without + 15, "{without} and {with} MiB");

    world.start();
    world.reconcile_again("Probe/p");
    let loads = || {
        world
            .relay
            .take_requests()
            .iter()
            .filter(|request| request.contains("fieldSelector=metadata.name%3Dsource"))
            .count()
    };
    loads();
    world.reconcile_again("Probe/p");
    assert_eq!(loads(), 0);
    world.set("ConfigMap/source", "data.a: second");
    world.until(|| require(loads() > 0, || "the new version is not loaded".into()));
}

#[test]
fn an_object_is_cached_whole_only_while_it_is_selected() {
    let world = World::new();
    let resource =
        "resource: {apiVersion: v1, kind: ConfigMap, namespaces: [$ns], selector: {matchLabels: {mine: 'yes'}}}";
    let edits = format!("{{{resource}, dependents: [], plugin.config.steps: [{{log: called}}]}}");
    world.add("ConfigMap/mine", "metadata.labels.mine: 'yes'");
    let [without, with] = peaks(&world, &edits, |_| {
        let known = world.times_logged("parent=$ns/mine plugin: called");
        world.until(|| {
            world.set("ConfigMap/mine", &format!("data.a: '{}'", fastrand::u32(..)));
            require(world.times_logged("parent=$ns/mine plugin: called") > known, || "it is not called".into())
        });
    });
    assert!(with < without + 15, "{without} and {with} MiB");

    world.start();
    world.set("ConfigMap/unrelated-7", "metadata.labels.mine: 'yes'");
    world.await_log("parent=$ns/unrelated-7 plugin: called", 1);
}
