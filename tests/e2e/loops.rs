//! Loops that the host slows down and names, and busy parents that it leaves alone.

use serde_json::json;

use crate::harness::{Fault, World, require};

const PARENT: &str = "Probe/parent";
const UNSETTLED: &str = "never settles";

fn maps(names: &[&str], value: &str) -> String {
    let map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": value}});
    json!(Vec::from_iter(names.iter().map(map))).to_string()
}

/// Changes a dependent in a way that needs no repair, and waits for a call.
fn stir(world: &World, object: &str, beat: usize) {
    let calls = world.times_logged("plugin: called");
    world.set(object, &format!("metadata.annotations.beat: '{beat}'"));
    world.await_log("plugin: called", calls + 1);
}

#[test]
fn refused_writes_keep_their_back_off_until_they_change() {
    let world = World::new();
    world.run("probe", "{}");
    world.add(PARENT, &format!("spec.objects: {}", maps(&["updated"], "1")));
    world.add("Probe/pruning", &format!("spec.objects: {}", maps(&["other", "pruned"], "1")));
    world.expect_reason(PARENT, "Synced", &[]);
    world.expect_reason("Probe/pruning", "Synced", &[]);
    let refused = ["/created?", "/updated?", "DELETE "];
    refused.iter().for_each(|words| world.relay.inject(Fault::Fail, words, 1000));
    world.relay.take_requests();
    let steps = "[{log: called}, {setParent: {status: {count: many}}}]";
    world.set(PARENT, &format!("spec: {{steps: {steps}, objects: {}}}", maps(&["busy", "created", "updated"], "2")));
    world.set("Probe/pruning", &format!("spec: {{steps: [{{log: called}}], objects: {}}}", maps(&["other"], "1")));
    world.expect_reason(PARENT, "ApplyFailed", &["ConfigMap/created", "ConfigMap/updated", "status.count"]);
    world.expect_reason("Probe/pruning", "ApplyFailed", &["deleting ConfigMap/pruned"]);
    for beat in 0..30 {
        ["ConfigMap/busy", "ConfigMap/other"].iter().for_each(|object| stir(&world, object, beat));
    }
    let writes = world.relay.take_writes();
    for words in refused.into_iter().chain(["/parent/status"]) {
        // Fifteen tries take more than a quarter of an hour.
        let tries = writes.iter().filter(|write| write.contains(words)).count();
        assert!((1..15).contains(&tries), "{tries} tries of {words}");
    }

    // Each new body goes out in the reconcile that first has it.
    for value in 3..13 {
        world.set(PARENT, &format!("spec: {{objects: {}}}", maps(&["created", "updated"], &value.to_string())));
        world.expect_reason(PARENT, "ApplyFailed", &[]);
        let writes = world.relay.take_writes();
        assert!(refused[..2].iter().all(|words| writes.iter().any(|write| write.contains(words))), "{writes:?}");
    }
    world.relay.disarm();
    world.expect_reason(PARENT, "Synced", &[]);
    world.expect("ConfigMap/pruned", "null");
}

#[test]
fn a_dependent_that_keeps_being_deleted_is_named_and_still_comes_back() {
    let world = World::new();
    world.run("probe", "{}");
    world.add(PARENT, &format!("spec.objects: {}", maps(&["conf"], "1")));
    for round in 1..=6 {
        world.expect("ConfigMap/conf", "{}");
        assert!(round > 5 || world.times_logged("keeps being deleted") == 0, "damped in round {round}");
        world.delete("ConfigMap/conf");
    }
    world.expect_event(&["Warning FieldFight", "ConfigMap/conf keeps being deleted"]);
    world.expect_event(&["Waiting", "ConfigMap/conf keeps being deleted"]);
    world.expect("ConfigMap/conf", "{}");
    world.expect_reason(PARENT, "Synced", &[]);
}

fn with_handler() -> World {
    let world = World::new();
    let dependents = ["ConfigMap", "Secret"].map(|kind| json!({"apiVersion": "v1", "kind": kind}));
    let edits =
        json!({"resource.kind": "Greeting", "plugin": {"exec": world.obedient("jq")}, "dependents": dependents});
    world.configure(&[world.reconciler("bundle", &edits.to_string())]);
    world.spawn(&mut world.command_with_tools(&["run", "-f", "reconciler.yaml"]));
    world
}

