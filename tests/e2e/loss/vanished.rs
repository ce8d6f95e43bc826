//! The API server removes an object whose first finalizer is added while its deletion is under way.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{config_map, configure};
use crate::harness::{Identity, Monitors, Server, World, eventually, reply, require};

fn start(world: &World) {
    world.spawn(&mut world.command(&["run", "-f", "reconciler.yaml", "--preview=ALL"]));
}

/// Deletes the parent, and runs `meanwhile` after the server has seen that it has no finalizer.
fn while_deleting(world: &World, parent: &str, meanwhile: impl FnOnce()) {
    let (identity, reviews, gate) = (Identity::new(), Arc::new(AtomicUsize::new(0)), CancellationToken::new());
    let (counted, opened) = (reviews.clone(), gate.clone());
    let server = Server::start(Some(identity.acceptor(None)), move |request| {
        let (counted, opened) = (counted.clone(), opened.clone());
        async move {
            let mut review: Value = serde_json::from_slice(request.body()).unwrap();
            let request = review["request"].take();
            let is_real = request["dryRun"] != true;
            if is_real {
                counted.fetch_add(1, Ordering::Relaxed);
                opened.cancelled().await;
            }
            review["response"] = json!({"uid": request["uid"], "allowed": is_real});
            reply(200, review.to_string())
        }
    });
    let webhook = json!({
        "name": "slow.trimtab.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "timeoutSeconds": 30, "failurePolicy": "Ignore",
        "clientConfig": {"url": format!("https://127.0.0.1:{}", server.port), "caBundle": STANDARD.encode(identity.pem())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.namespace}},
        "rules": [{"apiGroups": ["examples.trimtab.dev"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["*"]}],
    });
    world.add("ValidatingWebhookConfiguration/$ns", &json!({"webhooks": [webhook]}).to_string());
    let (api, url) = (world.api, world.url(parent));
    let try_out = || api.call("DELETE", &format!("{url}?dryRun=All"), &Value::Null).0;
    eventually(|| require(try_out() == 400, || "the webhook is not in use".into()));

    let deletion = std::thread::spawn(move || api.must("DELETE", &url, &Value::Null));
    eventually(|| require(reviews.load(Ordering::Relaxed) > 0, || "the deletion is not reviewed".into()));
    meanwhile();
    gate.cancel();
    assert_eq!(deletion.join().unwrap()["kind"], "Status", "the server has honoured the finalizer");
    world.delete("ValidatingWebhookConfiguration/$ns");
}

/// A running host, and a parent that it has given no finalizer yet.
fn paused(parent: &str, spec: &str) -> (World, Monitors) {
    let (world, monitors) = (World::new(), Monitors::start());
    configure(&world, &monitors);
    start(&world);
    world.add(parent, &format!("{{{spec}, metadata.annotations: {{trimtab.dev/paused: 'true'}}}}"));
    world.expect_reason(parent, "Paused", &[]);
    (world, monitors)
}

fn resume(world: &World, parent: &str) {
    world.set(parent, "metadata.annotations: null");
    world.expect_reason(parent, "Synced", &[]);
}

#[test]
fn its_resource_is_deleted_also_if_the_service_fails_at_first() {
    let (world, monitors) = paused("Monitor/it", "spec.name: $ns");
    while_deleting(&world, "Monitor/it", || {
        resume(&world, "Monitor/it");
        monitors.state.lock().overrides.insert(("DELETE", world.namespace.clone()), 503);
    });
    world.await_log("503", 1);
    assert!(!monitors.get(&world.namespace).is_null());
    monitors.state.lock().overrides.clear();
    world.until(|| require(monitors.get(&world.namespace).is_null(), || "the resource has leaked".into()));
}

#[test]
fn its_dependents_in_other_namespaces_are_deleted() {
    let (world, _) = paused("Bundle/it", &format!("spec.objects: [{}]", config_map("far, namespace: $ns-other", "")));
    while_deleting(&world, "Bundle/it", || {
        resume(&world, "Bundle/it");
        world.expect("ConfigMap/$ns-other/far", "{}");
    });
    world.expect("ConfigMap/$ns-other/far", "null");
}

#[test]
fn a_finalizer_that_a_user_removes_leaves_the_resource_also_if_the_watch_misses_that() {
    let (world, monitors) = paused("Monitor/unseen", "spec.name: $ns-unseen");
    resume(&world, "Monitor/unseen");
    world.add("Monitor/seen", "spec.name: $ns-seen");
    world.expect_reason("Monitor/seen", "Synced", &[]);
    world.set("Monitor/seen", "metadata.annotations: {trimtab.dev/paused: 'true'}");
    world.expect_reason("Monitor/seen", "Paused", &[]);
    let free_and_delete = |parent| {
        world.set(parent, "metadata.finalizers: null");
        world.delete(parent);
    };
    free_and_delete("Monitor/seen");
    world.set("Monitor/unseen", "spec.url: /later");
    world.expect_reason("Monitor/unseen", "Synced", &[]);

    world.relay.cut_watch_of("monitors");
    world.await_log("trying again until it works", 1);
    free_and_delete("Monitor/unseen");
    world.relay.resume_watches();
    world.expect_event(&["Warning Kept", "vanished unseen", "$ns-unseen"]);
    assert_eq!((monitors.state.lock().stored.len(), world.times_logged("may stay")), (2, 1));
}
