//! A slip in a handler, a file or a manifest deletes nothing.

use std::io::Write;

use serde_json::json;
use trimtab_plan::Object;

use super::scene::config_map;
use crate::examples::run_example;
use crate::harness::{Private, World, documents, edited};

#[test]
fn null_from_a_handler_deletes_neither_dependents_nor_the_parent() {
    let world = World::new();
    world.run_whitebox("{}");
    world.program("p", "jq", r#".dependents["configmap.v1"] = [map_named("a")]"#);
    let before = world.expect("ConfigMap/a", "{}");
    for (slip, reason) in [
        ("{dependents: .dependants}", "Synced"),
        (r#"{dependents: {"configmap.v1": .typo}}"#, "Synced"),
        ("{object: .objcet}", "OutputRefused"),
    ] {
        world.program("p", "jq", slip);
        world.expect_reason("Greeting/p", reason, &[]);
        assert_eq!(world.get("ConfigMap/a").uid(), before.uid(), "{slip}");
    }
    world.expect_event(&["Warning Kept", "null for configmap.v1"]);
}

#[test]
fn a_file_is_not_read_while_it_is_half_written() {
    let world = World::new();
    let spec = &world.reconciler("bundle", "{}")["spec"];
    let head = format!(
        "apiVersion: trimtab.dev/v1\nkind: Reconciler\nmetadata: {{name: {}}}\nspec:\n  resource: {}\n  plugin: {}\n  dependents:\n  - apiVersion: v1\n    kind: ConfigMap\n",
        world.namespace, spec["resource"], spec["plugin"]
    );
    let tail = |period: usize| format!("    ignoreFieldDrift: [data.a]\n  resyncPeriod: {period}h\n");
    world.write("reconciler.yaml", head.clone() + &tail(1));
    world.start();
    world.add("Bundle/parent", &format!("spec.objects: [{}]", config_map("conf", "data: {a: initial}")));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.set("ConfigMap/conf", "data.a: tuned");

    for (round, restarts) in [(1, false), (2, true)] {
        let mut file = std::fs::File::create(world.path("reconciler.yaml")).unwrap();
        file.write_all(head.as_bytes()).unwrap();
        if restarts {
            world.start();
        }
        world.await_log("is open for writing", round);
        file.write_all(tail(round + 1).as_bytes()).unwrap();
        drop(file);
        world.await_log(if restarts { "running plugin" } else { "reloaded" }, round);
        world.reconcile_again("Bundle/parent");
        assert_eq!(world.get("ConfigMap/conf")["data"]["a"], "tuned");
    }

    // Written in two steps, and closed after each.
    world.write("reconciler.yaml", &head);
    world.await_log("has become shorter", 1);
    world.write("reconciler.yaml", head + &tail(9));
    world.await_log("reloaded", 2);
    world.reconcile_again("Bundle/parent");
    assert_eq!(world.get("ConfigMap/conf")["data"]["a"], "tuned");
}

#[test]
fn the_examples_crds_refuse_a_misspelt_key() {
    let cluster = Private::start(&[]);
    let world = World::on(cluster.0);
    let examples = ["bundle", "database", "iam-role", "rest-api", "secret-sync", "webapp", "whitebox"];
    examples
        .iter()
        .flat_map(|name| documents(&format!("examples/{name}/crd.yaml")))
        .for_each(|crd| world.api.install(&crd));
    let files = examples[..6]
        .iter()
        .map(|name| format!("{name}/parent"))
        .chain(["whitebox/site".into(), "whitebox/greeting".into()]);
    let objects = files.flat_map(|file| documents(&format!("examples/{file}.yaml")));
    for parent in objects.filter(|object| object["apiVersion"] == "examples.trimtab.dev/v1") {
        let parent = edited(&parent, &json!({"metadata.namespace": null}));
        assert!(world.kubectl_apply(&parent, &["--dry-run=server"]).0, "{parent}");
        for (key, value) in parent["spec"].members() {
            let misspelt = edited(
                &parent,
                &json!({format!("spec.{key}"): null, format!("spec.{}", &key[..key.len() - 1]): value}),
            );
            assert!(!world.kubectl_apply(&misspelt, &["--dry-run=server"]).0, "{misspelt}");
            // Without validation the server drops the key, which must not read as a wish to prune.
            if key == "objects" || key == "namespaceSelector" {
                assert!(!world.kubectl_apply(&misspelt, &["--dry-run=server", "--validate=false"]).0, "{misspelt}");
            }
        }
    }
    let everywhere = json!({"spec.namespaceSelector": null, "spec.namespaceSelector.matchLabel": {"team": "shop"}});
    let everywhere = edited(&documents("examples/secret-sync/parent.yaml").pop().unwrap(), &everywhere);
    assert!(!world.kubectl_apply(&everywhere, &["--dry-run=server", "--validate=false"]).0, "{everywhere}");
}

#[test]
fn database_starts_neither_on_anothers_claim_nor_on_an_empty_one_after_a_loss() {
    let world = run_example("database");
    let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    world.add("PersistentVolumeClaim/theirs", claim);
    world.add("Database/theirs", "spec: {image: 'postgres:17', storage: 1Gi}");
    world.expect_reason("Database/theirs", "PluginError", &["is not this Database's"]);
    assert!(world.get("StatefulSet/theirs").is_null());

    world.expect("StatefulSet/orders", "{}");
    world.delete("PersistentVolumeClaim/orders");
    world.set("PersistentVolumeClaim/orders", "metadata.finalizers: null");
    world.expect_reason("Database/orders", "PluginError", &["PersistentVolumeClaim/orders is gone"]);
    world.delete("Database/orders");
    world.expect("StatefulSet/orders", "null");
    world.create(&documents("examples/database/parent.yaml")[0]);
    world.expect_reason("Database/orders", "PluginError", &["PersistentVolumeClaim/orders is gone"]);
    assert!(world.get("PersistentVolumeClaim/orders").is_null());
    world.delete("Secret/orders");
    world.expect("StatefulSet/orders", "{}");
}
