//! A parent that is nested more deeply than the host reads.

use serde_json::{Value, json};

use crate::harness::{World, require};

/// The tests cannot read such a parent either, so kubectl does.
fn await_field(world: &World, parent: &str, path: &str, words: &str) {
    let format = format!("-o=jsonpath={{{path}}}");
    world.until(|| {
        let found =
            world.api.plane.ask(&["get", parent, "-n", &world.namespace, "--ignore-not-found", &format]).unwrap();
        require(found.contains(words) && found.is_empty() == words.is_empty(), || format!("{path} is {found:?}"))
    });
}

fn deepen(world: &World, parent: &str) {
    let deep = (0..130).fold(json!(1), |inner, _| json!({"a": inner}));
    world.api.must("PATCH", &world.url(parent), &json!({"spec": {"values": deep}}));
    await_field(world, parent, ".status.conditions[?(@.type=='Synced')].message", "nested 128 levels deep");
}

#[test]
fn it_is_reported_keeps_its_dependents_and_takes_them_along_when_deleted() {
    let world = World::new();
    world.run("bundle", "dependents: [{apiVersion: v1, kind: ConfigMap, namespaces: [$ns-other]}]");
    world.add(
        "Bundle/parent",
        "spec.objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: $ns-other}}]",
    );
    world.expect_reason("Bundle/parent", "Synced", &[]);
    deepen(&world, "Bundle/parent");
    world.expect("ConfigMap/$ns-other/far", "{}");
    let explained = world.trimtab(&["explain", "bundle/parent", "-f", "reconciler.yaml"]);
    assert!(explained.stdout.contains("nested 128 levels deep"), "{}", explained.stderr);

    world.api.must("PATCH", &world.url("Bundle/parent"), &json!({"spec": {"values": Value::Null}}));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    deepen(&world, "Bundle/parent");
    world.delete("Bundle/parent");
    await_field(&world, "Bundle/parent", ".kind", "");
    world.expect("ConfigMap/$ns-other/far", "null");
}

#[test]
fn a_plugins_finalize_is_skipped_only_when_asked() {
    let world = World::new();
    world.run("probe", "{}");
    world.add("Probe/parent", "spec.steps: []");
    world.expect_reason("Probe/parent", "Synced", &[]);
    deepen(&world, "Probe/parent");
    world.delete("Probe/parent");
    await_field(&world, "Probe/parent", ".status.conditions[?(@.type=='Synced')].observedGeneration", "3");
    let skip = json!({"metadata": {"annotations": {"trimtab.dev/skip-finalize": "true"}}});
    world.api.must("PATCH", &world.url("Probe/parent"), &skip);
    await_field(&world, "Probe/parent", ".kind", "");
}

#[test]
fn it_does_not_keep_its_reconciler_from_letting_go() {
    let world = World::new();
    world.store(&world.stored_probe("{}"));
    world.offer('a');
    world.start_in_cluster(&[]);
    world.add("Probe/parent", "spec.steps: []");
    world.expect_reason("Probe/parent", "Synced", &[]);
    deepen(&world, "Probe/parent");
    assert!(world.trimtab(&["status", "$ns"]).stdout.contains("LimitExceeded"));
    world.delete("Reconciler/$ns");
    await_field(&world, "Probe/parent", ".metadata.finalizers", "");
}
