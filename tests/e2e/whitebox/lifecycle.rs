//! Finalizers, owners, observers, and what Whitebox left behind.

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{World, documents, edited, require};

const ONE: &str = r#".dependents["configmap.v1"] |= if . == [] then [map_named("a")] else . end"#;
const OURS: &str = "finalizer.trimtab.dev/whitebox-greeting.examples.trimtab.dev";
const THEIRS: &str = "greeting-controller.examples.trimtab.dev";

fn owner(parent: &Value) -> Value {
    json!({"apiVersion": parent["apiVersion"], "kind": parent["kind"], "name": parent.metadata()["name"], "uid": parent.uid(), "controller": true, "blockOwnerDeletion": true})
}

fn left_by_whitebox(world: &World, name: &str, owners: Value) -> Value {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "ownerReferences": owners}, "data": {"old": "1", "kept": "1"}});
    world.create_as("whitebox-controller", &object)
}

#[test]
fn what_whitebox_left_is_taken_over_without_being_recreated() {
    let world = World::new();
    let code = r#".dependents["configmap.v1"] |= map(select(.metadata.name != "unwanted") | del(.data.old))"#;
    world.add("Greeting/p", &json!({"spec.jq": code, "metadata.finalizers": [THEIRS]}).to_string());
    world.add("Greeting/leaving", &json!({"metadata.finalizers": [THEIRS]}).to_string());
    world.delete("Greeting/leaving");
    let owners = json!([owner(&world.get("Greeting/p"))]);
    let before = left_by_whitebox(&world, "wanted", owners.clone());
    left_by_whitebox(&world, "unwanted", owners);
    left_by_whitebox(&world, "strangers", json!([]));
    world.run_whitebox("finalizer: $finalizer");

    world.expect("Greeting/leaving", "null");
    assert_eq!(world.calls("leaving", "last"), 1);
    world.expect("ConfigMap/unwanted", "null");
    world.expect("ConfigMap/wanted", &json!({"metadata.uid": before.uid(), "data": {"kept": "1"}}).to_string());
    world.expect("Greeting/p", &json!({"metadata.finalizers": [OURS]}).to_string());
    world.program("p", "jq", r#".dependents["configmap.v1"] += [map_named("strangers")]"#);
    world.expect_reason("Greeting/p", "ObjectNotOwned", &["ConfigMap/strangers"]);
}

#[test]
fn bug_1_an_orphan_is_in_the_input_has_no_owner_and_stays() {
    let world = World::new();
    let before = left_by_whitebox(&world, "a", json!([]));
    world.run_whitebox("{dependents: [{version: v1, kind: ConfigMap, orphan: true}], finalizer: $finalizer}");
    world.program("p", "jq", ONE);
    world.until(|| {
        require(world.last_input("p")["dependents"]["configmap.v1"][0].uid() == before.uid(), || {
            "not in the input".into()
        })
    });
    world.program("p", "jq", ".dependents[] = []");
    world.expect_reason("Greeting/p", "Synced", &[]);
    world.expect("ConfigMap/a", "{metadata.ownerReferences: null, data: {old: '1', kept: '1'}}");
    world.program("p", "last", r#".requeue = (.dependents["configmap.v1"] != [])"#);
    world.delete("Greeting/p");
    world.expect("Greeting/p", "null");
}

#[test]
fn bug_2_the_finalizer_comes_first_and_goes_last() {
    let world = World::new();
    world.run_whitebox("{finalizer: $finalizer, reconciler.requeueAfter: 1h}");
    world.program("p", "jq", ONE);
    world.expect_reason("Greeting/p", "Synced", &[]);
    assert!(world.relay.take_writes()[0].contains("/greetings/p?"));

    world.set("Greeting/p", "spec.last: .requeue = true");
    world.delete("Greeting/p");
    world.until(|| require(world.calls("p", "last") > 2, || "the finalizer is not called again".into()));
    world.relay.take_writes();
    world.set("Greeting/p", "spec.last: '.dependents[] = []'");
    world.expect("Greeting/p", "null");
    let writes = world.relay.take_writes();
    let deletion = writes.iter().position(|write| write.starts_with("DELETE") && write.contains("/configmaps/a"));
    assert!(
        deletion.is_some() && deletion < writes.iter().rposition(|write| write.contains("/greetings/p?")),
        "{writes:?}"
    );

    // It never had ours, so there is nothing to finalize.
    world.kill();
    world.add("Greeting/other", "metadata.finalizers: [example.com/hold]");
    world.delete("Greeting/other");
    world.run_whitebox("{finalizer: $finalizer, concurrency: 1}");
    world.program("witness", "jq", ".");
    world.expect_reason("Greeting/witness", "Synced", &[]);
    world.reconcile_again("Greeting/witness");
    assert_eq!(world.calls("other", "last") + world.calls("other", "jq"), 0);
}

#[test]
fn with_no_finalizer_handler_the_reconciler_sees_a_terminating_parent() {
    let world = World::new();
    world.run_whitebox("{}");
    world.program(
        "p",
        "jq",
        r#".object.metadata |= (.finalizers = if .deletionTimestamp then [] else ["example.com/own"] end)"#,
    );
    world.expect("Greeting/p", "metadata.finalizers: [example.com/own]");
    world.delete("Greeting/p");
    world.expect("Greeting/p", "null");
}

#[test]
fn bug_3_a_core_kind_gets_a_valid_finalizer() {
    let world = World::new();
    world.run_whitebox("{group: null, kind: ServiceAccount, finalizer: $finalizer}");
    world.add("ServiceAccount/p", "{}");
    world.expect("ServiceAccount/p", "metadata.finalizers: [finalizer.trimtab.dev/whitebox-serviceaccount]");
    world.delete("ServiceAccount/p");
    world.expect("ServiceAccount/p", "null");
}

#[test]
fn bug_4_other_owners_stay_and_the_parents_version_does_not_count() {
    let world = World::new();
    world.program("p", "jq", r#".dependents["configmap.v1"][].data.new = "1""#);
    let other = json!({"apiVersion": "v1", "kind": "Secret", "name": "other", "uid": "other"});
    let ours = owner(&world.get("Greeting/p"));
    left_by_whitebox(&world, "a", json!([edited(&ours, &json!({"apiVersion": "examples.trimtab.dev/v1alpha1"}))]));
    world.api.update(&world.url("ConfigMap/a"), "rival", |live| {
        edited(live, &json!({"metadata.ownerReferences[name=other]": other}))
    });
    world.run_whitebox("{}");
    world.expect("ConfigMap/a", &json!({"data.new": "1", "metadata.ownerReferences[name=other]": other, "metadata.ownerReferences[name=p]": ours}).to_string());
}

#[test]
fn bug_5_namespaces_default_are_reported_and_are_open_to_a_cluster_scoped_parent() {
    let world = World::new();
    let crd = documents("tests/cases/open-crds.yaml").remove(1);
    let names = json!({"metadata.name": "regions.examples.trimtab.dev", "spec.scope": "Cluster", "spec.names": {"kind": "Region", "plural": "regions"}});
    world.api.install(&edited(&crd, &names));
    world.run_config(&json!({"resources": [world.whitebox_resource("{}"), world.whitebox_resource("{kind: Region, namespaces: null}")]}), &[]);
    world.program("p", "jq", ONE);
    world.expect("ConfigMap/a", "{}");
    let elsewhere = r#".dependents["configmap.v1"] = [map_named("b") | .metadata.namespace = "$ns-other"]"#;
    world.program("p", "jq", elsewhere);
    world.expect_reason("Greeting/p", "OutputRefused", &["is in $ns-other"]);
    world.add("Region/north", &json!({"spec.jq": elsewhere}).to_string());
    world.expect("ConfigMap/$ns-other/b", "'metadata.ownerReferences[name=north].kind': Region");
}

#[test]
fn bug_10_a_broken_parent_holds_up_no_other_and_a_reconcile_lists_nothing() {
    let world = World::new();
    world.run_whitebox("reconciler.exec.timeout: 1h");
    world.program("hangs", "sh", "until [ -e go-on ]; do sleep 0.1; done");
    world.program("fails", "sh", "exit 1");
    world.expect_reason("Greeting/fails", "PluginError", &[]);
    world.relay.take_requests();
    world.program("p", "jq", ONE);
    world.expect_reason("Greeting/p", "Synced", &[]);
    assert!(
        !world
            .relay
            .take_requests()
            .iter()
            .any(|request| request.starts_with("GET") && request.contains("/configmaps?"))
    );
    world.write("go-on", "");
    world.expect_reason("Greeting/hangs", "Synced", &[]);
}

#[test]
fn an_observer_is_resynced_gets_a_stub_for_a_deletion_and_changes_nothing() {
    let world = World::new();
    world.run_whitebox("{reconciler.observe: true, resyncPeriod: 1s, finalizer: $finalizer}");
    world.program("p", "jq", ".object = null");
    world.until(|| require(world.calls("p", "jq") >= 3, || "no resync".into()));
    assert_eq!(world.last_input("p"), json!({"object": world.get("Greeting/p")}));
    world.delete("Greeting/p");
    let stub = world
        .yaml("object: {apiVersion: examples.trimtab.dev/v1, kind: Greeting, metadata: {name: p, namespace: $ns}}");
    world.until(|| require(world.last_input("p") == stub, || format!("{}", world.last_input("p"))));
    assert_eq!(world.relay.take_writes(), [""; 0]);
}
