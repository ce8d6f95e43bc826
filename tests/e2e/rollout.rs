//! Trial runs, canaries and rollbacks.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use trimtab_plan::Object;

use crate::harness::{World, probe_version, require};

const PARENT: &str = "Probe/p0";

fn script(parent: usize, value: usize) -> String {
    let object = |side| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: p{parent}-{side}}}, data: {{value: '{value}'}}}}")
    };
    format!("spec: {{steps: [version], objects: [{}, {}]}}", object("left"), object("right"))
}

fn add_parents(world: &World, count: usize) {
    (0..count).for_each(|parent| world.add(&format!("Probe/p{parent}"), &script(parent, 0)));
    (0..count).for_each(|parent| world.expect_reason(&format!("Probe/p{parent}"), "Synced", &[]));
    world.relay.take_writes();
}

/// Each parent has two dependents. Returns the digest of version `a`.
fn fleet(parents: usize, edits: &str) -> (World, String) {
    let world = World::new();
    let digest = world.offer('a');
    world.store(&world.stored_probe(edits));
    world.start_in_cluster(&[]);
    add_parents(&world, parents);
    (world, digest)
}

#[test]
fn a_plugin_that_returns_nothing_is_held_before_one_deletion() {
    let (world, old) = fleet(6, "{}");
    let new = world.offer('z');
    let status =
        world.expect_state("$ns", "Held", &[&new, "would delete 12 of 12 ConfigMap objects", "trimtab promote $ns"]);
    assert_eq!(status["plugin"]["digest"], old);
    world.start_in_cluster(&[]);
    world.expect_version(PARENT, 'a');
    world.expect_state("$ns", "Held", &[]);
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);

    assert!(world.ask(&["promote", "$ns"]).contains(&new));
    world.expect("ConfigMap/p5-right", "null");
    assert_eq!(world.expect_state("$ns", "Running", &[])["previous"]["digest"], old);
    assert!(world.trimtab(&["promote", "$ns"]).stderr.contains("no module that waits"));
}

#[test]
fn max_deletions_is_the_most_that_may_go() {
    let (world, _) = fleet(1, "rollout.maxDeletions: 1");
    world.offer('z');
    world.expect_state("$ns", "Held", &["would delete 2"]);
    world.set("Reconciler/$ns", "spec.rollout.maxDeletions: 2");
    world.expect("ConfigMap/p0-left", "null");
}

#[test]
fn a_module_that_passed_while_it_reached_nothing_is_tried_again() {
    for (narrow, widen) in [
        ("spec.observe: true", "spec.observe: false"),
        ("spec.resource.selector.matchLabels.none: x", "spec.resource.selector: null"),
    ] {
        let (world, _) = fleet(1, "rollout.maxDeletions: 1");
        world.set("Reconciler/$ns", narrow);
        world.expect_state("$ns", "Running", &[]);
        let digest = world.offer('z');
        world.expect("Reconciler/$ns", &format!("status.plugin.digest: '{digest}'"));
        world.set("Reconciler/$ns", widen);
        world.expect_state("$ns", "Held", &["would delete 2"]);
        assert_eq!(world.relay.take_dependent_writes(), [""; 0]);
        world.ask(&["promote", "$ns"]);
        world.expect("ConfigMap/p0-left", "null");
    }
}

#[test]
fn the_first_trial_waits_for_the_rights_that_it_needs() {
    let (world, _) = fleet(1, "{}");
    world.delete("Reconciler/$ns");
    world.expect("Reconciler/$ns", "null");
    world.offer('z');
    world.store(&world.stored_probe("{rollout.maxDeletions: 1, serviceAccount: {namespace: $ns, name: late}}"));
    world.expect_state("$ns", "WatchFailed", &["cannot list"]);
    world.add(
        "RoleBinding/late",
        "{roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: late}]}",
    );
    world.expect_state("$ns", "Held", &["would delete 2"]);
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);
}

#[test]
fn objects_that_recreate_may_replace_count_as_deletions() {
    let (world, _) = fleet(1, "{rollout.maxDeletions: 1, 'dependents[kind=ConfigMap].onImmutable': Recreate}");
    world.offer('b');
    world.expect_state("$ns", "Held", &["would delete 2"]);
}

