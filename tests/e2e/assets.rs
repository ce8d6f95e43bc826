//! What a chart needs and any plugin gets: assets, discovery, and options for all its kinds.

use serde_json::json;
use trimtab_plan::Object;

use crate::harness::{Private, World, documents, edited, require};

const PARENT: &str = "Probe/parent";

#[test]
fn a_changed_asset_is_a_swap_that_can_be_rolled_back_with_an_empty_cache() {
    let world = World::new();
    world.offer('a');
    world.add("ConfigMap/texts", "data.motto: first");
    let source = "plugin.assets.motto.configMap: {namespace: $ns, name: texts, key: motto}";
    world.store(&world.stored_probe(source));
    world.start_in_cluster(&[]);
    world.add(PARENT, "spec.steps: [asset: motto]");
    world.expect(PARENT, "status.seen: [first]");
    let first = world.expect_state("$ns", "Running", &[])["plugin"].clone();

    world.set("ConfigMap/texts", "data.motto: second");
    world.expect(PARENT, "status.seen: [second]");
    let status = world.expect("Reconciler/$ns", &json!({"status.previous": first}).to_string())["status"].clone();
    assert_eq!(status["plugin"]["source"]["sha256"], first["source"]["sha256"]);
    let kept = first["source"]["assets"]["motto"]["sha256"].text().replace("sha256:", "trimtab-module-");
    world.expect(&format!("ControllerRevision/{kept}-0"), "{}");

    world.spawn(world.command(&["run"]).env("TRIMTAB_CACHE_DIR", world.path("empty")));
    world.ask(&["rollback", "$ns"]);
    world.expect(PARENT, "status.seen: [first]");

    world.set("Reconciler/$ns", &format!("spec.plugin.assets.motto.sha256: '{}'", "0".repeat(64)));
    world.expect_state("$ns", "PluginUnavailable", &["cannot load the asset", "not its sha256", "the last good one"]);
    world.set("Reconciler/$ns", "spec.plugin.assets.motto: {url: 'https://example.invalid/motto'}");
    world.expect_state("$ns", "InvalidSpec", &["spec.plugin.assets.motto.url needs sha256"]);
}

#[test]
fn a_handler_gets_its_assets_and_a_missing_one_is_named() {
    let world = World::new();
    world.write("motto.txt", "first");
    let script = r#"cat > input.json"#;
    let plugin = json!({"exec": {"command": "sh", "args": ["-c", script]}, "assets": {"motto": {"file": "motto.txt"}}});
    world.run("probe", &json!({"plugin": plugin}).to_string());
    world.add(PARENT, "spec.steps: [asset: other]");
    world.until(|| {
        let input = std::fs::read_to_string(world.path("input.json")).unwrap_or_default();
        require(input.contains(r#""assets":{"motto":"Zmlyc3Q="}"#), || input.clone())
    });
    world.run("probe", "plugin.assets.motto.file: motto.txt");
    world.expect_reason(PARENT, "PluginError", &["plugin.assets has no other"]);
}

#[test]
fn a_plugin_is_called_again_when_a_kind_comes_or_goes() {
    let cluster = Private::start(&[]);
    let crds = documents("tests/cases/crds.yaml");
    crds.iter().for_each(|crd| cluster.0.install(crd));
    let world = World::on(cluster.0);
    world.run("probe", "{}");
    let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: optional}}";
    let steps = "[serverVersion, needsKind: [examples.trimtab.dev/v1, WebApp]]";
    world.add(PARENT, &format!("{{spec.steps: {steps}, spec.objects: [{object}]}}"));
    world.expect(PARENT, &json!({"status.seen": [world.api.get("/version")["gitVersion"]]}).to_string());
    assert!(world.get("ConfigMap/optional").is_null());

    world.api.install(&documents("examples/webapp/crd.yaml")[0]);
    world.expect("ConfigMap/optional", "{}");
    world.delete("CustomResourceDefinition/webapps.examples.trimtab.dev");
    world.expect("ConfigMap/optional", "null");
}

#[test]
fn defaults_reach_each_entry_of_a_stored_reconciler_that_does_not_set_them() {
    let world = World::new();
    world.offer('a');
    let entries = "[{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Secret, adoptionPolicy: Never}]";
    world
        .store(&world.stored_probe(&format!("{{dependents: {entries}, dependentDefaults.adoptionPolicy: IfUnowned}}")));
    world.start_in_cluster(&[]);
    let objects = ["ConfigMap", "Secret"].map(|kind| {
        world.add(&format!("{kind}/old"), "{}");
        edited(&world.yaml("{apiVersion: v1, metadata: {name: old}}"), &json!({"kind": kind}))
    });
    world.add(PARENT, &json!({"spec.objects": objects}).to_string());
    world.expect_reason(PARENT, "ObjectNotOwned", &["Secret/old"]);
    world.expect("ConfigMap/old", "metadata.ownerReferences[kind=Probe].name: parent");
}

#[test]
fn a_dot_among_the_namespaces_is_the_parents_own() {
    let world = World::new();
    world.run("probe", "dependents: [{apiVersion: v1, kind: ConfigMap, namespaces: ['.', $ns-other]}]");
    let object =
        |namespace| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a, namespace: {namespace}}}}}");
    world.add(PARENT, &format!("spec.objects: [{}, {}]", object("$ns"), object("$ns-other")));
    world.expect_reason(PARENT, "Synced", &[]);
    world.set(PARENT, &format!("spec.objects: [{}]", object("default")));
    world.expect_reason(PARENT, "OutputRefused", &["is in default"]);
    world.set(PARENT, "spec.objects: []");
    ["ConfigMap/a", "ConfigMap/$ns-other/a"].iter().for_each(|one| drop(world.expect(one, "null")));
}
