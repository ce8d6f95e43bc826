//! Kinds that come, change and go while the host runs.

use serde_json::{Value, json};

use crate::harness::{World, edited};

/// A CRD in a group of this test's own. The kind is unique too, since the harness finds kinds by name.
fn crd(world: &World, kind: &str, spec: &str) -> Value {
    let (group, plural) = (format!("{}.trimtab.dev", world.namespace), format!("{}s", kind.to_lowercase()));
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": world.yaml(spec)}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

#[test]
fn a_missing_crd_is_waited_for_and_a_removed_one_disturbs_no_other() {
    let world = World::new();
    let conf = "{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}";
    let late = world.reconciler(
        "probe",
        &format!("{{resource: {{apiVersion: $ns.trimtab.dev/v1, kind: Late}}, plugin.config.objects: [{conf}]}}"),
    );
    world.configure(&[world.renamed(late, "late"), world.reconciler("bundle", "{}")]);
    world.start();
    let missing = "the cluster does not serve Late in $ns.trimtab.dev/v1; is its CRD installed?";
    world.await_log(missing, 1);
    world.api.install(&crd(&world, "Late", "size: {type: integer}"));
    world.add("Late/parent", "{}");
    world.expect("ConfigMap/conf", "{}");
    assert_eq!(world.times_logged(missing), 1);

    // The parent holds a finalizer, which must not keep the CRD from going.
    world.delete("CustomResourceDefinition/lates.$ns.trimtab.dev");
    world.await_log(missing, 2);
    world.add("Bundle/parent", "spec: {}");
    world.expect_reason("Bundle/parent", "Synced", &[]);

    world.delete("ConfigMap/conf");
    world.expect("CustomResourceDefinition/lates.$ns.trimtab.dev", "null");
    world.api.install(&crd(&world, "Late", "colour: {type: string}"));
    world.add("Late/parent", "{}");
    world.expect("ConfigMap/conf", "{}");
}

#[test]
fn a_crd_and_its_resource_come_in_one_output() {
    let world = World::new();
    let crds = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}";
    world.run(
        "bundle",
        &format!("dependents: [{crds}, {{apiVersion: $ns.trimtab.dev/v1, kind: Twin, ignoreFieldDrift: [spec.size]}}]"),
    );
    let twin = "{apiVersion: $ns.trimtab.dev/v1, kind: Twin, metadata: {name: one}, spec: {size: 1}}";
    world.add("Bundle/parent", &format!("spec.objects: [{twin}, {}]", crd(&world, "Twin", "size: {type: integer}")));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    assert_ne!(world.times_logged("Waiting: Twin/one: the cluster does not serve"), 0);
    world.set("Twin/one", "spec.size: 2");
    world.expect("Bundle/parent", "'status.conditions[type=Drifted].message': Twin/one spec.size");
}

#[test]
fn paths_follow_the_schema_as_its_crd_changes() {
    let world = World::new();
    world.run("bundle", "dependents: [{apiVersion: $ns.trimtab.dev/v1, kind: Growing, ignoreFields: [spec.colour]}]");
    world.add("Bundle/parent", "spec.objects: [{apiVersion: $ns.trimtab.dev/v1, kind: Growing, metadata: {name: one}, spec: {backends: [{name: a}]}}]");
    world.expect_reason("Bundle/parent", "Waiting", &["does not serve"]);
    let install = |more: &str, member: &str| {
        let backends = format!(
            "backends: {{type: array, items: {{type: object, properties: {{name: {{type: string}}, {member}}}}}}}"
        );
        world.api.install(&crd(&world, "Growing", &format!("{{{backends}, {more}}}")));
    };
    install("color: {type: string}", "");
    world.expect_reason("Bundle/parent", "InvalidPath", &["did you mean `spec.color`?"]);
    install("colour: {type: string}", "");
    world.expect_reason("Bundle/parent", "Synced", &[]);

    // A new default changes what the object reads as, and is no reason to write.
    world.relay.take_writes();
    let changes = world.times_logged("a kind that it uses has changed");
    install("colour: {type: string}", "weight: {type: integer, default: 1}");
    world.await_log("a kind that it uses has changed", changes + 1);
    world.reconcile_again("Bundle/parent");
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);
}

#[test]
fn a_removed_version_in_managed_fields_is_mended() {
    let world = World::new();
    let only_v1 = crd(&world, "Aged", "{a: {type: integer}, b: {type: integer}}");
    let old = edited(&only_v1["spec"]["versions"][0], &json!({"name": "v1alpha1", "storage": false}));
    world.api.install(&edited(&only_v1, &json!({"spec.versions[name=v1alpha1]": old})));
    world.run("bundle", "dependents: [{apiVersion: $ns.trimtab.dev/v1, kind: Aged}]");
    let aged = |version: &str, spec: &str| {
        format!("{{apiVersion: $ns.trimtab.dev/{version}, kind: Aged, metadata: {{name: one}}, spec: {spec}}}")
    };
    world.add("Bundle/parent", &format!("spec.objects: [{}]", aged("v1", "{a: 1}")));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    let old_url = world.url("Aged/one").replace("/v1/", "/v1alpha1/");
    world.api.must("APPLY", &format!("{old_url}?fieldManager=elder"), &world.yaml(&aged("v1alpha1", "{b: 1}")));
    world.api.install(&only_v1);
    world.expect("CustomResourceDefinition/ageds.$ns.trimtab.dev", "'spec.versions[name=v1alpha1]': null");
    world.until(|| crate::harness::require(world.api.get(&old_url).is_null(), || "v1alpha1 is still served".into()));
    world.set("Bundle/parent", &format!("spec.objects: [{}]", aged("v1", "{a: 2}")));
    world.expect("Aged/one", "spec: {a: 2, b: 1}");
}

#[test]
fn a_parent_gets_its_status_after_the_version_that_it_last_got_it_in_was_removed() {
    let world = World::new();
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let edits =
        json!({"spec.versions[name=v1]": {"subresources": {"status": {}}, "schema": {"openAPIV3Schema": open}}});
    let only_v1 = edited(&crd(&world, "Elder", "{}"), &edits);
    let old = edited(&only_v1["spec"]["versions"][0], &json!({"name": "v1alpha1", "storage": false}));
    world.api.install(&edited(&only_v1, &json!({"spec.versions[name=v1alpha1]": old})));
    world.run("bundle", "resource: {apiVersion: $ns.trimtab.dev/v1alpha1, kind: Elder}");
    world.create(&world.yaml("{apiVersion: $ns.trimtab.dev/v1, kind: Elder, metadata: {name: one}}"));
    world.expect("Elder/one", "status.objects: 0");
    world.kill();
    world.set("Elder/one", "spec.objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}]");
    world.api.install(&only_v1);
    let old_url = world.url("Elder/one").replace("/v1/", "/v1alpha1/");
    world.until(|| crate::harness::require(world.api.get(&old_url).is_null(), || "v1alpha1 is still served".into()));
    world.run("bundle", "resource: {apiVersion: $ns.trimtab.dev/v1, kind: Elder}");
    world.expect("Elder/one", "status.objects: 1");
}
