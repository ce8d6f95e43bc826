//! `trimtab record`: what it keeps of a live reconcile, and what it must not.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::text;
use crate::examples::run_example;
use crate::harness::{Server, World, documents, edited, plugin, reply};

/// The case's files. It passes with no cluster, and is what happened in the cluster.
#[track_caller]
fn record(world: &World, parent: &str, folder: &str) -> String {
    world.relay.take_writes();
    let recorded = world.trimtab(&["record", parent, "-f", "reconciler.yaml", "--to", folder]);
    assert!(recorded.code == 0 && !recorded.stderr.contains("differs"), "{}", recorded.stderr);
    assert!(world.relay.take_writes().iter().all(|write| write.contains("dryRun=All")));
    assert!(world.ask(&["test", folder]).ends_with("1 passed, 0 failed\n"));
    ["case", "input", "expected"].map(|name| text(world, &format!("{folder}/{name}.yaml"))).concat()
}

#[track_caller]
fn assert_lacks(files: &str, secrets: &[&str]) {
    for spelling in secrets.iter().flat_map(|secret| [(*secret).to_owned(), BASE64_STANDARD.encode(secret)]) {
        assert!(!files.contains(&spelling), "{spelling} is in:\n{files}");
    }
}

#[test]
fn a_parent_at_rest_stays_at_rest_without_its_password() {
    let world = run_example("database");
    let name =
        documents("examples/database/parent.yaml").pop().unwrap()["metadata"]["name"].as_str().unwrap().to_owned();
    let secret =
        world.expect(&format!("Secret/{name}"), r#"'metadata.annotations["examples.trimtab.dev/has-volume"]': 'true'"#);
    world.expect_reason(&format!("Database/{name}"), "Waiting", &[]);
    world.kill();
    let files = record(&world, &format!("secret/{name}"), "case");
    assert_lacks(&files, &[&crate::authority::decoded(&secret["data"]["password"])]);
    assert!(files.contains("leave: Secret") && !files.contains("update:"), "{files}");
    let again = world.trimtab(&["record", &format!("secret/{name}"), "-f", "reconciler.yaml", "--to", "case"]);
    assert!(again.code == 1 && again.stderr.contains("exists already"));
}

#[test]
fn answers_are_replayed_without_their_secrets() {
    let world = World::new();
    let body = std::sync::Arc::new(parking_lot::Mutex::new(json!({"password": "hunter2-first", "pin": 47114711})));
    let served = body.clone();
    let vault = Server::start(None, move |_| {
        std::future::ready(reply(
            200,
            json!({"data": {"data": *served.lock(), "metadata": {"version": 3}}, "unused": "lease-token"}).to_string(),
        ))
    });
    world.api.install(&documents("examples/vault-secret/crd.yaml")[0]);
    world.add("Secret/vault", "stringData.token: open-sesame");
    let edits = json!({
        "spec.plugin.file": plugin("vault-secret"), "spec.resource.namespaces": [world.namespace],
        "spec.external.endpoints[name=vault].url": format!("http://127.0.0.1:{}", vault.port),
        "spec.external.endpoints[name=vault].auth.bearerToken.namespace": world.namespace,
    });
    world.configure(&[edited(&documents("examples/vault-secret/reconciler.yaml")[0], &edits)]);
    world.start();
    world.create(&documents("examples/vault-secret/parent.yaml")[0]);
    world.expect("VaultSecret/database", "status.version: 3");
    world.kill();
    body.lock()["password"] = "hunter2-second".into();
    let files = record(&world, "vaultsecret/database", "case");
    assert_lacks(&files, &["hunter2", "hunter2-first", "hunter2-second", "47114711", "open-sesame", "lease-token"]);
    assert!(files.contains("update: Secret"), "{files}");
    drop(vault);
    assert!(world.ask(&["test", "case"]).starts_with("ok"));
}

#[test]
fn a_failure_is_recorded_with_the_config_and_the_server_and_no_stale_copy_of_a_secret() {
    let world = World::new();
    let kinds = "references: [{apiVersion: v1, kind: Secret}, {apiVersion: absent.example.com/v1, kind: Nothing}]";
    world.run("probe", &format!("{{{kinds}, plugin.config: {{objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: copy, labels: {{sum: stale-label}}}}, data: {{a: stale-secret}}}}], steps: [{{setParent: {{status: {{seen: [stale-hash, 4294967123]}}}}}}]}}}}"));
    world.add("Secret/login", "stringData.password: current-secret");
    world.add("Probe/p", "spec: {}");
    world.expect("ConfigMap/copy", "data.a: stale-secret");
    world.expect("Probe/p", "status.seen: [stale-hash, 4294967123]");
    world.kill();
    let steps = "[serverVersion, config, {references: [absent.example.com/v1, Nothing]}, {leak: login}]";
    world.configure(&[
        world.reconciler("probe", &format!("{{{kinds}, plugin.config: {{apiKey: config-key, steps: {steps}}}}}"))
    ]);
    let files = record(&world, "probe/p", "case");
    assert_lacks(&files, &["current-secret", "stale-", "4294967123", "config-key"]);
    let version = world.api.get("/version")["gitVersion"].take();
    assert!(
        files.contains("reason: PluginError") && files.contains(version.as_str().unwrap()) && files.contains("lacks:"),
        "{files}"
    );
    // The case has its own config.
    world.configure(&[world.renamed(world.reconciler("probe", kinds), "other")]);
    assert!(world.ask(&["test", "case"]).starts_with("ok"));
}
