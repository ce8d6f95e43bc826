//! Metrics, probes, logs and Events.

use std::fs::File;
use std::process::Command;

use serde_json::Value;
use trimtab_plan::Object;

use super::{await_probe, converge, start_with};
use crate::harness::{Fault, Finish, World, documents, repository};

#[test]
fn promtool_accepts_the_metrics_and_the_alert_rules_which_name_only_those() {
    let world = World::new();
    let idle = world.renamed(world.reconciler("probe", "{}"), "idle");
    world.configure(&[world.reconciler("bundle", "{}"), idle]);
    start_with(&world, &["--log-format=json"]);
    converge(&world, "a", "1");
    world.set("ConfigMap/a", "data.value: other");
    world.await_log("corrected", 1);
    let metrics = world.http("/metrics").split_once("\r\n\r\n").unwrap().1.to_owned();
    world.write("metrics", &metrics);

    let rules = repository("deploy/trimtab/files/alerts.yaml");
    for arguments in [vec!["check", "metrics"], vec!["check", "rules", rules.to_str().unwrap()]] {
        let mut promtool = Command::new(trimtab_testbed::promtool().unwrap());
        let output = promtool.args(arguments).stdin(File::open(world.path("metrics")).unwrap()).finish();
        assert!(output.status.success(), "{output:?}");
    }
    for rule in documents("deploy/trimtab/files/alerts.yaml")[0]["groups"][0]["rules"].items() {
        let mut words = rule["expr"].text().split(|c: char| !c.is_alphanumeric() && c != '_');
        let metric = words.rfind(|word| word.starts_with("trimtab_")).unwrap();
        assert!(metrics.contains(&format!("\n{metric}")), "{metric}");
    }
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
