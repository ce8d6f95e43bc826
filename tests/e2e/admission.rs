//! The admission hooks of plugins and of the host, called by the real API server.

use serde_json::{Value, json};

use crate::harness::{Identity, World, edited, require};

const SERVING: [&str; 3] = ["--webhook-listen=127.0.0.1:0", "--webhook-cert=tls.crt", "--webhook-key=tls.key"];

fn serve(edits: &str) -> World {
    let world = World::new();
    Identity::new().save(&world, "tls");
    world.configure(&[world.reconciler("probe", edits)]);
    world.spawn(&mut world.command(&[&["run", "-f", "reconciler.yaml"][..], &SERVING].concat()));
    world.await_log("running plugin", 1);
    world.register_webhooks(&["-f", "reconciler.yaml"]);
    world
}

fn probe(world: &World, edits: &str) -> Value {
    edited(
        &json!({"apiVersion": "cases.trimtab.dev/v1", "kind": "Probe", "metadata": {"name": "p"}}),
        &world.yaml(edits),
    )
}

#[test]
fn a_plugin_denies_warns_and_mutates_and_a_trap_or_timeout_denies() {
    let world = serve("{limits.timeout: 2s, references: [{apiVersion: v1, kind: Secret}]}");
    world.add("Secret/s", "stringData.key: open-sesame");
    for hook in ["validate", "mutate"] {
        for (step, words) in [
            ("{fail: too large}", "denied the request: too large"),
            ("{panic: oh no}", "oh no"),
            ("spin", "limits.timeout"),
            ("{leak: s}", "(hidden)"),
        ] {
            world.expect_denial(&probe(&world, &format!("spec.{hook}.steps: [{step}]")), words);
        }
    }
    let (applied, told) = world
        .kubectl_apply(&probe(&world, "{spec.validate.steps: [{warn: mind the gap}], spec.mutate.steps: []}"), &[]);
    assert!(applied && told.contains("Warning: mind the gap"), "{told}");
    world.expect("Probe/p", "{spec.mutated: [CREATE, admin, true], spec.mutate: null}");
}

#[test]
fn the_host_refuses_a_bad_ignore_path_on_a_parent_and_on_a_dependent() {
    let world =
        serve("dependents: [{apiVersion: v1, kind: ConfigMap, ignorable: ['*']}, {apiVersion: v1, kind: Secret}]");
    let annotated = |path: &str| {
        let objects = "[{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]";
        probe(
            &world,
            &format!("{{spec.objects: {objects}, metadata.annotations: {{trimtab.dev/ignore-field-drift: '{path}'}}}}"),
        )
    };
    world.expect_denial(&annotated("ConfigMap:dat.key"), "did you mean `data.key`");
    let (applied, told) = world.kubectl_apply(&annotated("Secret:data"), &[]);
    assert!(applied && told.contains("Warning: `Secret:data` has no effect"), "{told}");
    let dependent = world.expect("ConfigMap/a", "{}");
    let (status, answer) = world.api.call(
        "PUT",
        &world.url("ConfigMap/a"),
        &edited(&dependent, &json!({r#"metadata.annotations["trimtab.dev/ignore-fields"]"#: "data[0]"})),
    );
    require(status == 422 && answer.to_string().contains("not by position"), || answer.to_string()).unwrap();
}

#[test]
fn the_host_refuses_a_bad_reconciler() {
    let world = World::new();
    Identity::new().save(&world, "tls");
    world.start_in_cluster(&SERVING);
    world.register_webhooks(&[]);
    let reconciler = |edits| edited(&world.stored_probe(edits), &json!({"metadata.labels.test": world.namespace}));
    world.expect_denial(
        &reconciler("dependents: [{apiVersion: apps/v1, kind: Deployment, ignoreFields: [spec.replica]}]"),
        "did you mean `spec.replicas`",
    );
    world.expect_denial(
        &reconciler("external.endpoints: [{name: shell, commands: [{name: date, command: [date]}]}]"),
        "--preview=PodExec",
    );
    let (applied, told) = world.kubectl_apply(&reconciler("resource.kind: NotYet"), &[]);
    assert!(applied, "{told}");
}
