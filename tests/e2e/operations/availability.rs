//! Leases and selectors.

use serde_json::json;
use trimtab_testbed::Signal;

use super::{await_probe, converge, set_bundle, start_with};
use crate::harness::{Fault, Identity, World, edited, require};

fn leader_and_standby(duration: &str) -> (World, World) {
    let leader = World::new();
    leader.configure(&[leader.reconciler("bundle", "{}")]);
    let standby = leader.twin();
    start_with(&leader, &["--leader-elect", duration]);
    converge(&leader, "a", "1");
    start_with(&standby, &["--leader-elect", duration]);
    await_probe(&standby, "/readyz", "200 OK");
    (leader, standby)
}

#[test]
fn a_leader_that_shuts_down_hands_over_at_once_to_a_standby_that_first_catches_up() {
    let (leader, standby) = leader_and_standby("--lease-duration=1h");
    standby.await_log("running plugin", 1);
    let _never_lifted = standby.relay.stall_watches();
    converge(&leader, "a", "2");
    assert_eq!([&leader, &standby].map(|host| host.metric("leader", "")), [1.0, 0.0]);

    leader.signal(Signal::TERM);
    assert_eq!(leader.exit_code(), Some(0));
    standby.until(|| require(standby.metric("reconciles_total", "Synced") > 0.0, || "no reconcile".into()));
    assert_eq!(standby.relay.take_writes(), [""; 0]);
    converge(&standby, "a", "3");
}

#[test]
fn a_leader_that_stops_with_work_in_flight_lets_its_lease_run_out() {
    let world = World::new();
    world.configure(&[world.reconciler("probe", "{limits.timeout: 10m, concurrency: 1}")]);
    ["Probe/a", "Probe/b"].iter().for_each(|parent| world.add(parent, "spec.steps: [spin]"));
    start_with(&world, &["--leader-elect"]);
    world.await_log("running plugin", 1);
    world.until(|| require(world.metric("queue_depth", "") == 1.0, || "none runs yet".into()));
    world.signal(Signal::TERM);
    world.await_log("stopping", 1);
    world.signal(Signal::TERM);
    assert_eq!(world.exit_code(), Some(0));
    assert!(world.get("Lease/trimtab")["spec"]["holderIdentity"].is_string());
}

#[test]
fn a_frozen_leader_writes_nothing_when_it_wakes_and_can_lead_again() {
    let (first, second) = leader_and_standby("--lease-duration=6s");
    first.signal(Signal::STOP);
    converge(&second, "a", "2");
    converge(&second, "b", "1");
    second.delete("ConfigMap/b");
    second.expect("ConfigMap/b", "{}");
    first.relay.take_writes();
    first.signal(Signal::CONT);
    first.await_log("lost the Lease", 1);
    converge(&second, "a", "3");
    assert_eq!(first.relay.take_writes(), [""; 0]);
    second.kill();
    converge(&first, "a", "4");
}

#[test]
fn a_leader_that_cannot_renew_has_stopped_before_another_starts() {
    let (first, second) = leader_and_standby("--lease-duration=6s");
    first.relay.inject(Fault::Fail, "/leases", 10_000);
    let mut values = 2..;
    second.until(|| {
        set_bundle(&second, "a", &values.next().unwrap().to_string());
        require(second.times_logged("leading") > 0, || "it does not lead".into())
    });
    first.relay.take_writes();
    converge(&second, "a", "last");
    assert_eq!((first.relay.take_writes(), first.metric("leader", "")), (vec![], 0.0));
}

#[test]
fn a_standby_follows_the_leaders_rollouts_and_serves_admission() {
    let leader = World::new();
    let standby = leader.twin();
    leader.offer('a');
    leader.store(&leader.stored_probe("{}"));
    leader.add("Probe/p", "spec.steps: [version]");
    leader.start_in_cluster(&["--leader-elect", "--lease-duration=1h"]);
    leader.expect_state("$ns", "Running", &[]);
    Identity::new().save(&standby, "tls");
    standby.start_in_cluster(&[
        "--leader-elect",
        "--webhook-listen=127.0.0.1:0",
        "--webhook-cert=tls.crt",
        "--webhook-key=tls.key",
    ]);
    standby.await_log("running plugin", 1);
    let second = leader.offer('b');
    standby.await_log(&format!("for {second}"), 1);
    leader.offer('x');
    leader.expect_state("$ns", "Held", &[]);

    standby.configure(&[standby.reconciler("probe", "{}")]);
    standby.register_webhooks(&["-f", "reconciler.yaml"]);
    let refused = standby.yaml("{apiVersion: cases.trimtab.dev/v1, kind: Probe, metadata: {name: q}, spec: {validate: {steps: [{fail: not here}]}}}");
    standby.expect_denial(&refused, "not here");
    assert_eq!(standby.relay.take_writes(), [""; 0]);

    leader.signal(Signal::TERM);
    assert_eq!(leader.exit_code(), Some(0));
    standby.expect_version("Probe/p", 'b');
    standby.expect_state("$ns", "Held", &[]);
}

#[test]
fn a_relabelled_reconciler_moves_to_the_other_host_with_its_finalizers() {
    let one = World::new();
    let other = one.twin();
    one.offer('a');
    one.store(&edited(&one.stored_probe("{}"), &json!({"metadata.labels.team": "one"})));
    one.add("Probe/p", "spec.steps: [version]");
    one.start_in_cluster(&["--leader-elect", "--selector=team=one"]);
    other.start_in_cluster(&["--leader-elect", "--selector=team=other"]);
    one.expect_version("Probe/p", 'a');
    other.await_log("leading", 1);
    assert_eq!(other.relay.take_writes(), [""; 0]);

    one.relay.take_writes();
    one.set("Reconciler/$ns", "metadata.labels.team: other");
    one.await_log("left to another host", 1);
    other.expect_version("Probe/p", 'a');
    assert_eq!(one.relay.take_writes(), [""; 0]);
}
