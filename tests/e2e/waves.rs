//! Changes that reach the parents in waves.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Private, World, plugin, probe_version, read, require};

const APPS: usize = 100;
const WEBAPP: &str = "{resource.kind: WebApp, plugin.file: plugin.wasm,
    dependents: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: Service}]}";

fn swap(hosts: &[World], name: &str) {
    hosts.iter().for_each(|host| host.write("plugin.wasm", std::fs::read(plugin(name)).unwrap()));
}

/// How many Deployments there are of each generation.
fn generations(world: &World) -> BTreeMap<u64, usize> {
    let mut counts = BTreeMap::new();
    for deployment in world.get("Deployment/")["items"].items() {
        *counts.entry(deployment.metadata()["generation"].as_u64().unwrap()).or_default() += 1;
    }
    counts
}

fn await_ready(world: &World, kind: &str, count: usize) {
    world.until(|| {
        let parents = world.get(&format!("{kind}/"));
        let is_ready = |parent: &&Value| read(parent, "status.conditions[type=Ready].status") == "True";
        let ready = parents["items"].items().iter().filter(is_ready).count();
        require(ready == count, || format!("{ready} of {count} are ready"))
    });
}

/// Waits for the end of a rollout, and returns how many parents had the change after each wave.
fn follow(world: &World, end: &str, mut at_each_step: impl FnMut()) -> Vec<u64> {
    let mut waves = BTreeMap::new();
    loop {
        let status = world.until(|| {
            let status = world.get("Reconciler/$ns")["status"].clone();
            let reason = read(&status, "conditions[type=Ready].reason");
            let is_news = status["rollout"]["wave"].as_u64().is_some_and(|wave| !waves.contains_key(&wave));
            let is_step = (reason == "RollingOut" && is_news) || (reason == end && !waves.is_empty());
            require(is_step, || format!("no step after {waves:?}: {status}")).map(|()| status.clone())
        });
        at_each_step();
        if read(&status, "conditions[type=Ready].reason") == end {
            return waves.into_values().filter(|updated| *updated > 0).collect();
        }
        waves.insert(status["rollout"]["wave"].as_u64().unwrap(), status["rollout"]["updated"].as_u64().unwrap());
    }
}

#[test]
fn a_hundred_webapps_get_a_good_module_in_waves_and_one_of_them_a_bad_one() {
    let cluster = Private::with_pods();
    let first = World::on(cluster.0);
    let hosts = [first.twin(), first];
    let world = &hosts[0];
    swap(&hosts, "webapp");
    world.store(&world.reconciler("webapp", WEBAPP));
    let start = |shards: usize| {
        hosts.iter().for_each(World::kill);
        for (index, host) in hosts.iter().enumerate().take(shards) {
            host.start_in_cluster(&["--plugin-dir=.", &format!("--shard={index}/{shards}")]);
        }
    };
    start(1);
    (0..APPS).for_each(|app| world.add(&format!("WebApp/app{app}"), "spec.image: 'app:1'"));
    await_ready(world, "WebApp", APPS);

    // The second time there are two shards, and both are killed at each step.
    for (shards, good) in [(1, "webapp-next"), (2, "webapp")] {
        let at_each_step = || {
            if shards > 1 {
                start(shards)
            }
        };
        at_each_step();
        world.set("Reconciler/$ns", "spec.rollout.deadline: 10m");
        world.expect_state("$ns", "Running", &[]);
        let before = generations(world);
        swap(&hosts, good);
        assert_eq!(follow(world, "Running", at_each_step), [1, 10, 25, 50, 100]);
        let before = BTreeMap::from_iter(before.into_iter().map(|(generation, count)| (generation + 1, count)));
        assert_eq!(generations(world), before);

        world.set("Reconciler/$ns", "spec.rollout.deadline: 10s");
        let running = world.expect_state("$ns", "Running", &[])["plugin"].clone();
        swap(&hosts, "webapp-broken");
        assert_eq!(follow(world, "RolledBack", at_each_step), [1]);
        let status = world.expect_state("$ns", "RolledBack", &["wave 1 was not ready within 10s", "Deployment/app"]);
        assert_eq!(status["plugin"], running);
        world.until(|| {
            let (now, (lowest, _)) = (generations(world), before.first_key_value().unwrap());
            let has_returned =
                now.get(lowest) == Some(&99) && now.keys().last() == before.keys().last().map(|last| last + 2).as_ref();
            require(has_returned, || format!("{now:?} after {before:?}"))
        });
        await_ready(world, "WebApp", APPS);
        swap(&hosts, good);
        world.expect_state("$ns", "Running", &[]);
    }
}

