//! Deletions that no parent's edit has asked for.

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{World, require};

const PARENTS: usize = 14;
const READS_ACCOUNTS: &str = "references: [{apiVersion: v1, kind: ServiceAccount}]";

fn script(parent: usize, account: &str, maps: usize) -> String {
    let map =
        |number| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("p{parent}-{number}")}});
    json!({"spec.steps": [{"needs": account}], "spec.objects": Value::from_iter((0..maps).map(map))}).to_string()
}

/// Each parent's ConfigMaps need the ServiceAccount that `account` names for it.
fn add_parents(world: &World, maps: usize, account: impl Fn(usize) -> &'static str) {
    ["first", "second"].iter().for_each(|name| world.add(&format!("ServiceAccount/{name}"), "{}"));
    (0..PARENTS).for_each(|parent| world.add(&format!("Probe/p{parent}"), &script(parent, account(parent), maps)));
    expect_count(world, PARENTS * maps);
    expect_all(world, "Synced");
    world.relay.take_writes();
}

fn stored() -> World {
    let world = World::new();
    world.offer('a');
    world.store(&world.stored_probe(READS_ACCOUNTS));
    world
}

fn count(world: &World) -> usize {
    let maps = world.get("ConfigMap/");
    maps["items"].items().iter().filter(|map| map.annotation("trimtab.dev/parent").is_some()).count()
}

#[track_caller]
fn expect_count(world: &World, wanted: usize) {
    world.until(|| require(count(world) == wanted, || format!("{} ConfigMaps, and not {wanted}", count(world))));
}

#[track_caller]
fn expect_all(world: &World, reason: &str) {
    (0..PARENTS).for_each(|parent| world.expect_reason(&format!("Probe/p{parent}"), reason, &[]));
}

fn logged_approval(world: &World) -> String {
    let log = world.log();
    log.rsplit("trimtab.dev/promote: ").next().and_then(|rest| rest.split(' ').next()).unwrap().to_owned()
}

#[test]
fn a_lost_reference_deletes_nothing_until_it_is_promoted_and_the_hold_lifts_with_its_return() {
    let world = stored();
    world.start_in_cluster(&[]);
    add_parents(&world, 1, |_| "first");
    world.delete("ServiceAccount/first");
    expect_all(&world, "DeletionHeld");
    world.expect_state("$ns", "Held", &["14 of 14 ConfigMap objects", "trimtab promote $ns"]);
    world.expect_event(&["Warning DeletionHeld", "ConfigMap/p0-0"]);
    world.add("ServiceAccount/first", "{}");
    expect_all(&world, "Synced");
    world.expect_state("$ns", "Running", &[]);
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);

    // An approval is spent on what it was given for.
    for _ in 0..2 {
        world.delete("ServiceAccount/first");
        world.expect_state("$ns", "Held", &["14 deletions"]);
        assert_eq!(count(&world), PARENTS);
        assert!(world.ask(&["promote", "$ns"]).contains("14 deletions"));
        expect_count(&world, 0);
        world.expect_state("$ns", "Running", &[]);
        world.add("ServiceAccount/first", "{}");
        expect_count(&world, PARENTS);
    }
}

#[test]
fn all_else_goes_on_during_a_hold_and_after_a_restart() {
    let world = World::new();
    world.run("probe", READS_ACCOUNTS);
    add_parents(&world, 2, |parent| if parent < 12 { "first" } else { "second" });
    world.delete("ServiceAccount/first");
    world.expect_reason("Probe/p0", "DeletionHeld", &["ConfigMap/p0-0, ConfigMap/p0-1"]);
    let shown = world.trimtab(&["diff", "-f", "reconciler.yaml"]).stdout;
    assert!(shown.contains("p0-1 (of Probe") && shown.contains("24 to delete (24 held"), "{shown}");

    world.await_log("24 deletions", 1);
    world.kill();
    world.set("Probe/p12", &script(12, "second", 1));
    world.delete("ConfigMap/p13-0");
    world.start();
    world.expect("ConfigMap/p12-1", "null");
    world.expect("ConfigMap/p13-0", "{}");
    world.await_log("24 deletions", 2);
    world.set("Probe/p13", &script(13, "second", 0));
    ["ConfigMap/p13-0", "ConfigMap/p13-1"].iter().for_each(|map| drop(world.expect(map, "null")));
    // An edit lets go what it asks for, and not what was held before it.
    world.reconcile_again("Probe/p0");
    assert_eq!(count(&world), 25);

    let mut promoted = world.reconciler("probe", READS_ACCOUNTS);
    promoted["metadata"]["annotations"] = json!({"trimtab.dev/promote": logged_approval(&world)});
    world.configure(&[promoted]);
    expect_count(&world, 1);
}

#[test]
fn half_may_go_and_so_may_all_that_edits_ask_for_but_not_half_after_half() {
    let world = World::new();
    world.run("probe", READS_ACCOUNTS);
    add_parents(&world, 6, |parent| if parent < 7 { "first" } else { "second" });
    let account = |parent| if parent < 7 { "first" } else { "second" };
    (0..PARENTS).for_each(|parent| world.set(&format!("Probe/p{parent}"), &script(parent, account(parent), 1)));
    expect_count(&world, PARENTS);
    expect_all(&world, "Synced");
    world.delete("ServiceAccount/first");
    expect_count(&world, 7);
    assert_eq!(world.times_logged("DeletionHeld"), 0);
    world.delete("ServiceAccount/second");
    world.expect_reason("Probe/p13", "DeletionHeld", &[]);
    assert_eq!(count(&world), 7);
}

