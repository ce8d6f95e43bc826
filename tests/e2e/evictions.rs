//! Evictions of pods that the plugin reads. No kubelet runs, so a pod on a node stays once it is terminating.

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{World, edited, require};

const PODS: &str = "references: [{apiVersion: v1, kind: Pod, evictable: true, writable: [metadata.labels]}]";

fn add_pod(world: &World, name: &str, group: &str) {
    let spec = "spec: {nodeName: node, containers: [{name: app, image: app}]}";
    world.add(&format!("Pod/{name}"), &format!("{{metadata.labels.group: {group}, {spec}}}"));
}

fn set_status(world: &World, object: &str, status: &Value) {
    world.api.update(&format!("{}/status", world.url(object)), "test", |live| edited(live, &json!({"status": status})));
}

fn terminating(world: &World) -> Vec<String> {
    let pods = world.get("Pod/");
    let pods = pods["items"].items().iter().filter(|pod| pod.is_terminating());
    pods.map(|pod| pod.metadata()["name"].text().to_owned()).collect()
}

#[track_caller]
fn expect_terminating(world: &World, count: usize) -> Vec<String> {
    world.until(|| {
        let pods = terminating(world);
        require(pods.len() == count, || format!("{pods:?} are terminating")).map(|()| pods)
    })
}

#[test]
fn an_eviction_waits_for_the_other_writes_and_for_the_budget() {
    let world = World::new();
    world.run("probe", PODS);
    add_pod(&world, "a", "db");
    set_status(&world, "Pod/a", &json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}));
    world.add("PodDisruptionBudget/db", "spec: {minAvailable: 1, selector: {}}");
    let budget = |allowed| {
        let status = json!({"observedGeneration": 1, "disruptionsAllowed": allowed, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
        set_status(&world, "PodDisruptionBudget/db", &status);
    };
    budget(0);
    let steps = |role| {
        format!("spec.steps: [{{evict: ['', 1]}}, {{patch: [v1, Pod, a, {{metadata: {{labels: {{role: {role}}}}}}}]}}]")
    };
    let map = "spec.objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: Bad}}]";
    world.add("Probe/p", &format!("{{{}, {map}}}", steps("old")));
    world.expect_reason("Probe/p", "ApplyFailed", &["ConfigMap/Bad"]);
    world.set("Probe/p", &format!("{{{}, spec.objects: []}}", steps("not a label")));
    world.expect_reason("Probe/p", "ApplyFailed", &["Pod/a"]);
    assert!(!world.relay.take_writes().iter().any(|write| write.contains("/eviction")));

    world.set("Probe/p", &steps("leaving"));
    world.expect_reason("Probe/p", "Waiting", &["Pod/a is not evicted yet", "disruption budget db"]);
    world.expect("Pod/a", "{metadata.labels.role: leaving, metadata.deletionTimestamp: null}");
    budget(1);
    expect_terminating(&world, 1);
    world.expect_reason("Probe/p", "Synced", &[]);
    world.relay.take_writes();
    world.reconcile_again("Probe/p");
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);
    assert_eq!(world.times_logged("Too Many Requests"), 0);
}

#[test]
fn an_eviction_rests_on_confirmed_reads_and_spares_a_namesake() {
    let world = World::new();
    world.run("probe", PODS);
    add_pod(&world, "a", "old");
    world.add("Probe/p", "spec.steps: [{find: [v1, Pod, null, '']}]");
    world.expect("Probe/p", "status.seen: [[[a, null]]]");
    let stall = world.relay.stall_watch_of("pods");
    world.set("Pod/a", "metadata.labels.group: new");
    world.set("Probe/p", "spec.steps: [{evict: [group=old, 1]}]");
    world.expect_reason("Probe/p", "Waiting", &["a Pod has changed since it was read"]);
    stall.cancel();
    world.expect_reason("Probe/p", "Synced", &[]);

    let (api, url) = (world.api, world.url("Pod/a"));
    world.relay.ahead_of("/eviction", move || {
        let old = api.must("DELETE", &format!("{url}?gracePeriodSeconds=0"), &Value::Null);
        api.must("POST", url.trim_end_matches("/a"), &edited(&old, &json!({"metadata": {"name": "a"}})));
    });
    world.set("Probe/p", "spec.steps: [{evict: [group=new, 1]}]");
    world.expect("Pod/a", "metadata.labels: null");
    world.expect_reason("Probe/p", "Synced", &[]);
    assert_eq!(terminating(&world), [""; 0]);
}

#[test]
fn the_brake_holds_many_evictions_at_once_and_never_one_at_a_time() {
    let world = World::new();
    world.run("probe", PODS);
    (0..12).for_each(|number| add_pod(&world, &format!("p{number:02}"), "new"));
    let outdate = || (0..12).for_each(|number| world.set(&format!("Pod/p{number:02}"), "metadata.labels.group: old"));
    world.add("Probe/p", "spec.steps: [{evict: [group=old, 1]}]");
    world.expect_reason("Probe/p", "Synced", &[]);
    outdate();
    for _ in 0..12 {
        let name = &expect_terminating(&world, 1)[0];
        let url = format!("{}?gracePeriodSeconds=0", world.url(&format!("Pod/{name}")));
        world.api.must("DELETE", &url, &Value::Null);
        add_pod(&world, name, "new");
    }
    assert_eq!(world.times_logged("DeletionHeld"), 0);

    world.set("Probe/p", "spec.steps: [{evict: [group=old, 99]}]");
    world.expect_reason("Probe/p", "Synced", &[]);
    world.kill();
    outdate();
    world.start();
    world.expect_reason("Probe/p", "DeletionHeld", &["Pod/p00"]);
    world.await_log("12 of 12 Pod objects", 1);
    assert_eq!(terminating(&world), [""; 0]);
}
