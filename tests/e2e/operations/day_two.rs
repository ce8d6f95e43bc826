//! The commands for a running operator, from a machine that has no module.

use serde_json::json;
use trimtab_plan::Object;

use crate::harness::{Finish, Private, World, documents, edited, plugin, require, yaml};

#[test]
fn a_tree_shows_pods_and_drift_with_the_module_that_the_host_has_kept() {
    let cluster = Private::with_pods();
    let host = World::on(cluster.0);
    std::fs::copy(plugin("webapp"), host.path("webapp.wasm")).unwrap();
    let reconciler =
        edited(&documents("examples/webapp/reconciler.yaml")[0], &json!({"spec.plugin.file": "webapp.wasm"}));
    host.store(&reconciler);
    host.start_in_cluster(&["--plugin-dir=.", "--host-namespace=$ns-other", "--lease-duration=6s"]);
    // Only its Deployment tells where the host is.
    let objects = host.manifests(&["--install", "--image=i", "-n", "$ns-other"]);
    host.create(&edited(
        objects.iter().find(|object| object["kind"] == "Deployment").unwrap(),
        &json!({"spec.replicas": 0}),
    ));
    host.add("WebApp/shop", "spec: {image: shop, replicas: 1}");
    host.add("WebApp/stuck", "spec: {image: broken, replicas: 1}");
    host.expect("WebApp/shop", "'status.conditions[type=Ready].status': 'True'");
    host.set("Deployment/shop", "spec.replicas: 2");
    host.expect("Deployment/shop", "status.readyReplicas: 2");
    host.until(|| require(!host.get("ControllerRevision/$ns-other/")["items"].items().is_empty(), String::new));

    let laptop = host.twin();
    let run = |arguments: &[&str]| {
        let output = laptop.command(arguments).env("TRIMTAB_CACHE_DIR", laptop.path("cache")).finish();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let tree = run(&["tree", "webapp/shop"]);
    for words in ["WebApp/shop True", "─Deployment/shop True spec.replicas", "─ReplicaSet/shop-", "─Service/shop True"]
    {
        assert!(tree.contains(words), "{tree}");
    }
    assert_eq!(tree.matches("─Pod/shop-").count(), 2, "{tree}");
    assert!(run(&["tree", "webapp/stuck"]).contains("Deployment/stuck False"));
    assert!(run(&["explain", "deployment/shop"]).contains("leave drifted"));
    assert!(run(&["diff"]).contains("2 parents: 0 to delete, 0 to update"));
    laptop.configure(&[edited(&reconciler, &json!({"spec.dependents[kind=Deployment].ignoreFieldDrift": []}))]);
    let diff = run(&["diff", "-f", "reconciler.yaml"]);
    assert!(diff.contains("+ spec.replicas: 1"), "{diff}");
    laptop.configure(&[edited(&reconciler, &json!({"spec.plugin.file": "typo.wasm"}))]);
    assert!(run(&["diff", "-f", "reconciler.yaml"]).contains("cannot load the plugin"));

    let status = || yaml(&laptop.ask(&["status", "-ojson"]))["items"][0].take();
    let counts = json!({"ready": 1, "waiting": 1, "drifted": 1, "failed": 0});
    host.until(|| require(status()["counts"] == counts && status()["reason"] == "Running", || status().to_string()));
    host.kill();
    host.until(|| require(status()["reason"] == "NoHost", || status().to_string()));
}

#[test]
fn a_parent_or_a_whole_reconciler_is_suspended_and_a_pass_can_be_asked_for() {
    let world = World::new();
    world.offer('a');
    world.store(&world.stored_probe("rollout.soak: 0s"));
    world.start_in_cluster(&[]);
    let wants = |name: &str| {
        format!(
            "{{spec.steps: [version], spec.objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{a: b}}}}]}}"
        )
    };
    for name in ["a", "b", "c"] {
        world.add(&format!("Probe/{name}"), &wants(name));
        world.expect_reason(&format!("Probe/{name}"), "Synced", &[]);
    }
    assert_eq!(world.ask(&["reconcile", "probe/a"]), "Probe/a: Synced\n");
    world.expect("Probe/a", "metadata.annotations: null");
    assert!(world.trimtab(&["suspend", "configmap/a"]).stderr.contains("name its parent, Probe/a"));
    world.ask(&["suspend", "probes/a"]);
    world.expect_reason("Probe/a", "Paused", &[]);
    world.ask(&["resume", "probe/a"]);
    world.expect_reason("Probe/a", "Synced", &[]);

    world.ask(&["suspend", "$ns"]);
    world.set("ConfigMap/a", "data.a: changed");
    world.offer('b');
    let rests = || {
        assert!(world.trimtab(&["reconcile", "probe/a"]).stderr.contains("Probe/a: Paused"));
        world.check("ConfigMap/a", &json!({"data": {"a": "changed", "version": "a"}})).unwrap();
    };
    world.expect("Reconciler/$ns", "status.candidate.phase: RollingOut");
    rests();
    world.start_in_cluster(&[]);
    rests();
    world.delete("Probe/c");
    world.expect("Probe/c", "null");
    assert_eq!(world.expect_state("$ns", "Paused", &[])["rollout"]["wave"], 0);
    world.ask(&["resume", "$ns"]);
    world.expect("ConfigMap/a", "data: {a: b, version: b}");
    world.expect_state("$ns", "Running", &[]);

    world.set("Probe/b", "spec.steps: [{fail: on purpose}]");
    assert!(world.trimtab(&["reconcile", "probe/b"]).stderr.contains("PluginError: on purpose"));
    world.set("Probe/b", &wants("Invalid"));
    world.expect_reason("Probe/b", "ApplyFailed", &[]);
    assert!(world.ask(&["tree", "probe/b", "--host-namespace=$ns"]).lines().nth(1).unwrap().contains("False"));
    world.kill();
    world.store(&world.renamed(world.stored_probe("{}"), "renamed"));
    assert_eq!(world.ask(&["status", "$ns-renamed"]).matches("SecondController").count(), 2);
    world.delete("Reconciler/$ns-renamed");
    assert!(world.trimtab(&["reconcile", "probe/a", "--timeout=1s"]).stderr.contains("still waiting for a host"));
    world.expect("Probe/a", "metadata.annotations: null");
}
