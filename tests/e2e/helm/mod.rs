//! The `helm` plugin, beside the real Helm.

mod generated;
mod hooks;
mod projects;
mod takeover;

use std::process::Command;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Finish, World, documents, edited, repository, require};

const PARENT: &str = "Shop/web";
const READY: &str = "'status.conditions[type=Ready].status': 'True'";

/// Compiled once, since each test would otherwise do that at the same time.
fn module(world: &World) -> &'static str {
    static BUILT: LazyLock<String> =
        LazyLock::new(|| trimtab_testbed::build_helm_plugin().unwrap().display().to_string());
    static COMPILED: std::sync::Once = std::sync::Once::new();
    COMPILED.call_once(|| drop(world.ask(&["plugin", "inspect", &BUILT])));
    &BUILT
}

/// The example's Reconciler, for the folder `chart` of this world.
fn reconciler(world: &World, edits: &str) -> Value {
    world.api.install(&documents("examples/helm/crd.yaml")[0]);
    let own = json!({"metadata.name": world.namespace, "spec.plugin.file": module(world), "spec.resource.namespaces": [world.namespace]});
    let mut reconciler = edited(&documents("examples/helm/reconciler.yaml")[0], &own);
    let more = world.yaml("[{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: ServiceAccount}]");
    reconciler["spec"]["dependents"].as_array_mut().unwrap().extend(more.items().to_vec());
    edited(&reconciler, &world.yaml(edits))
}

fn run(world: &World, edits: &str) {
    world.configure(&[reconciler(world, edits)]);
    world.start();
}

fn copy_chart(world: &World, from: &str) {
    trimtab_testbed::run(Command::new("cp").arg("-r").args([repository(from), world.path("chart")])).unwrap();
}

/// Makes `chart` a chart of these templates, in one step.
fn write_chart(world: &World, version: &str, templates: &[(&str, &str)]) {
    let folder = format!("chart-{version}");
    std::fs::create_dir_all(world.path(&format!("{folder}/templates"))).unwrap();
    world.write(&format!("{folder}/Chart.yaml"), format!("{{apiVersion: v2, name: shop, version: {version}}}"));
    templates.iter().for_each(|(name, text)| world.write(&format!("{folder}/templates/{name}"), text));
    std::os::unix::fs::symlink(folder, world.path("next")).unwrap();
    std::fs::rename(world.path("next"), world.path("chart")).unwrap();
}

/// The arguments are separated by spaces. Returns stdout, or else stderr.
fn helm(world: &World, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(trimtab_testbed::helm().unwrap());
    command.args(arguments.split(' ')).args(["--namespace", &world.namespace]).current_dir(world.path(""));
    command.env_clear().env("HOME", world.path("")).env("KUBECONFIG", world.api.plane.kubeconfig());
    let output = command.finish();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// A Secret's data, decoded.
fn secret(world: &World, name: &str) -> Value {
    let decoded = |value: &Value| String::from_utf8(STANDARD.decode(value.text()).unwrap()).unwrap();
    world.get(&format!("Secret/{name}"))["data"].members().map(|(key, value)| (key, decoded(value))).collect()
}

/// Restarts the host with a short resync, and fails if it writes a dependent or a parent.
fn expect_rest(world: &World, edits: &str) {
    world.kill();
    world.relay.take_writes();
    world.configure(&[edited(&reconciler(world, edits), &json!({"spec.resyncPeriod": "1s"}))]);
    world.start();
    world.until(|| require(world.metric("reconciles_total", "Synced") >= 3.0, || "too few resyncs".into()));
    assert_eq!(world.relay.take_writes(), [""; 0]);
}
