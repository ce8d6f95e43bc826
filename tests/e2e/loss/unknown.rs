//! What the host cannot prove or read is kept, and named.

use serde_json::{Value, json};
use trimtab_plan::Object;

use super::scene::config_map;
use crate::harness::{World, documents, edited, eventually, require};

#[test]
fn a_dependent_without_managed_fields_is_named_when_its_paused_parent_goes() {
    let world = World::new();
    world.run("bundle", "dependents: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}]");
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ns}}";
    world.add("Bundle/parent", &format!("spec.objects: [{role}]"));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.set("Bundle/parent", "metadata.annotations: {trimtab.dev/paused: 'true'}");
    world.expect_reason("Bundle/parent", "Paused", &[]);
    world.set("ClusterRole/$ns", "metadata.managedFields: [{}]");
    world.delete("Bundle/parent");
    world.expect("Bundle/parent", "null");
    world.expect_event(&["Warning Kept", "ClusterRole/$ns stays"]);
    world.expect("ClusterRole/$ns", "{}");
}

#[test]
fn a_dependent_that_is_nested_too_deeply_is_reported_and_still_goes_with_its_parent() {
    let world = World::new();
    world.run("bundle", "dependents: [{apiVersion: examples.trimtab.dev/v1, kind: Site, namespaces: [$ns-other]}]");
    let site = "{apiVersion: examples.trimtab.dev/v1, kind: Site, metadata: {name: deep, namespace: $ns-other}}";
    world.add("Bundle/parent", &format!("spec.objects: [{site}]"));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    let deep = (0..130).fold(json!(1), |inner, _| json!({"a": inner}));
    world.api.must("PATCH", &world.url("Site/$ns-other/deep"), &json!({"spec": {"values": deep}}));
    world.expect_reason("Bundle/parent", "LimitExceeded", &["Site/deep", "nested 128 levels deep"]);
    world.delete("Bundle/parent");
    world.expect("Bundle/parent", "null");
    assert_eq!(world.api.call("GET", &world.url("Site/$ns-other/deep"), &Value::Null).0, 404);
}

#[test]
fn a_handler_gets_no_list_that_lacks_such_a_dependent() {
    let world = World::new();
    let resource = world.whitebox_resource("dependents: [{group: examples.trimtab.dev, version: v1, kind: Site}]");
    world.run_config(&json!({"resources": [resource]}), &[]);
    let site = r#"{apiVersion: "examples.trimtab.dev/v1", kind: "Site", metadata: {name: "deep", namespace: "$ns"}}"#;
    world.add("Greeting/p", &format!("spec.jq: '.dependents[] = [{site}]'"));
    world.expect_reason("Greeting/p", "Synced", &[]);
    let deep = (0..130).fold(json!(1), |inner, _| json!({"a": inner}));
    world.api.must("PATCH", &world.url("Site/deep"), &json!({"spec": {"values": deep}}));
    // It would be pruned if the handler were called.
    world.set("Greeting/p", "spec.jq: '.dependents[] = []'");
    world.until(|| {
        let synced = world.synced("Greeting/p")?;
        require(synced["message"].text().contains("nested 128 levels deep"), || synced.to_string())
    });
}

#[test]
fn a_former_parent_is_not_gone_while_its_crd_serves_no_version() {
    let world = World::new();
    let (group, kind) = (format!("{}.trimtab.dev", world.namespace), format!("Former{}", world.namespace));
    let edits = json!({"metadata.name": format!("odd.{group}"), "spec.group": group, "spec.names": {"kind": kind, "plural": "odd"}});
    world.api.install(&edited(&documents("examples/rest-api/crd.yaml")[0], &edits));
    world.add(&format!("{kind}/it"), "spec.name: it");
    let (crd, url) = (format!("CustomResourceDefinition/odd.{group}"), world.url(&format!("{kind}/it")));
    world.set(&crd, "'spec.versions[name=v1].served': false");
    eventually(|| require(world.api.call("GET", &url, &Value::Null).0 == 404, || "it is still served".into()));
    world.add("ConfigMap/left", &format!("metadata.annotations: {{trimtab.dev/parent: {kind}.{group}/$ns/it}}"));

    world.run("bundle", "'dependents[kind=ConfigMap].adoptionPolicy': IfUnowned");
    world.add("Bundle/parent", &format!("spec.objects: [{}]", config_map("left", "")));
    world.expect_reason("Bundle/parent", "ObjectNotOwned", &["belongs to Former"]);
    world.delete(&crd);
    world.expect(&crd, "null");
    world.reconcile_again("Bundle/parent");
    world.expect_reason("Bundle/parent", "Synced", &[]);
}