#[test]
fn max_deletions_sets_another_bound() {
    let world = stored();
    world.set("Reconciler/$ns", "spec.rollout.maxDeletions: 1");
    world.start_in_cluster(&[]);
    add_parents(&world, 1, |parent| if parent < 2 { "first" } else { "second" });
    world.delete("ServiceAccount/first");
    world.expect_state("$ns", "Held", &["2 of 14", "maxDeletions allows 1"]);
    world.set("Reconciler/$ns", "spec.rollout.maxDeletions: 2");
    expect_count(&world, 12);
}

#[test]
fn every_shard_holds_its_part_and_one_promotion_lets_all_go() {
    let world = stored();
    let other = world.twin();
    world.start_in_cluster(&["--shard=0/2"]);
    other.start_in_cluster(&["--shard=1/2"]);
    add_parents(&world, 3, |_| "first");
    world.delete("ServiceAccount/first");
    expect_all(&world, "DeletionHeld");
    world.expect_state("$ns", "Held", &["0-of-2", "1-of-2"]);
    assert_eq!(count(&world), PARENTS * 3);
    world.ask(&["promote", "$ns"]);
    expect_count(&world, 0);
    world.expect_state("$ns", "Running", &[]);
}

#[test]
fn a_handlers_script_is_stopped_before_the_first_deletion_though_one_parent_alone_is_called() {
    let world = World::new();
    let map = r#"{apiVersion: "v1", kind: "ConfigMap", metadata: {name: .object.metadata.name}}"#;
    world.write("script.jq", format!(r#".dependents["configmap.v1"] = [{map}]"#));
    let resource = world.whitebox_resource("reconciler.exec: {command: jq, args: [-f, script.jq]}");
    world.run_config(&json!({"resources": [resource]}), &[]);
    (0..PARENTS).for_each(|parent| world.add(&format!("Greeting/g{parent}"), "spec: {}"));
    expect_count(&world, PARENTS);
    world.write("script.jq", r#".dependents["configmap.v1"] = []"#);
    world.set("ConfigMap/g0", "data.touched: 'yes'");
    world.await_log("14 deletions", 1);
    assert_eq!(count(&world), PARENTS);

    let mut resource = resource;
    resource["promote"] = logged_approval(&world).into();
    world.run_config(&json!({"resources": [resource]}), &[]);
    expect_count(&world, 0);
}

#[test]
fn another_handler_has_the_bound_of_a_trial() {
    let world = World::new();
    let configure = |names: &[&str]| {
        let map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
        let answer = json!({"dependents": {"configmap.v1": Value::from_iter(names.iter().map(map))}});
        let exec = json!({"command": "sh", "args": ["-c", format!("cat >/dev/null; echo '{answer}'")]});
        world.configure(&[world.reconciler("bundle", &json!({"plugin": {"exec": exec}}).to_string())]);
    };
    configure(&["a", "b"]);
    world.start();
    world.add("Bundle/parent", "spec: {}");
    world.expect_reason("Bundle/parent", "Synced", &[]);
    configure(&[]);
    world.expect_reason("Bundle/parent", "DeletionHeld", &[]);
    assert_eq!(count(&world), 2);
    configure(&["a"]);
    expect_count(&world, 1);
}

#[test]
fn an_edit_lets_go_nothing_that_a_lost_reference_may_explain() {
    let world = World::new();
    world.run("probe", READS_ACCOUNTS);
    add_parents(&world, 1, |_| "first");
    world.kill();
    (0..PARENTS).for_each(|parent| world.set(&format!("Probe/p{parent}"), "spec.revision: 1"));
    world.delete("ServiceAccount/first");
    world.start();
    expect_all(&world, "DeletionHeld");
    assert_eq!(count(&world), PARENTS);
}

#[test]
fn an_edit_during_a_pause_counts_after_a_restart() {
    let world = World::new();
    world.run("probe", READS_ACCOUNTS);
    add_parents(&world, 1, |_| "first");
    let set_all = |edits: &str| (0..PARENTS).for_each(|parent| world.set(&format!("Probe/p{parent}"), edits));
    set_all(r#"{'metadata.annotations["trimtab.dev/paused"]': 'true', spec.objects: []}"#);
    expect_all(&world, "Paused");
    world.start();
    world.await_log("running plugin", 2);
    set_all("metadata.annotations: null");
    expect_count(&world, 0);
}

#[test]
fn a_parent_keeps_its_finalizer_while_a_deletion_in_another_namespace_waits() {
    let world = World::new();
    let far = |number| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("m{number}"), "namespace": format!("{}-other", world.namespace)}});
    let answer = |count| json!({"dependents": {"configmap.v1": Value::from_iter((0..count).map(far))}}).to_string();
    world.write("answer.json", answer(PARENTS));
    let handler = "plugin: {exec: {command: sh, args: [-c, 'cat >/dev/null; cat answer.json']}}";
    world.run("bundle", &format!("{{{handler}, 'dependents[kind=ConfigMap].namespaces': [$ns-other]}}"));
    world.add("Bundle/parent", "spec: {}");
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.write("next.json", answer(0));
    std::fs::rename(world.path("next.json"), world.path("answer.json")).unwrap();
    world.delete("ConfigMap/$ns-other/m0");
    world.expect_reason("Bundle/parent", "DeletionHeld", &[]);
    world.delete("Bundle/parent");
    world.expect("ConfigMap/$ns-other/m1", "null");
}
