//! What a plugin asks for only once its writes have worked.

use serde_json::json;

use crate::harness::{Fault, World, edited, require};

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
    world.until(|| require(world.relay.armed() == 0, || "the status has not been sent".into()));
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

#[test]
fn a_trigger_goes_once_the_writes_have_worked_and_only_with_the_value_that_was_seen() {
    let world = World::new();
    world.run("probe", r#"resource.writable: [status, 'metadata.annotations["example.com/run"]', 'metadata.annotations["trimtab.dev/paused"]']"#);
    let (trigger, removes) = (r#"metadata.annotations["example.com/run"]"#, "{removeAnnotation: example.com/run}");
    let is = |value: Option<&str>| json!({trigger: value}).to_string();
    world.add("Probe/p", &is(Some("1")));
    for (steps, map, reason) in [
        (removes, "Refused", "ApplyFailed"),
        (&format!("{removes}, {{wait: later}}"), "first", "Waiting"),
        (&format!("{removes}, {{setStatusOnSuccess: {{count: text}}}}"), "first", "ApplyFailed"),
        ("{removeAnnotation: example.com/other}", "first", "OutputRefused"),
        ("{removeAnnotation: trimtab.dev/paused}", "first", "OutputRefused"),
    ] {
        world.set("Probe/p", &script(steps, map));
        world.expect_reason("Probe/p", reason, &[]);
    }
    world.kill();
    world.set("Probe/p", &script(removes, "second"));
    assert!(world.trimtab(&["diff", "-f", "reconciler.yaml"]).stdout.contains(&format!("- {trigger}: \"1\"")));
    world.check("Probe/p", &world.yaml(&is(Some("1")))).unwrap();

    // A second trigger arrives during the first one's writes, and its own are refused.
    let (api, url, mut edits) = (world.api, world.url("Probe/p"), world.yaml(&script(removes, "Refused")));
    edits[trigger] = "2".into();
    world.relay.ahead_of_next_write(move || api.update(&url, "user", |live| edited(live, &edits)));
    world.start();
    world.expect_reason("Probe/p", "ApplyFailed", &["Refused"]);
    world.check("Probe/p", &world.yaml(&is(Some("2")))).unwrap();
    world.set("Probe/p", &script(removes, "third"));
    world.expect("Probe/p", &is(None));
}

#[test]
fn a_plugin_reads_its_write_errors_and_a_fallback_settles() {
    let world = World::new();
    world.run("probe", "dependents: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Secret}]");
    let secret = |label| {
        format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: s, labels: {{a: {label}}}}}, stringData: {{key: not a label}}}}"
        )
    };
    world.add("Probe/p", &format!("{{spec.steps: [writeErrors], spec.objects: [{}]}}", secret("not a label")));
    let error = |current: bool| {
        let error = world.get("Probe/p")["status"]["seen"][0][0].clone();
        let is_it = [&error["kind"], &error["name"], &error["reason"]] == ["Secret", "s", "ApplyFailed"];
        require(is_it && error["current"] == current, || error.to_string()).map(|()| error["message"].to_string())
    };
    let message = world.until(|| error(true));
    assert!(message.contains("metadata.labels") && !message.contains("not a label"), "{message}");

    world.set("Probe/p", &format!("spec.steps: [writeErrors, {{fallBack: {}}}]", secret("fine")));
    world.until(|| error(false));
    world.expect_reason("Probe/p", "Synced", &[]);
    world.relay.take_writes();
    world.set("Secret/s", "metadata.labels.a: null");
    world.expect("Secret/s", "metadata.labels.a: fine");
    assert_eq!(world.relay.take_dependent_writes().len(), 1);
    world.set("Probe/p", &format!("spec.objects: [{}]", secret("mended")));
    world.expect("Secret/s", "metadata.labels.a: mended");
    world.expect("Probe/p", "status.seen: [[]]");
}
