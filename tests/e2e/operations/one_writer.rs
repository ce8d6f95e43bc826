//! Two hosts for one Reconciler, with no election between them.

use serde_json::{Value, json};
use trimtab_plan::Object;
use trimtab_testbed::Signal;

use super::{await_probe, converge, set_bundle, start_with};
use crate::harness::{Fault, World, edited, require};

/// No test outlasts it, so a takeover cannot come from a Lease that ran out.
const LONG: &str = "--lease-duration=1h";

fn running(flags: &[&str]) -> World {
    let first = World::new();
    first.configure(&[first.reconciler("bundle", "{}")]);
    start_with(&first, flags);
    converge(&first, "a", "1");
    first
}

fn standing_by(first: &World, flags: &[&str]) -> World {
    let second = first.twin();
    start_with(&second, flags);
    second.await_log("standing by: the host", 1);
    second
}

/// The Leases with which hosts claim the test's Reconciler.
fn claims(world: &World, namespace: &str) -> Vec<Value> {
    let name = format!("\"reconciler\":\"{}\"", world.namespace);
    let names_it =
        |lease: &&Value| lease.annotation("state.trimtab.dev/claims-v1").is_some_and(|it| it.contains(&name));
    world.get(&format!("Lease/{namespace}/"))["items"].items().iter().filter(names_it).cloned().collect()
}

fn url_of(lease: &Value) -> String {
    format!("Lease/default/{}", lease.metadata()["name"].text())
}

/// Runs the host as a user with rights to the test's namespace only, and to these kinds.
fn confine(world: &World, user: &str, resources: &str) {
    let rules = format!("rules: [{{apiGroups: ['*'], resources: [{resources}], verbs: ['*']}}]");
    world.add(&format!("Role/{user}"), &rules);
    let binding = format!("{{roleRef: {{kind: Role, name: {user}}}, subjects: [{{kind: User, name: $ns-{user}}}]}}");
    world.add(&format!("RoleBinding/{user}"), &binding);
    world.act_as(Some(&format!("{}-{user}", world.namespace)));
}

#[test]
fn a_second_host_names_the_first_writes_nothing_and_takes_over_when_that_stops() {
    let first = running(&["--leader-elect", LONG]);
    first.await_log(&format!("on the cluster at {}", first.relay.url()), 1);
    let second = standing_by(&first, &["--leader-elect", "--lease-name=another", "--host-namespace=$ns-other", LONG]);
    second.await_log(claims(&first, "default")[0]["spec"]["holderIdentity"].text(), 1);
    await_probe(&second, "/readyz", "200 OK");
    converge(&first, "a", "2");
    assert_eq!((second.relay.take_writes(), second.metric("leader", "")), (vec![], 0.0));

    // It stays alive, so only the release can let the second in.
    first.configure(&[first.renamed(first.reconciler("bundle", "resource.namespaces: [$ns-other]"), "renamed")]);
    second.await_log("taking over", 1);
    converge(&second, "a", "3");
    second.signal(Signal::TERM);
    assert_eq!(second.exit_code(), Some(0));
    assert_eq!(claims(&first, "default"), [Value::Null; 0]);
}

#[test]
fn a_killed_host_is_replaced_at_once_and_its_lease_is_removed() {
    let flags = ["--leader-elect", LONG];
    let world = running(&flags);
    let lease = url_of(&claims(&world, "default")[0]);
    start_with(&world, &flags);
    converge(&world, "a", "2");
    world.expect(&lease, "null");
}

#[test]
fn a_frozen_host_is_waited_for_and_stands_by_when_it_wakes() {
    let first = running(&["--lease-duration=6s"]);
    let (second, lease) = (standing_by(&first, &[]), url_of(&claims(&first, "default")[0]));
    first.signal(Signal::STOP);
    converge(&second, "a", "2");
    second.expect(&lease, "null");
    set_bundle(&second, "b", "1");
    first.relay.take_writes();
    first.signal(Signal::CONT);
    first.await_log("standing by: the host", 1);
    converge(&second, "a", "3");
    assert_eq!(first.relay.take_writes(), [""; 0]);
}

#[test]
fn a_deleted_lease_still_counts_and_is_made_again() {
    let first = running(&[]);
    let (second, lease) = (standing_by(&first, &[]), url_of(&claims(&first, "default")[0]));
    first.delete(&lease);
    first.expect(&lease, "{}");
    converge(&first, "a", "2");
    assert_eq!((second.times_logged("taking over"), second.relay.take_writes()), (0, vec![]));
}

#[test]
fn a_host_that_cannot_ask_does_not_write() {
    let world = World::new();
    world.configure(&[world.reconciler("bundle", "{}")]);
    world.relay.inject(Fault::Fail, "/leases", 10_000);
    set_bundle(&world, "a", "1");
    start_with(&world, &[]);
    world.await_log("cannot renew its claims", 1);
    await_probe(&world, "/readyz", "200 OK");
    assert_eq!(world.relay.take_writes(), [""; 0]);
    world.relay.disarm();
    converge(&world, "a", "1");
}

#[test]
fn of_hosts_that_start_together_one_writes() {
    let first = World::new();
    first.configure(&[first.reconciler("bundle", "{}")]);
    let hosts = [first.twin(), first.twin(), first];
    hosts.iter().for_each(|host| start_with(host, &[]));
    converge(&hosts[0], "a", "1");
    hosts.iter().for_each(|host| await_probe(host, "/readyz", "200 OK"));
    converge(&hosts[0], "b", "1");
    assert_eq!(hosts.iter().filter(|host| !host.relay.take_writes().is_empty()).count(), 1);
}

