//! The `rest-api` example, whose plugin sends whatever spec it is given.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::example;
use crate::harness::{Server, World, documents, edited, plugin, reply, require};

#[test]
fn a_careless_plugin_cannot_clobber_an_ignored_field() {
    check(&plugin("rest-api"));
}

/// For that plugin in any language.
pub fn check(module: &Path) {
    let world = World::new();
    let stored = Arc::<Mutex<Value>>::default();
    let monitor = stored.clone();
    let service = Server::start(None, move |request| {
        let (mut monitor, sent) = (monitor.lock(), serde_json::from_slice(request.body()).unwrap_or_default());
        assert_eq!(request.headers()["authorization"], "Bearer open-sesame");
        match (request.method().as_str(), request.uri().path()) {
            ("POST", "/v1/monitors") => *monitor = edited(&sent, &json!({"schedule.seconds": 60})),
            ("PUT" | "DELETE", "/v1/monitors/shop") => *monitor = sent,
            other => assert_eq!(other, ("GET", "/v1/monitors/shop")),
        }
        std::future::ready(reply(
            if monitor.is_null() && request.method() == "GET" { 404 } else { 200 },
            monitor.to_string(),
        ))
    });
    world.add("Secret/monitors", "stringData.token: open-sesame");
    let edits =
        &json!({"external.endpoints[name=api].auth.bearerToken.namespace": "$ns", "plugin.file": module}).to_string();
    world.configure(&[example(&world, "rest-api", &format!("http://127.0.0.1:{}/v1", service.port), edits)]);
    world.spawn(&mut world.command(&["run", "-f", "reconciler.yaml", "--preview=ALL"]));
    assert!(world.kubectl_apply(&documents("examples/rest-api/parent.yaml")[0], &[]).0);
    world.expect_reason("Monitor/shop", "Synced", &[]);
    world.expect("Monitor/shop", "spec.schedule: {seconds: 60, paused: false}");

    let outside = edited(
        &stored.lock(),
        &json!({"schedule": {"seconds": 5, "paused": true}, "expect": "healthy: true # as YAML"}),
    );
    *stored.lock() = outside.clone();
    world.set("Monitor/shop", "spec.url: 'https://new.example'");
    world.expect_reason("Monitor/shop", "Synced", &[]);
    assert_eq!(*stored.lock(), edited(&outside, &json!({"schedule.seconds": 60, "url": "https://new.example"})));
    world.expect("Monitor/shop", "spec.schedule.paused: false");
    world.ask(&["record", "monitor/shop", "-f", "reconciler.yaml", "--to", "case"]);
    assert!(world.ask(&["test", "case"]).ends_with("1 passed, 0 failed\n"));
    world.delete("Monitor/shop");
    world.until(|| require(stored.lock().is_null(), || "the monitor is left".into()));
}
