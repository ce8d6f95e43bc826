//! What a host knows after a restart with an empty cache.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use trimtab_plan::Object;
use trimtab_plugins::kept;

use crate::harness::{Fault, World, edited, repository, require};

const RECORD: &str = "state.trimtab.dev/record-v1";
const BOTH: &str = "resource.namespaces: [$ns, $ns-other]";
const TWO_KINDS: &str = "dependents: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: ServiceAccount}]";
/// A handler spares each new cache a compile.
const HANDLER: &str = r#"plugin: {exec: {command: jq, args: ['{dependents: ((.dependents | map_values([])) +
    (.object.spec.objects | group_by(.kind) | map({key: "\(.[0].kind | ascii_downcase).v1", value: .}) | from_entries))}']}}"#;

fn reconciler(world: &World, edits: &str) -> Value {
    world.reconciler("bundle", &format!("{{{HANDLER}, {edits}}}"))
}

fn start_with_cache(world: &World, reconciler: &Value, cache: &str) {
    world.kill();
    world.configure(std::slice::from_ref(reconciler));
    world
        .spawn(world.command_with_tools(&["run", "-f", "reconciler.yaml"]).env("TRIMTAB_CACHE_DIR", world.path(cache)));
}

fn start_afresh(world: &World, reconciler: &Value) {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    start_with_cache(world, reconciler, &format!("cache-{}", COUNT.fetch_add(1, Ordering::Relaxed)));
}

fn add_bundle(world: &World, parent: &str, kind: &str) {
    let name = parent.rsplit('/').next().unwrap();
    world.add(
        &format!("Bundle/{parent}"),
        &format!("spec.objects: [{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}}}}}]"),
    );
    world.expect_reason(&format!("Bundle/{parent}"), "Synced", &[]);
}

fn records(world: &World) -> String {
    String::from_iter(world.get("Lease/")["items"].items().iter().filter_map(|lease| lease.annotation(RECORD)))
}

#[track_caller]
fn await_record(world: &World, words: &str, is_there: bool) {
    world.until(|| require(records(world).contains(words) == is_there, || format!("the records: {}", records(world))));
}

fn record_writes(world: &World) -> usize {
    let requests = world.relay.take_requests();
    requests.iter().filter(|request| !request.starts_with("GET") && request.contains("trimtab-record")).count()
}

fn promoted(world: &World, reconciler: &Value) -> Value {
    let log = world.log();
    let approval = log.rsplit("trimtab.dev/promote: ").next().and_then(|rest| rest.split(' ').next()).unwrap();
    edited(reconciler, &json!({"metadata.annotations": {"trimtab.dev/promote": approval}}))
}