#[test]
fn only_shards_of_one_count_run_together() {
    let first = World::new();
    first.configure(&[first.reconciler("bundle", "{}")]);
    let second = first.twin();
    for (host, shard) in [(&first, "--shard=0/2"), (&second, "--shard=1/2")] {
        start_with(host, &[shard]);
        host.await_log("running plugin", 1);
        assert_eq!(host.metric("leader", ""), 1.0);
    }
    for flags in [&["--shard=2/3"][..], &["--shard=1/2"], &[]] {
        standing_by(&first, flags).await_log("/2, with the Lease default/", 1);
    }
}

#[test]
fn hosts_with_no_parent_in_common_both_run_and_neither_grows_into_the_other() {
    let first = running(&[]);
    let second = first.twin();
    second.configure(&[second.reconciler("bundle", "resource.namespaces: [$ns-other]")]);
    start_with(&second, &[]);
    let there = |name: &str| {
        second.add(&format!("Bundle/$ns-other/{name}"), "spec.objects: []");
        second.expect_reason(&format!("Bundle/$ns-other/{name}"), "Synced", &[]);
    };
    there("one");

    second.configure(&[second.reconciler("bundle", "resource.namespaces: [$ns, $ns-other]")]);
    second.await_log("it cannot take on more parents: the host", 1);
    converge(&first, "a", "2");
    there("two");
    assert!(second.relay.take_writes().iter().all(|write| write.contains("-other/")));
    first.kill();
    converge(&second, "a", "3");
}

#[test]
fn a_standby_leaves_the_status_and_the_finalizer_of_a_stored_reconciler_alone() {
    let first = World::new();
    std::fs::copy(crate::harness::plugin("bundle"), first.path("bundle.wasm")).unwrap();
    first
        .store(&edited(&first.reconciler("bundle", "plugin.file: bundle.wasm"), &json!({"metadata.labels.team": "a"})));
    first.start_in_cluster(&["--selector=team=a", "--plugin-dir=."]);
    first.expect_state("$ns", "Running", &[]);
    // Without --plugin-dir, it would refuse the spec.
    let stray = first.twin();
    stray.start_in_cluster(&[]);
    stray.await_log("standing by: the host", 1);
    await_probe(&stray, "/readyz", "200 OK");
    first.set("Reconciler/$ns", "spec.concurrency: 2");
    first.expect_state("$ns", "Running", &[]);
    converge(&first, "a", "1");
    let requests = stray.relay.take_requests();
    // It may remove the Lease of another test's dead host.
    let is_harmless = |request: &String| request.starts_with("GET") || request.starts_with("DELETE /apis/coordination");
    assert!(requests.iter().all(is_harmless), "{requests:?}");
}

#[test]
fn one_renewal_covers_all_the_reconcilers_of_a_host() {
    let world = World::new();
    let observer = world.reconciler("bundle", "observe: true");
    world.configure(&Vec::from_iter((0..5).map(|index| world.renamed(observer.clone(), &index.to_string()))));
    start_with(&world, &[]);
    world.await_log("running plugin", 5);
    let mut renewed = std::collections::BTreeSet::new();
    world.until(|| {
        let requests = world.relay.take_requests().into_iter();
        renewed.extend(
            requests.filter(|request| request.starts_with("PATCH") && request.contains("/leases/trimtab-host")),
        );
        require(!renewed.is_empty(), || "no renewal".into())
    });
    assert_eq!(renewed.len(), 1, "{renewed:?}");
}

#[test]
fn a_host_with_no_right_to_leases_runs_and_says_so() {
    let world = World::new();
    world.configure(&[world.reconciler("bundle", "{}")]);
    confine(&world, "leaseless", "bundles, bundles/status, configmaps, events");
    start_with(&world, &[]);
    converge(&world, "a", "1");
    assert_eq!(world.times_logged("running without a Lease"), 1);
}

#[test]
fn a_host_that_is_confined_to_a_namespace_is_found_there_and_given_way_to() {
    let free = running(&["--host-namespace=$ns-other"]);
    let confined = free.twin();
    confine(&confined, "confined", "bundles, bundles/status, configmaps, events, leases");
    start_with(&confined, &[]);
    free.await_log("with the Lease $ns/", 1);
    free.relay.take_writes();
    converge(&confined, "a", "2");
    assert_eq!((free.relay.take_writes(), claims(&free, &free.namespace).len()), (vec![], 1));
}

#[test]
fn hosts_that_are_confined_to_different_namespaces_meet_in_the_one_that_both_watch() {
    let first = World::new();
    first.configure(&[first.reconciler("bundle", "{}")]);
    let second = first.twin();
    for (host, user) in [(&first, "first"), (&second, "second")] {
        let home = format!("{}-{user}", first.namespace);
        first.api.create_namespace(&home);
        first.add(&format!("Role/{home}/own"), "rules: [{apiGroups: ['*'], resources: [leases], verbs: ['*']}]");
        let binding = format!("{{roleRef: {{kind: Role, name: own}}, subjects: [{{kind: User, name: {home}}}]}}");
        first.add(&format!("RoleBinding/{home}/own"), &binding);
        confine(host, user, "bundles, bundles/status, configmaps, events, leases");
    }
    start_with(&first, &["--host-namespace=$ns-first", LONG]);
    converge(&first, "a", "1");
    start_with(&second, &["--host-namespace=$ns-second"]);
    second.await_log("with the Lease $ns/", 1);
    converge(&first, "a", "2");
    assert_eq!((second.relay.take_writes(), first.times_logged("standing by")), (vec![], 0));
    first.configure(&[first.renamed(first.reconciler("bundle", "observe: true"), "renamed")]);
    second.await_log("taking over", 1);
    converge(&second, "a", "3");
}
