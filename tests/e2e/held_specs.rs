//! Changes to a spec that would delete or abandon too much, in the states in which a trial could miss them.

use serde_json::{Value, json};

use crate::harness::{Fault, World, edited, plugin, probe_version};

const HELD: &str = " 12 of 1";

fn maps(prefix: &str, count: usize) -> Vec<Value> {
    let map =
        |number| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("{prefix}{number}")}});
    (0..count).map(map).collect()
}

fn selecting(world: &World, tier: &str, promoted: Option<&str>) {
    let mut reconciler = world
        .reconciler("bundle", &format!("{{resource.selector.matchLabels.tier: {tier}, resource.onUnmatch: Finalize}}"));
    reconciler["metadata"]["annotations"] = json!(promoted.map(|digest| json!({"trimtab.dev/promote": digest})));
    world.configure(&[reconciler]);
}

fn add(world: &World, parent: &str, objects: Vec<Value>) {
    world.add(parent, &json!({"metadata.labels.tier": "web", "spec.objects": objects}).to_string());
    world.expect_reason(parent, "Synced", &[]);
    world.relay.take_writes();
}

fn fleet(promoted: Option<&str>) -> World {
    let world = World::new();
    selecting(&world, "web", promoted);
    world.start();
    add(&world, "Bundle/fleet", maps("m", 12));
    world
}

#[test]
fn a_selector_that_is_held_at_the_start_finalizes_no_parent() {
    let world = fleet(None);
    add(&world, "Bundle/last", Vec::new());
    world.kill();
    selecting(&world, "wbe", None);
    world.start();
    world.await_log(HELD, 1);
    // Its finalizer comes off after the other parent has had its turn.
    world.delete("Bundle/last");
    world.expect("Bundle/last", "null");
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);
}

#[test]
fn the_promotion_of_a_module_does_not_approve_a_selector_and_the_one_in_the_log_does() {
    let module = trimtab_contract::digest(&std::fs::read(plugin("bundle")).unwrap());
    let world = fleet(Some(&module));
    selecting(&world, "wbe", Some(&module));
    world.await_log(HELD, 1);
    world.start();
    world.await_log(HELD, 2);
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);

    let log = world.log();
    selecting(&world, "wbe", log.rsplit("trimtab.dev/promote: ").next().and_then(|rest| rest.split(' ').next()));
    world.expect("ConfigMap/m0", "null");
}

#[test]
fn deletions_that_the_running_spec_holds_up_count_against_one_that_would_make_them() {
    let world = fleet(None);
    world.add("ConfigMap/taken0", "{}");
    world.set_as("user", "Bundle/fleet", &json!({"spec.objects": maps("taken", 1)}));
    world.expect_reason("Bundle/fleet", "ObjectNotOwned", &[]);
    selecting(&world, "wbe", None);
    world.await_log(HELD, 1);
    world.expect("ConfigMap/m0", "{}");
}

#[test]
fn objects_that_would_be_adopted_and_replaced_count() {
    let world = World::new();
    world.run("bundle", "{}");
    let with = |value: &str| {
        Vec::from_iter(maps("t", 12).iter().map(|map| edited(map, &json!({"immutable": true, "data.a": value}))))
    };
    with("theirs").iter().for_each(|map| drop(world.create(map)));
    world.add("Bundle/taker", &json!({"metadata.labels.tier": "web", "spec.objects": with("ours")}).to_string());
    world.expect_reason("Bundle/taker", "ObjectNotOwned", &[]);
    let options =
        "{apiVersion: v1, kind: ConfigMap, adoptionPolicy: IfUnowned, supersedes: [someone], onImmutable: Recreate}";
    world.configure(&[world.reconciler("bundle", &format!("dependents: [{options}]"))]);
    world.await_log(HELD, 1);
    world.expect("ConfigMap/t0", "data.a: theirs");
    assert!(world.trimtab(&["diff", "-f", "reconciler.yaml"]).stdout.contains("deleted and created anew"));
}

