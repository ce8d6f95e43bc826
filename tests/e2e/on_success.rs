//! What a plugin asks for only once its writes have worked.

use crate::harness::{Fault, World};

fn script(steps: &str, map: &str) -> String {
    format!("{{spec.steps: [{steps}], spec.objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {map}}}}}]}}")
}

#[test]
fn a_status_waits_for_the_writes_and_outlasts_later_failures() {
    let world = World::new();
    world.run("probe", "{}");
    let both = |run| format!("{{setParent: {{status: {{seen: {run}}}}}}}, {{setStatusOnSuccess: {{count: {run}}}}}");
    world.add("Probe/p", &script(&both(1), "first"));
    world.expect_reason("Probe/p", "Synced", &[]);
    world.check("Probe/p", &world.yaml("{status.seen: 1, status.count: 1}")).unwrap();
    for (steps, map, reason, seen) in [
        (both(2), "Refused", "ApplyFailed", 2),
        (both(3) + ", {wait: later}", "first", "Waiting", 3),
        (both(4) + ", {fail: broken}", "first", "PluginError", 4),
        ("{setParent: {status: {seen: 5}}}".into(), "first", "Synced", 5),
        ("{setStatusOnSuccess: {conditions: [{type: Done}]}}".into(), "first", "OutputRefused", 5),
    ] {
        world.set("Probe/p", &script(&steps, map));
        world.expect_reason("Probe/p", reason, &[]);
        world.check("Probe/p", &world.yaml(&format!("{{status.seen: {seen}, status.count: 1}}"))).unwrap();
    }

    // The host ends between the write and the status.
    world.relay.inject(Fault::Hang, "on-success", 1);
    world.set("Probe/p", &script(&both(6), "second"));
    world.until(|| crate::harness::require(world.relay.armed() == 0, || "the status has not been sent".into()));
    world.kill();
    let uid = world.expect("ConfigMap/second", "{}")["metadata"]["uid"].clone();
    world.expect("Probe/p", "status.count: 1");
    world.start();
    world.expect("Probe/p", "status.count: 6");
    assert_eq!(world.get("ConfigMap/second")["metadata"]["uid"], uid);

    // A field that both set has the later value, and its managers do not take turns.
    world.set("Probe/p", &script("{setParent: {status: {count: 0}}}, {setStatusOnSuccess: {count: 7}}", "second"));
    world.expect_reason("Probe/p", "Synced", &[]);
    world.relay.take_writes();
    world.reconcile_again("Probe/p");
    assert_eq!(world.relay.take_writes().len(), 1);
    world.expect("Probe/p", "status.count: 7");
    world.set("Probe/p", &script("{setParent: {}}, {setStatusOnSuccess: {}}", "second"));
    world.expect("Probe/p", "status.count: null");
}
