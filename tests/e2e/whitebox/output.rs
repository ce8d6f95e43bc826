//! What each form of a handler's output does.

use serde_json::json;
use trimtab_plan::Object;

use crate::harness::{World, read, require};

const BOTH: &str = r#".dependents = {"configmap.v1": [map_named("a"), map_named("b")], "secret.v1": [map_named("s") | .kind = "Secret"]}"#;
const ALL: [&str; 3] = ["ConfigMap/a", "ConfigMap/b", "Secret/s"];

fn with_dependents() -> World {
    let world = World::new();
    world.run_whitebox("dependents: [{version: v1, kind: ConfigMap}, {version: v1, kind: Secret}]");
    answer(&world, "jq", BOTH, "Synced");
    world
}

#[track_caller]
fn answer(world: &World, key: &str, code: &str, reason: &str) {
    world.program("p", key, code);
    world.expect_reason("Greeting/p", reason, &[]);
}

fn present(world: &World) -> [bool; 3] {
    ALL.map(|object| !world.get(object).is_null())
}

#[test]
fn what_is_left_out_stays_as_it_is() {
    let world = with_dependents();
    answer(&world, "jq", r#".object.status.phase = "kept""#, "Synced");
    world.relay.take_writes();
    for output in ["", "{}", "null", r#"{"dependents": {}}"#, r#"{"events": null, "references": {}}"#] {
        answer(&world, "sh", &format!("printf %s '{output}'"), "Synced");
        assert_eq!(world.get("Greeting/p")["status"]["phase"], "kept", "{output}");
    }
    answer(&world, "jq", r#"del(.object, .dependents["secret.v1"])"#, "Synced");
    assert_eq!((present(&world), world.relay.take_dependent_writes()), ([true; 3], vec![]));
}

#[test]
fn a_malformed_output_is_refused_whole_and_so_is_bug_7_a_null_item() {
    let world = with_dependents();
    world.relay.take_writes();
    for (key, code, words) in [
        ("sh", "echo ' '", "not valid JSON"),
        ("sh", "echo '{\"a\": 1,}'", "not valid JSON"),
        ("sh", "echo '[]'", "not a JSON object"),
        ("jq", "del(.object.kind)", "kind is not the parent's"),
        ("jq", r#".object.metadata.uid = "other""#, "metadata.uid is not the parent's"),
        ("jq", ".dependents = []", "dependents that is not a map"),
        ("jq", r#".dependents["configmaps.v1"] = []"#, "did you mean `configmap.v1`"),
        ("jq", r#".dependents["configmap.v1"] = [null]"#, r#"dependents["configmap.v1"][0]"#),
        ("jq", r#".dependents["secret.v1"] = [map_named("x")]"#, "apiVersion and kind of its key"),
        ("jq", r#".dependents["configmap.v1"] = [] | .requeueAfter = "5""#, "requeueAfter"),
        ("jq", r#".dependents["configmap.v1"] = [] | .requeueAfter = 0.5"#, "requeueAfter"),
    ] {
        world.program("p", key, code);
        world.expect_reason("Greeting/p", "OutputRefused", &[words]);
    }
    assert_eq!((present(&world), world.relay.take_dependent_writes()), ([true; 3], vec![]));
}

#[test]
fn a_list_is_the_whole_set_of_its_type() {
    let world = with_dependents();
    answer(&world, "jq", r#".dependents = {"configmap.v1": [map_named("b")]}"#, "Synced");
    assert_eq!(present(&world), [false, true, true]);
    answer(&world, "jq", r#".dependents["configmap.v1"] = []"#, "Synced");
    assert_eq!(present(&world), [false, false, true]);
}

#[test]
fn bug_6_dependents_are_each_deleted_once_and_by_uid() {
    let world = with_dependents();
    world.relay.take_writes();
    // One of them is replaced by a stranger's just ahead of the deletions.
    let (api, url) = (world.api, world.url("ConfigMap/a"));
    answer(&world, "jq", r#".dependents = {"configmap.v1": [map_named("a")], "secret.v1": []}"#, "Synced");
    assert_eq!(world.relay.take_dependent_writes().len(), 2);
    world.relay.ahead_of_next_write(move || {
        api.must("DELETE", &url, &json!(null));
        api.must("POST", url.trim_end_matches("/a"), &json!({"metadata": {"name": "a"}}));
    });
    answer(&world, "jq", ".dependents[] = []", "Synced");
    assert_eq!(present(&world), [true, false, false]);

    world.delete("ConfigMap/a");
    answer(&world, "jq", BOTH, "Synced");
    world.relay.take_writes();
    answer(&world, "jq", ".dependents[] = []", "Synced");
    assert_eq!((present(&world), world.relay.take_dependent_writes().len()), ([false; 3], 3));
}

#[test]
fn a_null_object_deletes_the_parent_where_that_is_allowed() {
    let world = World::new();
    world.run_whitebox("reconciler.allowParentDeletion: true");
    world.program("p", "jq", ".object = null");
    world.await_log("deleting the parent", 1);
    world.expect("Greeting/p", "null");
}

#[test]
fn the_object_replaces_the_parent_and_only_its_changes_are_claimed() {
    let world = World::new();
    world.run_whitebox("{}");
    let code = r#".object |= (del(.spec.obsolete, .metadata.annotations.cue) | .spec.size = 2 | .metadata.labels.seen = "yes" | .status = {phase: "Done"})"#;
    let edits = json!({"spec": {"jq": code, "size": 1, "obsolete": true, "mine": 1}, "metadata.annotations": {"cue": "go", "note": "stays"}});
    world.add("Greeting/p", &edits.to_string());
    let parent = world.expect(
        "Greeting/p",
        "{spec.size: 2, spec.obsolete: null, spec.mine: 1, metadata.annotations: {note: stays}, metadata.labels.seen: 'yes', status.phase: Done}",
    );
    let applied = parent.metadata()["managedFields"]
        .items()
        .iter()
        .find(|entry| entry["operation"] == "Apply" && entry["subresource"].is_null());
    assert_eq!(
        applied.unwrap()["fieldsV1"],
        json!({"f:metadata": {"f:labels": {"f:seen": {}}}, "f:spec": {".": {}, "f:size": {}}})
    );

    world.expect_reason("Greeting/p", "Synced", &[]);
    world.relay.take_writes();
    world.set("Greeting/p", "metadata.labels.poke: 'yes'");
    world.until(|| require(read(&world.last_input("p"), "object.metadata.labels.poke") == "yes", || "no call".into()));
    assert_eq!(
        world.last_input("p")["object"]["status"],
        json!({"phase": "Done"}),
        "the host's conditions are its own"
    );
    world.reconcile_again("Greeting/p");
    assert_eq!(world.relay.take_writes().len(), 1, "only the conditions' generation");
}

#[test]
fn an_echo_claims_only_what_it_changes_and_an_unchanged_one_is_not_written() {
    let world = World::new();
    world.run_whitebox("{}");
    answer(
        &world,
        "jq",
        r#".dependents["configmap.v1"] = [map_named("a") | .data = {ours: "1", dropped: "1"}]"#,
        "Synced",
    );
    world.set_as("rival", "ConfigMap/a", &json!({"data.theirs": "1"}));
    world.relay.take_writes();
    answer(&world, "jq", ".", "Synced");
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);

    answer(&world, "jq", r#".dependents["configmap.v1"][0].data |= (del(.dropped) | .added = "2")"#, "Synced");
    assert_eq!(world.relay.applied().pop().unwrap()["data"], json!({"ours": "1", "added": "2"}));
    assert_eq!(world.get("ConfigMap/a")["data"], json!({"ours": "1", "added": "2", "theirs": "1"}));
    // A handler that starts afresh each time does not wipe what others set.
    answer(&world, "jq", r#".dependents["configmap.v1"] = [map_named("a") | .data = {ours: "3"}]"#, "Synced");
    assert_eq!(world.get("ConfigMap/a")["data"], json!({"ours": "3", "theirs": "1"}));
}

#[test]
fn a_handler_that_takes_one_step_a_call_reaches_its_end() {
    let world = World::new();
    world.run_whitebox("{}");
    let code = r#".object.status.step |= ([(. // 0) + 1, 4] | min) | .dependents["configmap.v1"] |= if . == [] then [map_named(null) | .metadata.generateName = "made-"] else . end"#;
    world.program("p", "jq", code);
    world.expect("Greeting/p", "status.step: 4");
    let names: Vec<_> =
        world.get("ConfigMap/")["items"].items().iter().map(|made| made.metadata()["name"].text().to_owned()).collect();
    assert!(matches!(&names[..], [only] if only.starts_with("made-") && only.len() == 10), "{names:?}");
}

#[test]
fn bug_9_status_events_and_requeue_survive_a_conflict_and_a_configured_delay() {
    let world = World::new();
    world.run_whitebox("reconciler.requeueAfter: 1h");
    let output = r#".object.status.phase = "Done" | .dependents["configmap.v1"] = [map_named("a")]
        | .events = [{type: "Normal", reason: "Made", message: "it"}, {type: "Odd", reason: "Dropped"}]"#;
    let (api, url) = (world.api, world.url("Greeting/p"));
    world.relay.ahead_of_next_write(move || {
        drop(api.must("PATCH", &url, &json!({"metadata": {"finalizers": ["example.com/race"]}})))
    });
    answer(&world, "jq", output, "Synced");
    world.expect("Greeting/p", "status.phase: Done");
    world.expect_event(&["Normal Made: it"]);
    assert!(!world.events().concat().contains("Dropped"));

    for request in [".requeue = true", ".requeueAfter = 1"] {
        answer(&world, "jq", request, "Synced");
        let calls = world.calls("p", "jq");
        world.until(|| require(world.calls("p", "jq") > calls + 2, || format!("{request} brings no calls")));
    }
}

#[test]
fn the_configured_requeue_repeats_and_events_wait_for_their_writes() {
    let world = World::new();
    world.run_whitebox("reconciler.requeueAfter: 100ms");
    answer(
        &world,
        "jq",
        r#".dependents["configmap.v1"] = [map_named("Bad_Name")] | .events = [{type: "Normal", reason: "Made"}]"#,
        "ApplyFailed",
    );
    world.expect_event(&["ApplyFailed"]);
    assert!(!world.events().concat().contains("Made"));
    answer(&world, "jq", ".", "Synced");
    let calls = world.calls("p", "jq");
    world.until(|| require(world.calls("p", "jq") > calls + 3, || "no requeue".into()));
}

#[test]
fn bug_8_references_of_one_kind_add_up_in_a_fixed_order() {
    let world = World::new();
    ["a", "b", "c", "unnamed"].iter().for_each(|name| world.add(&format!("ConfigMap/{name}"), "{}"));
    world.run_whitebox(
        "references: [{version: v1, kind: ConfigMap, nameFieldPath: '.spec.many[*]'}, {version: v1, kind: ConfigMap, nameFieldPath: .spec.one},
          {version: v1, kind: Secret, nameFieldPath: .spec.none}]",
    );
    world.add("Greeting/p", "spec: {many: [c, missing, a, c], one: b}");
    world.expect_reason("Greeting/p", "Synced", &[]);
    let input = world.last_input("p");
    let names: Vec<_> =
        input["references"]["configmap.v1"].items().iter().map(|found| found.metadata()["name"].text()).collect();
    assert_eq!(
        (names, &input["references"]["secret.v1"], &input["dependents"]),
        (vec!["a", "b", "c"], &json!([]), &json!({"configmap.v1": []}))
    );
}

#[test]
fn the_parent_records_a_step_only_once_its_dependents_are_written() {
    let world = World::new();
    world.add("ConfigMap/a", "{}");
    world.run_whitebox("{}");
    let once = r#"if .object.status.phase then . else .object.status.phase = "Launched" | .dependents["configmap.v1"] = [map_named("a")] end"#;
    answer(&world, "jq", once, "ObjectNotOwned");
    assert!(world.get("Greeting/p")["status"]["phase"].is_null());
    world.delete("ConfigMap/a");
    world.expect("Greeting/p", "status.phase: Launched");
    world.expect("ConfigMap/a", "{}");
}

#[test]
fn an_echo_that_drops_others_status_and_the_servers_defaults_does_no_harm() {
    let world = World::new();
    world.add("Service/p", "spec.ports: [{port: 80}]");
    world.api.must("PATCH", &format!("{}/status", world.url("Service/p")), &json!({"status": {"conditions": [{"type": "Theirs", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}));
    let lossy = "echo jq >> p.calls; jq 'del(.object.status, .object.spec.internalTrafficPolicy)'";
    world.run_whitebox(&json!({"group": null, "kind": "Service", "reconciler": {"requeueAfter": "100ms", "exec": {"command": "sh", "args": ["-c", lossy]}}}).to_string());
    world.until(|| require(world.calls("p", "jq") > 4, || "too few calls".into()));
    assert!(world.relay.take_writes().len() <= 1);
    world.expect("Service/p", "'status.conditions[type=Theirs].status': 'True'");
}
