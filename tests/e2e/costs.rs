//! Objects that are not the Reconciler's concern cost little memory.

use crate::harness::{World, require};
use crate::memory_budget::host_mib;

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