#[test]
fn an_output_that_never_settles_is_named_by_its_field_until_it_does() {
    let world = with_handler();
    let secret = r#"map_named("login") + {kind: "Secret", stringData: {user: "u", password: "planted\(now)"}}"#;
    let loops = [
        ("secret", format!(r#".dependents["secret.v1"] = [{secret}]"#), "changing Secret/login data.password"),
        ("status", ".object.status = {fixed: 1, at: now}".into(), "changing the parent's status.at"),
        ("names", r#".dependents["configmap.v1"] = [map_named("n\(now)")]"#.into(), "metadata.name of a ConfigMap"),
    ];
    loops.iter().for_each(|(name, code, _)| world.program(name, "jq", code));
    for (name, _, field) in loops {
        let parent = format!("Greeting/{name}");
        world.expect_reason(&parent, "Waiting", &[UNSETTLED, field]);
        world.expect_event(&["Warning Unsettled", field]);
        assert!(!world.get(&parent)["status"].to_string().contains("planted"));
        world.program(name, "jq", ".");
        world.expect_reason(&parent, "Synced", &[]);
    }
    assert!(!format!("{}{:?}", world.log(), world.events()).contains("planted"));
}

#[test]
fn a_dependent_that_reacts_to_each_write_explains_no_further_one() {
    let world = with_handler();
    let beat = r#".dependents["configmap.v1"][0].metadata.annotations.beat // "none""#;
    world.program(
        "p",
        "jq",
        &format!(r#".dependents["configmap.v1"] = [map_named("conf") + {{data: {{a: ({beat})}}}}]"#),
    );
    world.expect_reason("Greeting/p", "Synced", &[]);
    for beat in 0..11 {
        world.set("ConfigMap/conf", &format!("metadata.annotations.beat: '{beat}'"));
        world.expect("ConfigMap/conf", &format!("data.a: '{beat}'"));
    }
    world.expect_event(&["Warning Unsettled", "changing ConfigMap/conf data.a"]);
    world.expect_reason("Greeting/p", "Synced", &[]);
}

#[test]
fn a_status_that_moves_on_every_call_is_named_and_clears_when_the_calls_stop() {
    let world = World::new();
    world.run("probe", "{}");
    world.add(PARENT, &format!("spec: {{steps: [timestamp, {{log: called}}], objects: {}}}", maps(&["conf"], "1")));
    world.expect_reason(PARENT, "Synced", &[]);
    (0..11).for_each(|beat| stir(&world, "ConfigMap/conf", beat));
    world.expect_event(&["Warning Unsettled", "the parent's status.seen"]);
    world.expect_reason(PARENT, "Synced", &[]);
}

#[test]
fn an_output_that_follows_its_inputs_is_no_loop() {
    let world = World::new();
    world.add("Secret/source", "{}");
    world.run("probe", "references: [{apiVersion: v1, kind: Secret}]");
    let steps = "[timestamp, {log: called}, {references: [v1, Secret]}, {dependents: [v1, ConfigMap]}]";
    world.add(PARENT, "spec: {}");
    for beat in 0..12 {
        world.set(PARENT, &format!("spec.objects: {}", maps(&["conf"], &beat.to_string())));
        world.expect("ConfigMap/conf", &format!("data.a: '{beat}'"));
    }
    world.set(PARENT, &format!("spec.steps: {steps}"));
    world.expect_reason(PARENT, "Synced", &[]);
    for object in ["Secret/source", "ConfigMap/conf"] {
        (0..12).for_each(|beat| stir(&world, object, beat));
    }
    world.set(PARENT, "spec.steps: [timestamp, {log: polled}, {requeueAfter: 100}]");
    world.await_log("plugin: polled", 13);
    assert_eq!(world.times_logged(UNSETTLED), 0);
}

#[test]
fn a_long_run_of_429s_is_logged_once_and_shows_on_the_parent_and_the_reconciler() {
    let world = World::new();
    world.offer('a');
    world.store(&world.stored_probe("{}"));
    world.start_in_cluster(&[]);
    world.relay.inject(Fault::Throttle, "PATCH /api/v1", 1000);
    world.add(PARENT, &format!("spec.objects: {}", maps(&["conf"], "1")));
    world.expect_reason(PARENT, "ApplyFailed", &["ConfigMap/conf", "429 Too Many Requests"]);
    world.expect_event(&["Warning ApplyFailed", "429"]);
    world.expect_state("$ns", "Running", &["429 Too Many Requests"]);
    let left = world.relay.armed();
    world.until(|| require(world.relay.armed() < left, || "no further try".into()));
    world.relay.disarm();
    world.expect_reason(PARENT, "Synced", &[]);
    assert_eq!(world.times_logged("keeps answering 429"), 1);
}