#[test]
fn a_start_that_drops_a_kind_is_held_until_its_objects_are_gone() {
    let world = World::new();
    let (wide, narrow) = (reconciler(&world, TWO_KINDS), reconciler(&world, ""));
    start_afresh(&world, &wide);
    add_bundle(&world, "one", "ServiceAccount");
    await_record(&world, "ServiceAccount", true);
    assert_eq!(record_writes(&world), 1);
    for times in [1, 2] {
        start_afresh(&world, &narrow);
        world.await_log("abandon 1 objects of a kind or namespace that it drops: ServiceAccount/one in $ns", times);
    }
    start_afresh(&world, &wide);
    add_bundle(&world, "two", "ConfigMap");
    assert_eq!(record_writes(&world), 0);

    start_afresh(&world, &narrow);
    world.await_log("it would abandon", 3);
    world.delete("ServiceAccount/one");
    add_bundle(&world, "three", "ConfigMap");
    await_record(&world, "ServiceAccount", false);
    world.configure(&[world.renamed(narrow, "renamed")]);
    await_record(&world, &format!(r#""reconciler":"{}""#, world.namespace), false);
}

#[test]
fn what_is_retained_to_end_such_a_hold_loses_its_owner_reference() {
    let (world, retain) = (World::new(), "'metadata.annotations[\"trimtab.dev/deletion-policy\"]': retain");
    start_afresh(&world, &reconciler(&world, TWO_KINDS));
    ["one", "two"].into_iter().for_each(|name| add_bundle(&world, name, "ServiceAccount"));
    await_record(&world, "ServiceAccount", true);
    start_afresh(&world, &reconciler(&world, ""));
    world.await_log("it would abandon 2", 1);
    world.set("Bundle/one", retain);
    world.set("ServiceAccount/two", retain);
    await_record(&world, "ServiceAccount", false);
    for name in ["one", "two"] {
        world.check(&format!("ServiceAccount/{name}"), &json!({"metadata.ownerReferences": null})).unwrap();
    }
}

#[test]
fn a_start_that_drops_a_namespace_is_held_and_a_promotion_releases_its_parents() {
    let world = World::new();
    let with = |edits: &str| reconciler(&world, &format!("resource.onUnmatch: Finalize, {edits}"));
    start_afresh(&world, &with(BOTH));
    add_bundle(&world, "one", "ConfigMap");
    add_bundle(&world, "$ns-other/far", "ConfigMap");
    await_record(&world, "-other", true);
    start_afresh(&world, &with(""));
    world.await_log("it drops: ConfigMap/far in $ns-other", 1);
    assert!(world.get("Bundle/$ns-other/far").metadata()["finalizers"].is_array());
    start_afresh(&world, &promoted(&world, &with("")));
    world.expect("Bundle/$ns-other/far", "metadata.finalizers: null");
    await_record(&world, "-other", false);

    start_afresh(&world, &with("resource.namespaces: [$ns-other]"));
    world.await_log("it drops: ConfigMap/one in $ns", 1);
}

#[test]
fn without_the_right_to_leases_the_cache_has_the_record_and_a_kind_that_cannot_be_listed_holds() {
    let world = World::new();
    let grant = |more: &str| {
        format!("rules: [{{apiGroups: ['*'], resources: [bundles, bundles/status, configmaps, {more}], verbs: ['*']}}]")
    };
    world.add("Role/host", &grant("serviceaccounts"));
    world.add("RoleBinding/host", "{roleRef: {kind: Role, name: host}, subjects: [{kind: User, name: $ns-host}]}");
    world.act_as(Some(&format!("{}-host", world.namespace)));
    start_with_cache(&world, &reconciler(&world, TWO_KINDS), "cache");
    add_bundle(&world, "one", "ServiceAccount");
    world.await_log("its record is only in the cache", 1);
    start_with_cache(&world, &reconciler(&world, ""), "cache");
    world.await_log("it drops: ServiceAccount/one in $ns", 1);
    world.set("Role/host", &grant("events"));
    world.await_log("cannot tell what is left", 1);
}

fn count(world: &World) -> usize {
    world.get("ConfigMap/")["items"].items().iter().filter(|map| map.annotation("trimtab.dev/parent").is_some()).count()
}

#[track_caller]
fn expect_count(world: &World, wanted: usize) {
    world.until(|| require(count(world) == wanted, || format!("{} ConfigMaps, and not {wanted}", count(world))));
}

#[test]
fn a_trickle_stops_at_half_across_a_change_of_leader() {
    let world = World::new();
    world.offer('a');
    world.store(&world.stored_probe("references: [{apiVersion: v1, kind: ServiceAccount}]"));
    world.start_in_cluster(&[]);
    for (name, maps) in [("first", 12), ("second", 6), ("third", 12)] {
        let map =
            |number| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("{name}-{number}")}});
        world.add(&format!("ServiceAccount/{name}"), "{}");
        let spec = json!({"spec.steps": [{"needs": name}], "spec.objects": Value::from_iter((0..maps).map(map))});
        world.add(&format!("Probe/{name}"), &spec.to_string());
    }
    expect_count(&world, 30);
    let standby = world.twin();
    standby.start_in_cluster(&[]);
    assert_eq!(records(&world), "");

    // Nothing goes that the next leader would not know of.
    world.relay.inject(Fault::Fail, "trimtab-record", 10_000);
    world.delete("ServiceAccount/first");
    world.expect_reason("Probe/first", "Synced", &["until the brake has stored its count"]);
    assert_eq!(count(&world), 30);
    world.relay.disarm();
    expect_count(&world, 18);
    world.kill();
    standby.await_log("taking over", 1);
    standby.delete("ServiceAccount/second");
    standby.expect_state("$ns", "Held", &["18 of 30 ConfigMap objects"]);
    assert_eq!((count(&world), record_writes(&standby)), (18, 0));
    standby.ask(&["promote", "$ns"]);
    expect_count(&standby, 12);
    assert_eq!(records(&standby), "");
}

/// The objects of `tests/fixtures/host-v1`, moved to this test's namespace and to the present.
fn fixtures(world: &World, name: &str) -> Value {
    let text = std::fs::read_to_string(repository(&format!("tests/fixtures/host-v1/{name}.json"))).unwrap();
    let now = jiff::Timestamp::now().as_second().to_string();
    serde_json::from_str(&text.replace("pinned", &world.namespace).replace("1798718400", &now)).unwrap()
}

#[test]
fn the_leases_and_the_kept_module_of_an_earlier_release_are_understood() {
    let world = World::new();
    let module = std::fs::read(repository("tests/fixtures/v1/preview1.wasm")).unwrap();
    let piece = world.create(&fixtures(&world, "module"));
    assert_eq!(piece.metadata()["name"], kept::name(&trimtab_contract::digest(&module), 0));
    assert_eq!((kept::count(&piece), kept::unpack(&piece)), (Some(1), Some(module)));

    let wide = reconciler(&world, TWO_KINDS);
    start_afresh(&world, &wide);
    add_bundle(&world, "one", "ServiceAccount");
    await_record(&world, "ServiceAccount", true);
    world.kill();
    for lease in world.get("Lease/")["items"].items() {
        world.delete(&format!("Lease/{}", lease.metadata()["name"].text()));
    }
    let [election, claims, record] = ["election", "claims", "record"].map(|name| world.create(&fixtures(&world, name)));
    world.configure(&[reconciler(&world, "")]);
    world.spawn(&mut world.command_with_tools(&["run", "-f", "reconciler.yaml", "--leader-elect"]));
    world.await_log(election["spec"]["holderIdentity"].text(), 1);
    world.await_log("it drops: ServiceAccount/one in $ns", 1);
    start_afresh(&world, &wide);
    world.await_log(&format!("with the Lease $ns/{}", claims.metadata()["name"].text()), 1);
    let stored: Value = serde_json::from_str(record.annotation(RECORD).unwrap()).unwrap();
    let losses: trimtab_controller::RecentLosses = serde_json::from_value(stored["losses"].clone()).unwrap();
    assert_eq!((json!(losses), losses["ConfigMap"].left), (stored["losses"].clone(), 18));
}
