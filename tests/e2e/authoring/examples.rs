//! The examples that are whole projects: built outside the checkout, and run on the real server.

use serde_json::json;
use trimtab_plan::Object;

use super::{build, copy, text, unit_test};
use crate::harness::{Api, World, documents, edited, read, repository, require};

fn run_project(name: &str, language: &str) -> World {
    let (world, source) = (World::on(Api::collecting()), format!("examples/{name}"));
    copy(&repository(&source), &world.path(name));
    world.ask(&["plugin", "sdk", "update", name]);
    build(&world, name);
    unit_test(&world, name, language);
    let played = world.trimtab(&["test", name]);
    assert!(played.stdout.ends_with("1 passed, 0 failed\n"), "{}{}", played.stdout, played.stderr);

    let mut edits =
        json!({"spec.plugin.file": format!("{name}/{name}.wasm"), "spec.resource.namespaces": [world.namespace]});
    if let Ok(crd) = std::fs::read_to_string(repository(&format!("{source}/crd.yaml"))) {
        assert_eq!(text(&world, &format!("{name}/crd.yaml")), crd, "crd.yaml is out of date");
        let crd = &documents(&format!("{source}/crd.yaml"))[0];
        world.api.install(crd);
        if crd["spec"]["scope"] == "Cluster" {
            edits["spec.resource.namespaces"].take();
        }
    }
    world.configure(&[edited(&documents(&format!("{source}/reconciler.yaml"))[0], &edits)]);
    world.start();
    for object in documents(&format!("{source}/parent.yaml")) {
        let url = world.api.url(
            object["kind"].text(),
            object.metadata()["namespace"].as_str().unwrap_or(&world.namespace),
            "",
        );
        world.api.must("POST", &url, &object);
    }
    world
}

#[track_caller]
fn expect_rest(world: &World, parent: &str) {
    world.expect_reason(parent, "Synced", &[]);
    world.relay.take_writes();
    world.reconcile_again(parent);
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);
}

#[test]
fn the_issuer_keeps_a_certificate_until_its_names_change() {
    let world = run_project("issuer", "go");
    world.expect("Certificate/shop-tls", "'status.conditions[type=Ready].reason': Issued");
    let first = world.get("Secret/shop-tls")["data"].take();
    assert!(crate::authority::decoded(&first["tls.crt"]).starts_with("-----BEGIN CERTIFICATE"));
    expect_rest(&world, "Certificate/shop-tls");
    world.set("Certificate/shop-tls", "spec.dnsNames: [other.example.com]");
    world
        .until(|| require(world.get("Secret/shop-tls")["data"]["tls.key"] != first["tls.key"], || "no new key".into()));
}

#[test]
fn the_reloader_rolls_a_deployment_once_for_each_change() {
    let world = run_project("reloader", "python");
    world.add("ConfigMap/shop-settings", "data.LEVEL: info");
    world.add("Secret/shop-login", "stringData.password: made-up");
    world.expect("Deployment/shop", "metadata.generation: 2");
    let hash = || read(&world.get("Deployment/shop"), "spec.template.metadata.annotations").clone();
    let first = hash();
    world.set("Secret/shop-login", "stringData.password: another");
    world.expect("Deployment/shop", "metadata.generation: 3");
    assert_ne!(hash(), first);
}

#[test]
fn a_teams_namespace_outlasts_it_and_its_access_does_not() {
    let world = run_project("namespaces", "typescript");
    let exists = |kind, name| world.api.call("GET", &world.api.url(kind, "team-shop", name), &json!(null)).0 == 200;
    expect_rest(&world, "Team/shop");
    assert!(
        exists("RoleBinding", "members") && exists("Secret", "pull-secret") && exists("NetworkPolicy", "default-deny")
    );
    world.delete("Team/shop");
    world.expect("Team/shop", "null");
    world.until(|| require(!exists("RoleBinding", "members"), || "the members still have access".into()));
    world.expect(
        "Namespace/team-shop",
        "{metadata.name: team-shop, metadata.deletionTimestamp: null, metadata.ownerReferences: null}",
    );
}

#[test]
fn the_port_from_kubebuilder_is_what_its_page_shows() {
    let page = std::fs::read_to_string(repository("docs/from-kubebuilder.md")).unwrap();
    let world = run_project("from-kubebuilder", "go");
    let files = walkdir::WalkDir::new(repository("examples/from-kubebuilder")).into_iter().flatten();
    let source = String::from_iter(files.flat_map(|file| std::fs::read_to_string(file.path())));
    let blocks = Vec::from_iter(page.split("```go\n").skip(1).filter_map(|rest| rest.split("```").next()));
    assert!(!blocks.is_empty());
    blocks.iter().for_each(|block| assert!(source.contains(block), "the project lacks:\n{block}"));
    world.expect("Service/docs", "metadata.name: docs");
    expect_rest(&world, "Website/docs");
}