/// Parents with one Deployment each, which only `make_ready` makes ready.
fn add_parents(world: &World, names: impl IntoIterator<Item = usize>, labels: &str) {
    for name in names {
        let pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
        let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": pod});
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": format!("p{name}")}, "spec": spec});
        world.add(&format!("Probe/p{name}"), &format!("{{spec.objects: [{deployment}], metadata.labels: {labels}}}"));
        world.expect(&format!("Deployment/p{name}"), "{}");
        make_ready(world, &format!("p{name}"));
        world.expect(&format!("Probe/p{name}"), "'status.conditions[type=Ready].status': 'True'");
    }
}

fn set_status(world: &World, name: &str, conditions: &Value) {
    let generation = world.get(&format!("Deployment/{name}")).metadata()["generation"].clone();
    let status = json!({
        "observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1,
        "availableReplicas": 1, "conditions": conditions,
    });
    world.api.must(
        "PATCH",
        &format!("{}/status", world.url(&format!("Deployment/{name}"))),
        &json!({"status": status}),
    );
}

fn make_ready(world: &World, name: &str) {
    set_status(world, name, &json!([{"type": "Available", "status": "True"}]));
}

const KINDS: &str = "dependents: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: apps/v1, kind: Deployment}]";

fn stored(parents: usize, rollout: &str) -> World {
    let world = World::new();
    world.offer('a');
    world.store(&world.stored_probe(&format!("{{{KINDS}, rollout: {rollout}}}")));
    world.start_in_cluster(&[]);
    add_parents(&world, 0..parents, "{}");
    world
}

/// Waits until this many Deployments have a version's label, and returns their names.
#[track_caller]
fn expect_labelled(world: &World, count: usize) -> Vec<String> {
    world.until(|| {
        let all = world.get("Deployment/");
        let labelled = all["items"].items().iter().filter(|one| one.label("version").is_some());
        let names = Vec::from_iter(labelled.map(|one| one.metadata()["name"].text().to_owned()));
        require(names.len() == count, || format!("{names:?} have the label, and not {count}")).map(|()| names.clone())
    })
}

fn await_waiting(world: &World, name: &str) {
    world.until(|| {
        let message = world.get("Reconciler/$ns")["status"]["candidate"]["message"].clone();
        require(message.text().contains(&format!("Deployment/{name}")), || format!("the wave says {message}"))
    });
}

#[test]
fn waves_follow_the_spec_while_new_and_unchanged_parents_move_at_once() {
    let world = stored(4, "{waves: [3], order: [{matchLabels: {tier: staging}}], soak: 1s}");
    add_parents(&world, 4..6, "{tier: staging}");
    world.add("Probe/unchanged", "spec.steps: [version]");
    world.expect_version("Probe/unchanged", 'a');
    let mut watch = world.command(&["status", "$ns", "--watch"]);
    let watch = trimtab_testbed::Process::spawn(&mut watch, &world.path("watch.log")).unwrap();

    world.offer('l');
    world.expect_state("$ns", "RollingOut", &["wave 1", "2 of 6 parents"]);
    assert_eq!(expect_labelled(&world, 2), ["p4", "p5"]);
    world.expect_version("Probe/unchanged", 'l');
    add_parents(&world, [6], "{}");
    assert_eq!(expect_labelled(&world, 3), ["p4", "p5", "p6"]);
    // A parent that waits is still reconciled, by the old module.
    world.delete("Deployment/p0");
    world.expect("Deployment/p0", "metadata.labels.version: null");
    make_ready(&world, "p4");
    await_waiting(&world, "p5");
    world.until(|| require(watch.log().contains("it waits for Probe"), || watch.log()));

    make_ready(&world, "p5");
    world.expect_state("$ns", "RollingOut", &["wave 2", "3 of 6 parents"]);
    expect_labelled(&world, 4);
    world.ask(&["promote", "$ns"]);
    expect_labelled(&world, 7);
    assert!(world.expect_state("$ns", "Running", &[])["rollout"].is_null());
}

#[test]
fn a_change_of_leader_keeps_the_wave_and_a_rollback_ends_it() {
    let world = stored(4, "{}");
    let standby = world.twin();
    standby.start_in_cluster(&[]);
    world.offer('l');
    let first = expect_labelled(&world, 1);
    world.kill();
    make_ready(&standby, &first[0]);
    standby.expect_state("$ns", "RollingOut", &["wave 2", "2 of 4 parents"]);
    expect_labelled(&standby, 2);
    standby.ask(&["rollback", "$ns"]);
    standby.expect_state("$ns", "RolledBack", &[]);
    expect_labelled(&standby, 0);
}

#[test]
fn a_failed_wave_returns_unless_that_would_delete_something() {
    let world = stored(3, "{}");
    let stuck = json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
    world.offer('m');
    let first = expect_labelled(&world, 1).remove(0);
    set_status(&world, &first, &stuck);
    world.expect_state("$ns", "RolledBack", &["wave 1 failed", "a return would delete", &format!("{first}-more")]);
    world.start_in_cluster(&[]);
    (0..3).for_each(|parent| world.reconcile_again(&format!("Probe/p{parent}")));
    assert_eq!(expect_labelled(&world, 1), [&*first]);
    world.ask(&["rollback", "$ns"]);
    world.expect(&format!("ConfigMap/{first}-more"), "null");
    expect_labelled(&world, 0);
    make_ready(&world, &first);

    world.offer('l');
    set_status(&world, &expect_labelled(&world, 1)[0], &stuck);
    world.expect_state("$ns", "RolledBack", &["wave 1 failed"]);
    expect_labelled(&world, 0);
}

