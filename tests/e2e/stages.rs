//! The instructions `stage` and `run`.

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{World, edited, require};

const PARENT: &str = "Probe/parent";
const KINDS: &str = "dependents: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Pod}]";

fn instructed(kind: &str, name: &str, instructions: &[(&str, &str)]) -> Value {
    let annotations =
        Value::from_iter(instructions.iter().map(|(key, value)| (format!("output.trimtab.dev/{key}"), *value)));
    let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "annotations": annotations}});
    if kind == "Pod" { edited(&object, &json!({"spec.containers": [{"name": "c", "image": "i"}]})) } else { object }
}

fn set_phase(world: &World, pod: &str, phase: &str) {
    let status = json!({"status": {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}});
    world.api.must("PATCH", &format!("{}/status", world.url(pod)), &status);
}

#[test]
fn later_stages_and_pruning_wait_for_a_run_and_a_new_run_replaces_the_old() {
    let world = World::new();
    world.run("probe", KINDS);
    let output = |run: &str, name: &str| {
        let objects = [
            instructed("ConfigMap", &format!("after-{name}"), &[("stage", "1")]),
            instructed("ConfigMap", name, &[]),
            instructed("Pod", "task", &[("stage", "-1"), ("run", run)]),
        ];
        json!({"spec.objects": objects}).to_string()
    };
    world.add(PARENT, &output("1", "old"));
    let first = world.expect("Pod/task", "{}");
    set_phase(&world, "Pod/task", "Running");
    world.expect_reason(PARENT, "Waiting", &["later stages wait for Pod/task, which is still running"]);
    assert!(world.get("ConfigMap/old").is_null());
    set_phase(&world, "Pod/task", "Succeeded");
    world.expect_reason(PARENT, "Synced", &[]);

    world.set(PARENT, &output("2", "new"));
    world.until(|| require(![first.uid(), ""].contains(&world.get("Pod/task").uid()), || "no new pod".into()));
    set_phase(&world, "Pod/task", "Failed");
    world.expect_reason(PARENT, "DependentFailed", &["Pod/task"]);
    assert!(world.get("ConfigMap/new").is_null() && !world.get("ConfigMap/old").is_null());

    world.delete("Pod/task");
    world.expect("Pod/task", "status.phase: Pending");
    world.relay.take_writes();
    set_phase(&world, "Pod/task", "Succeeded");
    world.expect_reason(PARENT, "Synced", &[]);
    let writes = world.relay.take_dependent_writes();
    let place = |method: &str, name: &str| {
        let is_it = |write: &String| write.starts_with(method) && write.split('?').next().unwrap().ends_with(name);
        writes.iter().position(is_it).unwrap_or_else(|| panic!("no {method} {name} in {writes:?}"))
    };
    assert!(place("PATCH", "/new") < place("DELETE", "/old") && place("DELETE", "/old") < place("PATCH", "/after-new"));
}

#[test]
fn a_retained_run_is_not_replaced() {
    let world = World::new();
    world.run("probe", KINDS);
    let output = |run| json!({"spec.objects": [instructed("ConfigMap", "task", &[("run", run)])]}).to_string();
    world.add(PARENT, &output("1"));
    let first = world.expect("ConfigMap/task", "{}");
    world.set("ConfigMap/task", "metadata.annotations[\"trimtab.dev/deletion-policy\"]: retain");
    world.set(PARENT, &output("2"));
    world.expect_reason(PARENT, "ImmutableField", &["ConfigMap/task is from an earlier run, and is retained"]);
    assert_eq!(world.get("ConfigMap/task").uid(), first.uid());
}
