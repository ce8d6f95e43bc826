//! What a plugin sees of a dependent that has only its marks left. `tests/cases/restored.cases.yaml` has the writes.

use crate::harness::World;

#[test]
fn a_restored_object_is_found_by_name_and_is_listed_before_it_is_first_changed() {
    let world = World::new();
    let marks =
        "labels: {trimtab.dev/reconciler: $ns}, annotations: {trimtab.dev/parent: Probe.cases.trimtab.dev/$ns/parent}";
    world
        .create(&world.yaml(&format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: conf, {marks}}}, data: {{a: old}}}}"
        )));
    world.run("probe", "{}");
    world.add("Probe/parent", "spec.steps: [{get: [v1, ConfigMap, null, conf]}, {dependents: [v1, ConfigMap]}]");
    world.expect("Probe/parent", "status.seen: [[[conf, {a: old}]], []]");

    world.set(
        "Probe/parent",
        "spec.objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: new}}]",
    );
    world.expect("Probe/parent", "status.seen: [[[conf, {a: new}]], [[conf, {a: new}]]]");
    world.await_log("updated ConfigMap/conf", 1);
    let log = world.log();
    let (before, _) = log.split_once("updated ConfigMap/conf").unwrap();
    assert!(before.contains("the plugin has yet to see it"), "{log}");
}