#[test]
fn parents_that_are_paused_or_wait_let_no_module_past_the_waves() {
    const PAUSED: &str = r#"'metadata.annotations["trimtab.dev/paused"]'"#;
    for (stop, reason, resume) in [
        (format!("{PAUSED}: 'true'"), "Paused", format!("{PAUSED}: null")),
        ("spec.steps: [{wait: not yet}]".into(), "Waiting", "spec.steps: []".into()),
    ] {
        let world = stored(3, "{}");
        let set_all = |edits: &str| (0..3).for_each(|parent| world.set(&format!("Probe/p{parent}"), edits));
        set_all(&stop);
        (0..3).for_each(|parent| world.expect_reason(&format!("Probe/p{parent}"), reason, &[]));
        world.offer('l');
        world.expect_state("$ns", "RollingOut", &["has passed its trial"]);
        set_all(&resume);
        let first = expect_labelled(&world, 1).remove(0);
        // Nor does a pause make a parent count as ready.
        world.set(&format!("Probe/{first}"), &format!("{PAUSED}: 'true'"));
        world.set("Reconciler/$ns", "spec.rollout.deadline: 3s");
        world.expect_state("$ns", "RolledBack", &["wave 1 was not ready"]);
        assert_eq!(expect_labelled(&world, 1), [first]);
    }
}

#[test]
fn a_wish_to_retain_reaches_a_wave_while_the_rest_of_the_spec_is_refused() {
    let world = stored(2, "{}");
    world.offer('l');
    expect_labelled(&world, 1);
    let edits = "{'spec.dependents[kind=Deployment].deletionPolicy': Retain, spec.plugin.configMap.key: missing}";
    world.set("Reconciler/$ns", edits);
    world.expect_state("$ns", "PluginUnavailable", &[]);
    ["p0", "p1"]
        .iter()
        .for_each(|name| drop(world.expect(&format!("Deployment/{name}"), "metadata.ownerReferences: null")));
}

#[test]
fn a_first_wave_whose_parent_is_deleted_is_repeated() {
    let world = stored(4, "{waves: [1]}");
    world.offer('l');
    world.delete(&format!("Probe/{}", expect_labelled(&world, 1)[0]));
    world.expect_state("$ns", "RollingOut", &["wave 2", "1 of 4 parents"]);
    expect_labelled(&world, 2);
}

#[test]
fn a_spec_goes_in_waves_too_and_without_them_at_once() {
    let world = stored(3, "{}");
    world.set("Reconciler/$ns", "'spec.dependents[kind=Deployment].ignoreFields': [metadata.labels.version]");
    world.offer('l');
    world.expect_state("$ns", "Running", &[]);
    world.until(|| require(world.times_logged("swapped plugin") == 1, || "no swap".into()));
    (0..3).for_each(|parent| {
        world.reconcile_again(&format!("Probe/p{parent}"));
        make_ready(&world, &format!("p{parent}"));
    });
    await_ready(&world, "Probe", 3);
    world.set("Reconciler/$ns", "'spec.dependents[kind=Deployment].ignoreFields': null");
    await_waiting(&world, &expect_labelled(&world, 1)[0]);
    world.set("Reconciler/$ns", "spec.rollout.waves: []");
    expect_labelled(&world, 3);
}

#[test]
fn a_files_host_works_out_its_wave_again() {
    let world = World::new();
    world.write("plugin.wasm", probe_version('a'));
    world.run("probe", &format!("{{{KINDS}, plugin.file: plugin.wasm}}"));
    add_parents(&world, 0..4, "{}");
    // Times are in seconds, and a parent that turns unready in that of its creation looks as if it never was ready.
    let created: jiff::Timestamp = world.get("Probe/p3").metadata()["creationTimestamp"].text().parse().unwrap();
    world.until(|| require(jiff::Timestamp::now().as_second() > created.as_second(), || "it is that second".into()));
    world.write("plugin.wasm", probe_version('l'));
    let first = expect_labelled(&world, 1).remove(0);
    world.expect(&format!("Probe/{first}"), "'status.conditions[type=Ready].status': 'False'");
    world.start();
    world.await_log("wave 1", 2);
    add_parents(&world, [4], "{}");
    expect_labelled(&world, 2);
    for labelled in [2, 3, 5] {
        expect_labelled(&world, labelled).iter().for_each(|name| make_ready(&world, name));
    }
    world.await_log("running plugin", 2);
}