#[test]
fn a_config_is_held_for_what_a_kind_loses_net_however_few_there_are() {
    let world = World::new();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "only"}});
    let configure = |objects: Vec<Value>| {
        let kinds = ["ConfigMap", "Secret"].map(|kind| json!({"apiVersion": "v1", "kind": kind}));
        let edits = json!({"plugin.config.objects": objects, "dependents": kinds});
        world.configure(&[world.reconciler("probe", &edits.to_string())]);
    };
    configure([maps("a", 3), vec![secret.clone()]].concat());
    world.start();
    world.add("Probe/parent", "spec: {}");
    world.expect_reason("Probe/parent", "Synced", &[]);
    configure(maps("aaaaaaaaaaaaaaaaaaaaaaaaaaaaa", 4));
    world.await_log("it would delete 1 of 1 Secret objects", 1);
    configure([maps("bbbbbbbbbbbbbbbbbbbbbbbbbbbbb", 4), vec![secret]].concat());
    world.expect("ConfigMap/a0", "null");
    assert!(!world.relay.take_writes().iter().any(|write| write.starts_with("DELETE") && write.contains("secrets")));
}

#[test]
fn a_kind_or_a_namespace_is_dropped_only_when_nothing_is_abandoned() {
    let world = World::new();
    let both = "[{apiVersion: v1, kind: ConfigMap, namespaces: [$ns, $ns-other]}, {apiVersion: v1, kind: Secret}]";
    world.offer('a');
    world.store(&world.stored_probe(&format!("{{dependents: {both}, resource.namespaces: [$ns, $ns-other]}}")));
    world.start_in_cluster(&[]);
    let far = "{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: $ns-other}}";
    world.add(
        "Probe/parent",
        &format!("spec.objects: [{far}, {{apiVersion: v1, kind: Secret, metadata: {{name: key}}}}]"),
    );
    world.expect_reason("Probe/parent", "Synced", &[]);
    for (edit, words) in [
        ("spec.dependents: [{apiVersion: v1, kind: ConfigMap, namespaces: ['*']}]", "Secret"),
        ("spec.dependents: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Secret}]", "far"),
        (&format!("{{spec.dependents: {both}, spec.resource.namespaces: [$ns-other]}}"), "abandon 2"),
    ] {
        world.set("Reconciler/$ns", edit);
        world.expect_state("$ns", "Held", &["it would abandon", words]);
    }
    world.set("Probe/parent", r#"'metadata.annotations["trimtab.dev/deletion-policy"]': retain"#);
    world.expect("Secret/key", "metadata.ownerReferences: null");
    world.set("Reconciler/$ns", "spec.concurrency: 2");
    world.expect_state("$ns", "Running", &[]);
}

#[test]
fn a_trial_that_meets_a_failed_read_is_run_again() {
    let world = World::new();
    world.write("plugin.wasm", probe_version('a'));
    world.run("probe", "{plugin.file: plugin.wasm, references: [{apiVersion: v1, kind: Secret}]}");
    world.add("Secret/read", "{}");
    world.add("Probe/parent", "spec.steps: [version, {get: [v1, Secret, null, read]}]");
    world.expect_reason("Probe/parent", "Synced", &[]);
    world.relay.inject(Fault::Fail, "/secrets/read", 1000);
    world.write("plugin.wasm", probe_version('b'));
    world.await_log("met an error", 1);
    world.relay.disarm();
    world.await_log("swapped plugin", 1);
}

#[test]
fn a_file_that_changed_while_no_host_ran_deletes_no_small_fleet_and_goes_on_with_the_rest() {
    let world = World::new();
    let configure = |count| {
        world.configure(&[world.reconciler("probe", &json!({"plugin.config.objects": maps("m", count)}).to_string())])
    };
    configure(5);
    world.start();
    world.add("Probe/parent", "spec: {}");
    world.expect_reason("Probe/parent", "Synced", &[]);
    world.kill();
    world.delete("ConfigMap/m0");
    configure(1);
    world.start();
    world.expect_reason("Probe/parent", "DeletionHeld", &["ConfigMap/m4"]);
    world.expect("ConfigMap/m0", "{}");
    world.expect("ConfigMap/m4", "{}");
}