#[test]
fn a_spec_waits_with_its_held_module() {
    let (world, _) = fleet(1, "{}");
    world.offer('x');
    world.expect_state("$ns", "Held", &[]);
    for edit in ["spec.dependents: [{apiVersion: v1, kind: Secret}]", "spec.concurrency: 4"] {
        world.set("Reconciler/$ns", edit);
        world.expect_state("$ns", "Held", &["this version is broken"]);
        world.reconcile_again(PARENT);
        world.expect_reason(PARENT, "Synced", &[]);
    }
}

#[test]
fn with_the_old_module_lost_the_parents_conditions_stand_in_for_it() {
    let (world, _) = fleet(1, "{}");
    let copy = format!("ControllerRevision/trimtab-module-{}-0", &trimtab_contract::digest(&probe_version('a'))[7..]);
    world.expect(&copy, "{}");
    world.kill();
    world.delete(&copy);
    world.offer('x');
    world.spawn(world.command(&["run"]).env("TRIMTAB_CACHE_DIR", world.path("empty")));
    world.expect("Reconciler/$ns", "status.candidate.phase: Held");
    world.expect_state("$ns", "PluginUnavailable", &[]);

    // The old module comes back while the spec is refused, and nothing tells the host.
    world.set("Reconciler/$ns", "spec.limits.timeout: 1ms");
    world.expect_state("$ns", "InvalidSpec", &["the last good one cannot run"]);
    world.write(
        &format!("empty/modules/{}.wasm", &trimtab_contract::digest(&probe_version('a'))[7..]),
        probe_version('a'),
    );
    world.expect_state("$ns", "InvalidSpec", &["the last good one runs on"]);
    world.expect_version(PARENT, 'a');
}

#[test]
fn only_a_new_failure_holds_a_module() {
    let (world, _) = fleet(1, "{}");
    world.add("Probe/failing", "spec.steps: [{fail: under any version}]");
    world.offer('x');
    world.expect_state("$ns", "Held", &["fails on Probe $ns/p0", "this version is broken"]);
    world.expect_version(PARENT, 'a');
    world.offer('b');
    world.expect_version(PARENT, 'b');
    assert!(world.expect_state("$ns", "Running", &[])["candidate"].is_null());
}

#[test]
fn a_rollback_lasts_through_a_restart_until_the_source_moves_on() {
    let (world, old) = fleet(1, "{}");
    assert!(world.trimtab(&["rollback", "$ns"]).stderr.contains("no previous module"));
    let new = world.offer('b');
    world.expect("Reconciler/$ns", &format!("status.plugin.digest: '{new}'"));
    assert!(world.ask(&["rollback", "$ns"]).contains(&old));
    world.start_in_cluster(&[]);
    world.expect_version(PARENT, 'a');
    world.set("Reconciler/$ns", "spec.concurrency: 3");
    world.expect_state("$ns", "RolledBack", &[&new]);
    world.offer('c');
    world.expect_version(PARENT, 'c');
}

#[test]
fn a_file_is_checked_at_every_start_and_promoted_by_an_annotation() {
    let world = World::new();
    world.write("plugin.wasm", probe_version('a'));
    world.run("probe", "plugin.file: plugin.wasm");
    add_parents(&world, 6);
    world.write("plugin.wasm", probe_version('z'));
    world.await_log("is held", 1);
    world.expect_version(PARENT, 'a');
    world.start();
    world.await_log("are held", 1);
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);

    let mut promoted = world.reconciler("probe", "plugin.file: plugin.wasm");
    promoted["metadata"]["annotations"] = json!({"trimtab.dev/promote": trimtab_contract::digest(&probe_version('z'))});
    world.configure(&[promoted]);
    world.expect("ConfigMap/p0-left", "null");
}

fn versions(world: &World, parents: usize) -> String {
    let version = |parent| {
        world.reconcile_again(&format!("Probe/p{parent}"));
        world.get(&format!("Probe/p{parent}"))["status"]["seen"][0].text().to_owned()
    };
    (0..parents).map(version).collect()
}

