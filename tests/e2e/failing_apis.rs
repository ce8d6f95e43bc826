//! An aggregated API that fails or hangs stops only the Reconcilers that need it.

use serde_json::{Value, json};

use crate::harness::{Fault, World, require};

fn crd(world: &World, group: &str, kind: &str) -> Value {
    let (group, plural) = (format!("{group}.{}.trimtab.dev", world.namespace), format!("{}s", kind.to_lowercase()));
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    })
}

fn store(world: &World, name: &str, edits: &str) {
    let edits = format!("{{resource.namespaces: [$ns-other], {edits}}}");
    world.store(&world.renamed(world.stored_probe(&edits), name));
}

#[test]
fn an_api_that_answers_503_is_named_and_never_taken_for_empty() {
    let world = World::new();
    // Its Service does not exist, so the API server itself answers 503.
    let spec = "{group: gauges.$ns.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, \
        insecureSkipTLSVerify: true, service: {namespace: $ns, name: missing}}";
    world.add("APIService/v1.gauges.$ns.example.com", &format!("spec: {spec}"));
    let url = format!("/apis/gauges.{}.example.com/v1", world.namespace);
    world.until(|| require(world.api.call("GET", &url, &Value::Null).0 == 503, || "no 503 yet".into()));
    world.offer('a');
    store(&world, "reader", "references: [{apiVersion: gauges.$ns.example.com/v1, kind: Gauge}]");
    // Its Gauges may still exist in the version that fails.
    store(&world, "owner", "dependents: [{apiVersion: gauges.$ns.example.com/v2, kind: Gauge}]");
    world.store(&world.stored_probe("{}"));
    world.start_in_cluster(&[]);
    world.expect_state("$ns", "Running", &[]);
    for name in ["$ns-reader", "$ns-owner"] {
        world.expect_state(name, "WatchFailed", &["the API gauges.$ns.example.com/v1 answers 503"]);
    }
    world.delete("APIService/v1.gauges.$ns.example.com");
    world.expect_state("$ns-reader", "Running", &[]);
}

#[test]
fn an_api_that_hangs_holds_up_no_start_and_no_refresh_and_nothing_is_deleted_on_its_word() {
    let world = World::new();
    world.api.install(&crd(&world, "flaky", "Dial"));
    world.offer('a');
    world.store(&world.stored_probe("references: [{apiVersion: flaky.$ns.trimtab.dev/v1, kind: Dial}]"));
    world.start_in_cluster(&[]);
    let steps = "steps: [{references: [flaky.$ns.trimtab.dev/v1, Dial]}]";
    let conf = "{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}";
    world.add("Probe/parent", &format!("spec: {{{steps}, objects: [{conf}]}}"));
    world.expect_reason("Probe/parent", "Synced", &[]);

    world.relay.inject(Fault::Unavailable, "/dials?", 1000);
    world.set("Probe/parent", "spec.objects: []");
    world.expect_reason("Probe/parent", "ApplyFailed", &["the API flaky.$ns.trimtab.dev/v1 answers 503"]);

    // Both the first look at an API and the checks of a known one hang.
    ["/apis/flaky.", "/apis/hung."].iter().for_each(|words| world.relay.inject(Fault::Hang, words, 1000));
    store(&world, "reader", "references: [{apiVersion: hung.$ns.trimtab.dev/v1, kind: Gauge}]");
    world.until(|| require(world.relay.has_seen("/apis/hung.", 0).1, || "it has not been asked".into()));
    store(&world, "late", "resource.apiVersion: late.$ns.trimtab.dev/v1, resource.kind: Tardy");
    world.expect_state("$ns-late", "KindNotServed", &[]);
    world.api.install(&crd(&world, "late", "Tardy"));
    world.expect_state("$ns-late", "Running", &[]);
    world.expect_state("$ns-reader", "WatchFailed", &["the API hung.$ns.trimtab.dev/v1 gave no answer"]);
    assert!(!world.get("ConfigMap/conf").is_null());
}
