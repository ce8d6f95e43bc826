//! Changes to a spec that would delete too much, in the states in which a trial could miss them.

use serde_json::{Value, json};

use crate::harness::{World, edited, plugin};

const HELD: &str = "it would delete 12 of 1";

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
