//! The examples, from their own files, and the demo.

use std::net::TcpStream;

use serde_json::json;
use trimtab_testbed::{Signal, cargo};

use crate::harness::{Api, World, documents, edited, eventually, plugin, read, repository, require};

/// The example's Reconciler, kept to the test's namespace, with the example's objects.
pub fn run_example(name: &str) -> World {
    let world = World::on(Api::collecting());
    let reconciler = documents(&format!("examples/{name}/reconciler.yaml")).remove(0);
    let module = repository(&format!("examples/{name}")).join(reconciler["spec"]["plugin"]["file"].as_str().unwrap());
    let built = plugin(name);
    assert_eq!(module.canonicalize().unwrap(), built.canonicalize().unwrap());
    world.configure(&[edited(
        &reconciler,
        &json!({"spec.plugin.file": module, "spec.resource.namespaces": [world.namespace]}),
    )]);
    world.start();
    documents(&format!("examples/{name}/parent.yaml")).iter().for_each(|object| drop(world.create(object)));
    world
}

#[test]
fn webapp_rolls_with_its_config_map_and_is_ready_with_its_deployment() {
    let world = run_example("webapp");
    world.expect(
        "WebApp/shop",
        "{status.url: 'http://shop.$ns', 'status.conditions[type=Ready].reason': DependentsNotReady}",
    );
    let rolled_out = json!({"status": {"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2}});
    world.api.must("PATCH", &format!("{}/status", world.url("Deployment/shop")), &rolled_out);
    world.expect("WebApp/shop", "'status.conditions[type=Ready].status': 'True'");

    let annotations = || read(&world.get("Deployment/shop"), "spec.template.metadata.annotations").clone();
    let before = annotations();
    world.set("ConfigMap/shop-settings", "data.GREETING: hi");
    world.until(|| require(annotations() != before, || "no rollout".into()));
    world.expect("WebApp/shop", "'status.conditions[type=Ready].status': 'False'");
    world.delete("ConfigMap/shop-settings");
    world.expect_reason("WebApp/shop", "Waiting", &["ConfigMap/shop-settings does not exist"]);
    world.expect("Deployment/shop", "metadata.generation: 2");
}

#[test]
fn bundle_keeps_its_objects_and_spares_the_ignored_key() {
    let world = run_example("bundle");
    world.expect("Job/migrate", "{}");
    world.set("ConfigMap/settings", "data: {region: south, logLevel: debug}");
    world.expect("ConfigMap/settings", "data: {region: north, logLevel: debug}");
}

#[test]
fn the_demo_holds_and_leaves_nothing_behind_when_killed() {
    let world = World::new();
    plugin("webapp");
    world.spawn(cargo().unwrap().args(["xtask", "demo", "--keep", "--host", env!("CARGO_BIN_EXE_trimtab")]));
    world.await_log_patiently("the log are in", 1);
    let log = world.log();
    let kubeconfig = log.lines().find_map(|line| line.split_once("KUBECONFIG=")).unwrap().1;
    let cluster = crate::harness::yaml(&std::fs::read_to_string(kubeconfig).unwrap());
    let address = cluster["clusters"][0]["cluster"]["server"].as_str().unwrap().trim_start_matches("https://");
    TcpStream::connect(address).unwrap();

    // Only the demo gets the signal, so whatever stops the rest is its own doing.
    world.signal(Signal::KILL);
    eventually(|| require(TcpStream::connect(address).is_err(), || "the API server still runs".into()));
    eventually(|| require(!std::path::Path::new(kubeconfig).exists(), || "the folder is still there".into()));
}

#[test]
fn valkey_loses_no_confirmed_write() {
    let world = World::new();
    plugin("valkey");
    world.spawn(cargo().unwrap().args(["xtask", "demo", "valkey", "--host", env!("CARGO_BIN_EXE_trimtab")]));
    world.await_log_patiently("Every step held.", 1);
}