#[test]
fn a_canary_gets_a_stable_subset_until_it_is_promoted() {
    let (world, _) = fleet(20, "{}");
    // The name of a gate that has graduated is still taken.
    world.start_in_cluster(&["--preview=CanaryRollout"]);
    world.set("Probe/p0", "metadata.labels.precious: 'yes'");
    let canary =
        json!({"percent": 50, "selector": {"matchExpressions": [{"key": "precious", "operator": "DoesNotExist"}]}});
    world.set_as("user", "Reconciler/$ns", &json!({"spec.rollout.canary": canary}));
    world.expect_state("$ns", "Running", &[]);
    world.offer('b');
    world.expect_state("$ns", "Canary", &[]);
    let split = versions(&world, 20);
    assert!(split.starts_with('a') && split[1..].contains('a') && split.contains('b'), "{split}");

    world.start_in_cluster(&[]);
    assert_eq!(versions(&world, 20), split);
    world.ask(&["rollback", "$ns"]);
    assert_eq!(versions(&world, 20), "a".repeat(20));
    world.offer('c');
    world.expect_state("$ns", "Canary", &[]);
    assert_eq!(versions(&world, 20), split.replace('b', "c"));
    world.ask(&["promote", "$ns"]);
    world.expect_state("$ns", "Running", &[]);
    assert_eq!(versions(&world, 20), "c".repeat(20));
}

/// Open files, mapped modules, and anonymous memory in KiB.
fn usage(world: &World) -> (usize, usize, usize) {
    let process = format!("/proc/{}", world.with_host(|host| host.id()));
    let read = |name| std::fs::read_to_string(format!("{process}/{name}")).unwrap();
    let links = std::fs::read_dir(format!("{process}/fd"))
        .unwrap()
        .filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
    // Idle connections come and go with the load; watches are counted at the relay.
    let files = links.filter(|link| !link.to_string_lossy().starts_with("socket:")).count();
    let modules = read("maps")
        .lines()
        .filter_map(|line| line.strip_suffix(".cwasm (deleted)")?.rsplit('/').next())
        .collect::<BTreeSet<_>>()
        .len();
    let memory =
        read("status").lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok());
    (files, modules, memory.unwrap())
}

#[test]
fn a_hundred_swaps_under_load_lose_nothing_mix_nothing_and_leak_nothing() {
    const PARENTS: usize = 4;
    let (world, _) = fleet(PARENTS, "rollout.waves: []");
    let version = |swap: usize| ['b', 'c', 'a'][swap % 3];
    let (before, watches, done) = (usage(&world), world.relay.open_watches(), AtomicBool::new(false));
    let (warm, last) = std::thread::scope(|scope| {
        let changes = scope.spawn(|| {
            let rounds = (1..100_000).take_while(|_| !done.load(Ordering::Relaxed));
            rounds
                .inspect(|value| {
                    (0..PARENTS).for_each(|parent| world.set(&format!("Probe/p{parent}"), &script(parent, *value)))
                })
                .last()
        });
        let swap = |swap| {
            world.offer(version(swap));
            world.await_log("swapped plugin", swap + 1);
        };
        let swapped = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            (0..30).for_each(swap);
            let warm = usage(&world);
            (30..100).for_each(swap);
            warm
        }));
        done.store(true, Ordering::Relaxed);
        (swapped.unwrap(), changes.join().unwrap().unwrap())
    });

    for parent in 0..PARENTS {
        let wanted = format!("data: {{value: '{last}', version: {}}}", version(99));
        let [left, right] = ["left", "right"].map(|side| {
            world.expect(&format!("ConfigMap/p{parent}-{side}"), &wanted);
            let applied =
                world.relay.applied().into_iter().filter(|body| body.metadata()["name"] == format!("p{parent}-{side}"));
            applied.map(|body| body["data"].to_string()).collect::<Vec<_>>()
        });
        assert_eq!(left, right, "the two objects of one reconcile differ");
    }
    let at_rest = || (usage(&world).0, usage(&world).1, world.relay.open_watches());
    world.until(|| {
        require(at_rest() == (before.0, 1, watches), || {
            format!("{:?} after {before:?} and {watches} watches", at_rest())
        })
    });
    // Keeping just the bytes of each module would add 13 MiB.
    let grown = usage(&world).2.saturating_sub(warm.2);
    assert!(grown < 8 << 10, "70 swaps added {grown} KiB");
}

#[test]
fn a_wish_to_retain_counts_while_the_module_that_came_with_it_is_held() {
    let (world, _) = fleet(1, "{}");
    world.kill();
    world.offer('x');
    world.set("Reconciler/$ns", "'spec.dependents[kind=ConfigMap].deletionPolicy': Retain");
    world.start_in_cluster(&[]);
    world.expect_state("$ns", "Held", &[]);
    world.expect("ConfigMap/p0-left", "metadata.ownerReferences: null");
}
