//! `secret-sync`, `service-per-pod` and `database`, from their examples.

use serde_json::json;
use trimtab_plan::Object;

use crate::examples::run_example;
use crate::harness::{Api, World, documents, edited, plugin, require};

#[test]
fn secret_sync_follows_its_source_and_its_namespaces_and_spares_a_tenant() {
    let world = World::on(Api::collecting());
    world.configure(&[edited(
        &documents("examples/secret-sync/reconciler.yaml")[0],
        &json!({"spec.plugin.file": plugin("secret-sync")}),
    )]);
    world.start();
    documents("examples/secret-sync/parent.yaml").iter().for_each(|object| drop(world.create(object)));
    let (sync, source, copy) = ("SecretSync/registry", "Secret/shared/registry", "Secret/storefront/registry");
    world.expect(copy, "data.token: ZXhhbXBsZQ==");

    world.add("Secret/$ns-other/registry", "data.token: b3du");
    ["Namespace/$ns", "Namespace/$ns-other"]
        .iter()
        .for_each(|name| world.set(name, "metadata.labels.registry-access: 'true'"));
    world.set(source, "data.token: bmV3");
    world.expect_reason(sync, "ObjectNotOwned", &["$ns-other"]);
    [copy, "Secret/registry"].iter().for_each(|copy| drop(world.expect(copy, "data.token: bmV3")));
    world.set("Namespace/$ns", "metadata.labels.registry-access: null");
    world.expect("Secret/registry", "null");

    world.set(sync, "spec.source.namespace: kube-system");
    world.expect_reason(sync, "PluginError", &["do not grant"]);
    assert!(!world.get(copy).is_null());
    world.set(sync, "spec.source.namespace: shared");
    world.delete(source);
    world.expect(sync, "'status.conditions[type=Ready].reason': SourceMissing");
    world.expect(copy, "null");

    world.add(source, "data.token: YmFjaw==");
    world.expect(copy, "data.token: YmFjaw==");
    world.set(sync, "spec.namespaceSelector.matchLabels.nobody: has-this");
    world.expect(copy, "null");
    assert_eq!(world.get("Secret/$ns-other/registry")["data"]["token"], "b3du");
}

#[test]
fn service_per_pod_follows_the_replicas_keeps_addresses_and_goes_with_the_annotation() {
    let world = run_example("service-per-pod");
    let first = world.expect("Service/broker-1", "{spec.type: NodePort, 'spec.ports[port=80].targetPort': 8080}");
    world.add(
        "Service/broker-2",
        "{spec.ports: [{name: tcp-80, port: 80}], metadata.annotations: {trimtab.dev/adopt: 'true'}}",
    );
    let address = world.get("Service/broker-2")["spec"]["clusterIP"].clone();
    world.set("StatefulSet/broker", "spec.replicas: 3");
    assert_eq!(world.expect("Service/broker-2", "spec.type: NodePort")["spec"]["clusterIP"], address);
    assert_eq!(world.get("Service/broker-1")["spec"], first["spec"]);

    world.set("StatefulSet/broker", "spec.replicas: 1");
    world.expect("Service/broker-1", "null");
    world.set("StatefulSet/broker", "metadata.annotations: null");
    world.expect("Service/broker-0", "null");
    world.expect("StatefulSet/broker", "{metadata.finalizers: null, status.conditions: null}");
}

fn finish_migration(world: &World, image: &str) -> String {
    let job = world.until(|| {
        let is_its = |job: &&serde_json::Value| job["spec"]["template"]["spec"]["containers"][0]["image"] == image;
        world.get("Job/")["items"]
            .items()
            .iter()
            .find(is_its)
            .map(|job| format!("Job/{}", job.metadata()["name"].text()))
            .ok_or("no Job".into())
    });
    world.expect_reason("Database/orders", "Waiting", &["Deployment/orders-app waits for Job/"]);
    assert!(!world.get("Deployment/orders-app").to_string().contains(image));
    let (time, holds) = ("2000-01-01T00:00:00Z", |kind| json!({"type": kind, "status": "True"}));
    let status = json!({"startTime": time, "completionTime": time, "conditions": [holds("SuccessCriteriaMet"), holds("Complete")]});
    world.api.must("PATCH", &format!("{}/status", world.url(&job)), &json!({"status": status}));
    expect_application(world, image);
    job
}

fn expect_application(world: &World, image: &str) {
    world.expect("Deployment/orders-app", &format!("'spec.template.spec.containers[name=app].image': '{image}'"));
    world.expect_reason("Database/orders", "Synced", &[]);
}

#[test]
fn database_migrates_once_before_each_rollout_and_keeps_its_password_and_volume() {
    let world = run_example("database");
    let secret = world.expect("Secret/orders", "{}");
    world.expect_reason("Database/orders", "Waiting", &["waits for StatefulSet/orders"]);
    world.expect("StatefulSet/orders", "{}");
    let ready = json!({"status": {"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "updatedReplicas": 1}});
    world.api.must("PATCH", &format!("{}/status", world.url("StatefulSet/orders")), &ready);
    let job = finish_migration(&world, "orders:1");
    let get =
        ["get", "databases,secrets,pvc,services,statefulsets,deployments,jobs", "-n", &world.namespace, "-o", "yaml"];
    world.write("live.yaml", world.api.plane.ask(&get).unwrap());
    let rendered = world.ask(&["render", "-f", "reconciler.yaml", "live.yaml"]);
    assert!(rendered.lines().skip(1).all(|line| line.contains(" leave ") && !line.contains("Waiting")), "{rendered}");
    world.delete(&job);
    world.set("Database/orders", "spec.application.replicas: 2");
    expect_application(&world, "orders:1");
    assert!(world.get(&job).is_null());

    world.set("Database/orders", "spec.application.image: 'orders:2'");
    finish_migration(&world, "orders:2");
    world.set("Database/orders", "spec.application.image: 'orders:1'");
    expect_application(&world, "orders:1");
    assert!(world.get(&job).is_null());

    world.delete("Database/orders");
    ["StatefulSet/orders", "Deployment/orders-app"].iter().for_each(|gone| drop(world.expect(gone, "null")));
    world.create(&documents("examples/database/parent.yaml")[0]);
    expect_application(&world, "orders:1");
    assert_eq!(world.get("Secret/orders")["data"], secret["data"]);

    world.delete("Secret/orders");
    world.expect_reason("Database/orders", "PluginError", &["has no password"]);
    assert!(world.get("Secret/orders").is_null());
    world.add(
        "Secret/orders",
        &json!({"data": secret["data"], "metadata.annotations": {"trimtab.dev/adopt": "true"}}).to_string(),
    );
    world.until(|| {
        require(world.get("Secret/orders").label("trimtab.dev/reconciler").is_some(), || "not adopted".into())
    });
    assert_eq!(world.get("Secret/orders")["data"], secret["data"]);
}
