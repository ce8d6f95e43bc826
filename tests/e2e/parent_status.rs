//! The host's part of a parent's status, under the schemas that CRDs have.

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{World, documents, edited};

const STATUS: &str = "spec.versions[name=v1].schema.openAPIV3Schema.properties.status";

/// Installs a copy of the Bundle's CRD with edits to its conditions, and returns a Reconciler for it.
fn restricted(world: &World, kind: &str, edits: &str) -> Value {
    let (group, plural) = (format!("{}.trimtab.dev", world.namespace), format!("{}s", kind.to_lowercase()));
    let edits = world.yaml(edits);
    let mut edits: Value = edits
        .members()
        .map(|(path, value)| (format!("{STATUS}.properties.conditions.{path}"), value.clone()))
        .collect();
    edits["metadata.name"] = format!("{plural}.{group}").into();
    (edits["spec.group"], edits["spec.names"]) = (json!(group), json!({"kind": kind, "plural": plural}));
    world.api.install(&edited(&documents("examples/bundle/crd.yaml")[0], &edits));
    let resource = format!("{{resource.apiVersion: {group}/v1, resource.kind: {kind}}}");
    world.renamed(world.reconciler("bundle", &resource), &plural)
}

#[test]
fn a_crd_that_restricts_its_conditions_gets_the_plugins_status_and_those_that_fit() {
    let world = World::new();
    // The kind, its restriction, and the status of Ready and Synced.
    let kinds = [
        ("Typed", "items.properties.type.enum: [Ready, Degraded]", "'True'", "null"),
        (
            "Timed",
            "{items.properties.lastUpdateTime.type: string, items.required: [type, lastUpdateTime]}",
            "'True'",
            "'True'",
        ),
        (
            "Worded",
            "{items.properties.message.minLength: 1, items.properties.message.maxLength: 9}",
            "'True'",
            "'True'",
        ),
        ("Graded", "{items.properties.severity.type: string, items.required: [type, severity]}", "null", "null"),
        ("Patterned", "items.properties.reason.pattern: '^[a-z]+$'", "null", "null"),
        ("Counted", "maxItems: 1", "null", "null"),
    ];
    world.configure(&kinds.map(|(kind, edits, ..)| restricted(&world, kind, edits)));
    world.start();
    for (kind, _, ready, synced) in kinds {
        let parent = &format!("{kind}/parent");
        let conditions = format!(
            "'status.conditions[type=Ready].status': {ready}, 'status.conditions[type=Synced].status': {synced}"
        );
        world.add(parent, "spec.objects: []");
        world.expect(parent, &format!("{{status.objects: 0, status.observedGeneration: 1, {conditions}}}"));
        let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {}}}}}", kind.to_lowercase());
        world.set(parent, &format!("spec.objects: [{object}]"));
        world.expect(parent, &format!("{{status.objects: 1, status.observedGeneration: 2, {conditions}}}"));
    }

    // With no condition to show a failure, the generation must not pass for reconciled.
    world.set("Patterned/parent", "spec.objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: no_good}}]");
    world.expect_event(&["ApplyFailed", "no_good"]);
    world.expect("Patterned/parent", "{metadata.generation: 3, status.observedGeneration: 2}");
}

#[test]
fn the_observed_generation_is_that_of_the_plugins_status() {
    let (world, parent) = (World::new(), "Bundle/parent");
    world.run("bundle", "{}");
    world.add(parent, "spec.objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: no_good}}]");
    world.expect(parent, "{status.observedGeneration: 1, 'status.conditions[type=Ready].status': 'False'}");
    world.set(parent, "spec.objects: [{apiVersion: v1, kind: Undeclared, metadata: {name: a}}]");
    world.expect_reason(parent, "OutputRefused", &[]);
    world.expect(parent, "status.observedGeneration: 1");
    world.set(parent, "spec.objects: []");
    world.expect(parent, "{status.observedGeneration: 3, 'status.conditions[type=Ready].status': 'True'}");
}

#[test]
fn a_bad_ready_when_is_refused_by_name() {
    let world = World::new();
    world.configure(&[world.reconciler("bundle", "{'dependents[kind=ConfigMap].readyWhen': 'data.a =='}")]);
    world.spawn(&mut world.command(&["run", "-f", "reconciler.yaml"]));
    world.await_log("spec.dependents[0] (ConfigMap): readyWhen is not valid CEL", 1);
}
