//! Metrics, probes, logs and Events.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_plan::Object;

use super::{await_probe, converge, start_with};
use crate::harness::{Fault, Prometheus, Server, World, documents, reply, require};

#[test]
fn a_real_prometheus_takes_the_metrics_and_the_alert_rules_and_answers_the_dashboard() {
    let world = World::new();
    let idle = world.renamed(world.reconciler("probe", "{}"), "idle");
    world.configure(&[world.reconciler("bundle", "{}"), idle]);
    start_with(&world, &["--log-format=json"]);
    converge(&world, "a", "1");
    world.set("ConfigMap/a", "data.value: other");
    world.await_log("corrected", 1);
    let metrics = world.http("/metrics").split_once("\r\n\r\n").unwrap().1.to_owned();

    let (prometheus, dashboard) = (Prometheus::start(&world), &documents("deploy/trimtab/files/dashboard.json")[0]);
    let queries = Vec::from_iter(dashboard["panels"].items().iter().flat_map(|panel| panel["targets"].items()));
    assert!(queries.len() > 10);
    for query in queries {
        let query = query["expr"].text().replace("$reconciler", ".*").replace("$__rate_interval", "5m");
        world.until(|| prometheus.value(&query).inspect_err(|_| world.reconcile_again("Bundle/a")));
    }
    for rule in documents("deploy/trimtab/files/alerts.yaml")[0]["groups"][0]["rules"].items() {
        let mut words = rule["expr"].text().split(|c: char| !c.is_alphanumeric() && c != '_');
        let metric = words.rfind(|word| word.starts_with("trimtab_")).unwrap();
        assert!(metrics.contains(&format!("\n{metric}")), "{metric}");
    }
    assert_eq!(world.metric("parents", r#"result="Synced",ready="true""#), 1.0);
    world.delete("Bundle/a");
    world.until(|| require(world.metric("parents", "") == 0.0, || "it still counts".into()));
    assert!(world.metric("process_resident_memory_bytes", "") > 1e6);

    let lines = Vec::from_iter(world.log().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let created = lines.iter().find(|line| line["message"] == "created ConfigMap/a").unwrap();
    assert_eq!(
        [&created["level"], &created["reconciler"], &created["parent"]],
        ["info", &world.namespace, &format!("{}/a", world.namespace)]
    );
}

#[test]
fn a_host_that_is_cut_off_is_not_ready_and_still_healthy() {
    let world = World::new();
    world.run("bundle", "{}");
    await_probe(&world, "/readyz", "200 OK");
    world.relay.cut_watches();
    await_probe(&world, "/readyz", "no watch reaches the API server");
    assert!(world.metric("watch_age_seconds", "Bundle") > 1.0 && world.http("/healthz").contains("200 OK"));
    world.relay.resume_watches();
    await_probe(&world, "/readyz", "200 OK");
}

#[test]
fn events_that_cannot_be_sent_hold_up_no_reconcile() {
    let world = World::new();
    world.relay.inject(Fault::Throttle, "/events", 10_000);
    world.run("bundle", "{}");
    world.add("Bundle/a", "spec.objects: [{apiVersion: v1, kind: Pod, metadata: {name: a}}]");
    world.expect_reason("Bundle/a", "OutputRefused", &[]);
    converge(&world, "a", "1");
    assert_eq!(world.events(), [""; 0]);
    world.relay.disarm();
    world.expect_event(&["OutputRefused"]);
}

#[test]
fn a_trace_has_the_call_its_reads_and_requests_and_the_writes() {
    let (world, received) = (World::new(), Arc::<Mutex<Vec<u8>>>::default());
    let bodies = received.clone();
    let collector = Server::start(None, move |request| {
        bodies.lock().extend(request.body().iter().filter(|_| request.uri().path() == "/v1/traces"));
        std::future::ready(reply(200, ""))
    });
    let address = format!("http://127.0.0.1:{}", collector.port);
    world.configure(&[world.reconciler("probe", &format!("external.endpoints: [{{name: api, url: '{address}'}}]"))]);
    let mut host = world.command(&["run", "-f", "reconciler.yaml"]);
    world.spawn(host.env("OTEL_EXPORTER_OTLP_ENDPOINT", address).env("OTEL_BSP_SCHEDULE_DELAY", "100"));
    let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: made}, data: {a: private-value}}";
    world.add("Probe/a", &format!("spec: {{objects: [{object}], steps: [{{dependents: [v1, ConfigMap]}}, {{send: {{to: api, http: GET /}}}}]}}"));
    world.expect_reason("Probe/a", "Synced", &[]);
    let text = || String::from_utf8_lossy(&received.lock()).into_owned();
    // In protobuf, a span's name is field 5, and its length comes first.
    let names =
        ["reconcile", "call", "read", "request", "write"].map(|name| format!("*{}{name}", name.len() as u8 as char));
    for words in names.iter().map(String::as_str).chain(["ConfigMap/made", "Synced"]) {
        world.until(|| require(text().contains(words), || format!("no {words:?} in {:?}", text())));
    }
    assert!(!text().contains("private-value"));
}
