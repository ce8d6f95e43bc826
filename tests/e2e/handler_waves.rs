//! A changed handler, which no trial may call, reaches the parents in waves.

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Server, World, reply, require};

const PARENTS: usize = 4;

/// Gives each parent ConfigMaps with these suffixes. One is ready unless its `version` is `bad`.
fn answer(parent: &str, version: &str, suffixes: &str) -> Value {
    let map = |suffix| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("{parent}-{suffix}")}, "data": {"version": version}});
    json!({"dependents": {"configmap.v1": Value::from_iter(suffixes.chars().map(map))}})
}

fn reconciler(world: &World, plugin: &Value, deadline: &str) -> Value {
    let ready = "'dependents[kind=ConfigMap].readyWhen': \"self.data.version != 'bad'\"";
    world.reconciler("bundle", &format!("{{plugin: {plugin}, {ready}, rollout.deadline: {deadline}}}"))
}

fn exec(world: &World, version: &str, suffixes: &str, deadline: &str) -> Value {
    let program = answer("\0", version, suffixes).to_string().replace("\\u0000", "\\(.object.metadata.name)");
    reconciler(world, &json!({"exec": {"command": "jq", "args": [program]}}), deadline)
}

fn start(world: &World) {
    world.spawn(&mut world.command_with_tools(&["run", "-f", "reconciler.yaml"]));
}

/// Renames it into place, since a file that becomes shorter waits.
fn change(world: &World, reconciler: &Value) {
    world.write("next.yaml", reconciler.to_string());
    std::fs::rename(world.path("next.yaml"), world.path("reconciler.yaml")).unwrap();
}

fn add_parents(world: &World) {
    (0..PARENTS).for_each(|parent| world.add(&format!("Bundle/p{parent}"), "spec.objects: []"));
    await_ready(world);
}

fn await_ready(world: &World) {
    for parent in 0..PARENTS {
        world.expect(&format!("Bundle/p{parent}"), "'status.conditions[type=Ready].status': 'True'");
    }
}

fn count(world: &World, version: &str) -> usize {
    world.get("ConfigMap/")["items"].items().iter().filter(|map| map["data"]["version"] == version).count()
}

#[track_caller]
fn expect_count(world: &World, version: &str, wanted: usize) {
    world.until(|| require(count(world, version) == wanted, || format!("{} have {version}", count(world, version))));
}

fn written_parents(world: &World) -> usize {
    let writes = world.relay.take_dependent_writes();
    (0..PARENTS).filter(|parent| writes.iter().any(|write| write.contains(&format!("/p{parent}-")))).count()
}

#[test]
fn a_bad_handler_reaches_one_parent_and_is_rolled_back_with_nothing_deleted() {
    let world = World::new();
    change(&world, &exec(&world, "1", "ab", "10m"));
    start(&world);
    add_parents(&world);
    world.relay.take_writes();
    change(&world, &exec(&world, "bad", "ac", "3s"));
    world.await_log("was rolled back: wave 1 was not ready within 3s", 1);
    expect_count(&world, "1", PARENTS * 2);
    await_ready(&world);
    assert!(!world.relay.has_seen("DELETE /api/v1", 0).1);
    assert_eq!((count(&world, "bad"), written_parents(&world)), (1, 1));

    change(&world, &exec(&world, "2", "ab", "10m"));
    world.await_log("wave 2, and 2 of 4 parents", 1);
    expect_count(&world, "2", PARENTS * 2);
    expect_count(&world, "bad", 0);
}

#[test]
fn what_a_handler_drops_in_its_waves_is_judged_as_a_whole() {
    let world = World::new();
    change(&world, &exec(&world, "1", "a", "10m"));
    start(&world);
    add_parents(&world);
    change(&world, &exec(&world, "2", "", "10m"));
    world.await_log("4 of 4 ConfigMap objects", 1);
    assert_eq!((count(&world, "1"), world.times_logged("wave 1,")), (PARENTS, 1));
}

#[test]
fn a_host_that_starts_with_another_handler_gives_it_to_one_parent_however_often_it_starts() {
    let world = World::new();
    change(&world, &exec(&world, "1", "a", "10m"));
    start(&world);
    add_parents(&world);
    world.until(|| require(world.get("Lease/").to_string().contains("plugin"), || "there is no record".into()));
    // A parent that fails in the second of its creation passes for one that never was ready.
    let created = jiff::Timestamp::now().as_second();
    world.until(|| require(jiff::Timestamp::now().as_second() > created, String::new));
    world.relay.take_writes();
    for times in [1, 2] {
        world.kill();
        change(&world, &exec(&world, "bad", "a", "2s"));
        start(&world);
        world.await_log("is held, with no module to return to", times);
    }
    assert_eq!((count(&world, "bad"), written_parents(&world)), (1, 1));
    world.kill();
    change(&world, &exec(&world, "2", "a", "10m"));
    start(&world);
    expect_count(&world, "2", PARENTS);
}

#[test]
fn a_service_goes_in_waves_across_shards() {
    let service = Server::start(None, |request| {
        let input: Value = serde_json::from_slice(request.body()).unwrap();
        let answer = answer(input["object"].metadata()["name"].text(), &request.uri().path()[1..], "a");
        std::future::ready(reply(200, answer.to_string()))
    });
    let url = |version: &str| format!("http://127.0.0.1:{}/{version}", service.port);
    let world = World::new();
    let other = world.twin();
    world.store(&reconciler(&world, &json!({"http": {"url": url("1")}}), "3s"));
    world.start_in_cluster(&["--shard=0/2"]);
    other.start_in_cluster(&["--shard=1/2"]);
    add_parents(&world);
    [&world, &other].iter().for_each(|host| drop(host.relay.take_writes()));
    world.set("Reconciler/$ns", &format!("spec.plugin.http.url: '{}'", url("bad")));
    world.expect_state("$ns", "RolledBack", &["wave 1 was not ready"]);
    expect_count(&world, "1", PARENTS);
    await_ready(&world);
    assert_eq!(written_parents(&world) + written_parents(&other), 1);
    world.set("Reconciler/$ns", &format!("{{spec.plugin.http.url: '{}', spec.rollout: {{waves: [1]}}}}", url("2")));
    world.expect_state("$ns", "Running", &[]);
    expect_count(&world, "2", PARENTS);
}
