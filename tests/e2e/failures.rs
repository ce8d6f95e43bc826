//! Each fault of the surroundings gives one clear message, and the host stops when told to.

use std::sync::Arc;

use trimtab_testbed::Signal;

use crate::harness::{World, plugin, require};

const CONF: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: '1'}}";

#[track_caller]
fn assert_refused(world: &World, words: &[&str]) {
    let output = world.trimtab(&["run", "-f", "reconciler.yaml"]);
    let lines = output.stderr.lines().filter(|line| !line.contains("on the cluster at"));
    assert_eq!((output.code, lines.count()), (1, 1), "{}", output.stderr);
    assert!(words.iter().all(|word| output.stderr.contains(word)), "wanted {words:?} in {}", output.stderr);
}

#[test]
fn a_bad_reconciler_names_the_file_and_the_place() {
    let world = World::new();
    assert_refused(&world, &["cannot read reconciler.yaml"]);
    world.write("reconciler.yaml", "apiVersion: trimtab.dev/v1\nkind: Reconciler\nspec:\n  dependants: []\n");
    assert_refused(&world, &["reconciler.yaml: line 4: unknown key `dependants`; did you mean `dependents`?"]);
    world.write("reconciler.yaml", vec![b'#'; (4 << 20) + 1]);
    assert_refused(&world, &["larger than 4Mi"]);
    let entry = |option: &str| format!("dependents: [{{apiVersion: apps/v1, kind: Deployment, {option}}}]");
    for (edits, words) in [
        ("limits.memory: lots".into(), "`lots` is not a size"),
        ("resyncPeriod: 10".into(), "`10` is not a period"),
        ("concurrency: 0".into(), "spec.concurrency must be from 1"),
        ("resource.apiVersion: ../v1".into(), "apiVersion"),
        ("resource.writable: [statos]".into(), "did you mean `status`?"),
        ("resource: {apiVersion: v1, kind: Node, namespaces: [a]}".into(), "cluster-scoped"),
        (format!("plugin.sha256: '{}'", "0".repeat(64)), "which is not spec.plugin.sha256"),
        (entry("onConflict: force"), "did you mean `Force`?"),
        (entry("onImmutable: Recreate, deletionPolicy: Retain"), "needs deletionPolicy: Delete"),
        (entry("additiveMembers: [spec.replicas]"), "only a list has members"),
        (
            entry("ignoreFields: [/spec/template/spec/containers/0/image]"),
            "`spec.template.spec.containers[name=NAME].image`?",
        ),
        (
            entry("ignoreFields: [metadata.annotations.example.com/key]"),
            r#"`metadata.annotations["example.com/key"]`?"#,
        ),
    ] {
        world.configure(&[world.reconciler("bundle", &edits)]);
        assert_refused(&world, &["reconciler.yaml", words]);
    }
    world.configure(&[world.reconciler("bundle", "{}"), world.reconciler("probe", "{}")]);
    assert_refused(&world, &["two Reconcilers are named"]);
    assert_eq!(world.trimtab(&["run", "--no-such-flag"]).code, 2);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let world = World::new();
    let text = format!(
        "# A comment\n---\n---\napiVersion: trimtab.dev/v1\nkind: Reconciler\nmetadata: {{name: saved}}\nspec:\n  \
         resource: {{apiVersion: examples.trimtab.dev/v1, kind: Bundle, namespaces: [{}]}}\n  plugin: {{file: {:?}}}\n  references:\n  \
         dependents:\n  - &core {{apiVersion: v1, kind: Secret}}\n  - <<: *core\n    kind: ConfigMap\n---\n",
        world.namespace,
        plugin("bundle")
    );
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    world.add("Bundle/parent", &format!("spec.objects: [{CONF}]"));
    for bytes in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        world.write("reconciler.yaml", bytes);
        let output = world.trimtab(&["explain", "bundle/parent", "-f", "reconciler.yaml"]);
        assert!(output.stdout.contains("ConfigMap/conf, next: create"), "{}", output.stderr);
    }
}

#[test]
fn a_module_that_is_no_plugin_is_refused() {
    let world = World::new();
    world.configure(&[world.reconciler("bundle", "plugin.file: plugin.wasm")]);
    assert_refused(&world, &["cannot load the plugin plugin.wasm", "No such file"]);
    let exporting = |name: &str| {
        wat::parse_str(format!(r#"(component (instance $empty) (export "{name}" (instance $empty)))"#)).unwrap()
    };
    for (module, words) in [
        (b"#!/bin/sh".to_vec(), "not WebAssembly"),
        (Vec::new(), "it is empty"),
        (wat::parse_str("(module)").unwrap(), "not a trimtab plugin"),
        (wat::parse_str(r#"(module (import "env" "abort" (func)))"#).unwrap(), "not built for trimtab"),
        (exporting("trimtab:plugin/teleporter@1.0.0"), "exports trimtab:plugin/teleporter@1.0.0"),
        (exporting("trimtab:plugin/reconciler@1.0.0"), "reconcile"),
    ] {
        world.write("plugin.wasm", module);
        assert_refused(&world, &["plugin.wasm", words]);
    }
}

#[test]
fn an_unreachable_server_is_named() {
    let world = World::new();
    world.configure(&[world.reconciler("bundle", "{}")]);
    // Bound and not listening, so that the port refuses connections and stays ours.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let server = format!("http://{}", socket.local_addr().unwrap());
    world.write(
        "kubeconfig",
        std::fs::read_to_string(world.path("kubeconfig")).unwrap().replace(&world.relay.url(), &server),
    );
    assert_refused(&world, &["cannot reach the API server at", &server]);
}

#[test]
fn missing_rights_are_named_once_and_recover_when_granted() {
    let world = World::new();
    let grant = |name: &str, rule: &str| {
        world.add(&format!("Role/{name}"), &format!("rules: [{rule}]"));
        world.add(
            &format!("RoleBinding/{name}"),
            &format!("{{roleRef: {{kind: Role, name: {name}}}, subjects: [{{kind: User, name: weak}}]}}"),
        );
    };
    grant("parents", "{apiGroups: [examples.trimtab.dev], resources: [bundles, bundles/status], verbs: ['*']}");
    world.act_as(Some("weak"));
    world.run("bundle", "{}");
    world.add("Bundle/parent", &format!("spec.objects: [{CONF}]"));
    world.await_log(r#"User "weak" cannot list resource "configmaps""#, 1);
    grant("read", "{apiGroups: [''], resources: [configmaps], verbs: [get, list, watch]}");
    world.expect_reason("Bundle/parent", "ApplyFailed", &[r#"cannot patch resource "configmaps""#]);
    grant("write", "{apiGroups: [''], resources: [configmaps], verbs: [create, patch]}");
    world.expect_reason("Bundle/parent", "Synced", &[]);
    assert_eq!(world.times_logged(r#"cannot list resource "configmaps""#), 1);
}

#[test]
fn after_works_without_the_right_to_hold_the_parent() {
    let world = World::new();
    let parents = "{apiGroups: [examples.trimtab.dev], resources: [bundles], verbs: [get, list, watch]}";
    let others = "{apiGroups: ['*'], resources: [bundles/status, configmaps, events], verbs: ['*']}";
    world.add("Role/weak", &format!("rules: [{parents}, {others}]"));
    world.add("RoleBinding/weak", "{roleRef: {kind: Role, name: weak}, subjects: [{kind: User, name: weak}]}");
    world.act_as(Some("weak"));
    world.run("bundle", "{}");
    let later = CONF.replace("conf}", "later, annotations: {output.trimtab.dev/after: ConfigMap/conf}}");
    world.add("Bundle/parent", &format!("spec.objects: [{CONF}, {later}]"));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.expect_event(&["Unordered", "patch bundles"]);
    world.expect("ConfigMap/later", "{}");
}

#[test]
fn an_expired_watch_notices_what_changed_and_vanished_in_the_gap() {
    let world = World::new();
    world.run("bundle", "{}");
    for name in ["edited", "deleted"] {
        world.add(
            &format!("Bundle/{name}"),
            &format!("spec.objects: [{}]", CONF.replace("conf}", &format!("{name}}}"))),
        );
        world.expect_reason(&format!("Bundle/{name}"), "Synced", &[]);
    }
    world.relay.cut_watches();
    world.await_log("cannot watch", 2);
    world.set("ConfigMap/edited", "data.a: changed");
    world.delete("ConfigMap/deleted");
    world.relay.take_requests();
    world.relay.resume_watches_expired();
    world.expect("ConfigMap/edited", "data.a: '1'");
    world.expect("ConfigMap/deleted", "data.a: '1'");
    assert!(
        world
            .relay
            .take_requests()
            .iter()
            .any(|request| request.contains("configmaps?labelSelector=trimtab.dev%2Freconciler&limit="))
    );
}

#[test]
fn sigterm_lets_the_reconcile_in_flight_finish() {
    let world = Arc::new(World::new());
    world.run("bundle", "{}");
    world.await_log("running plugin", 1);
    world.until(|| require(world.http("/readyz").contains("200 OK"), || "it is not ready".into()));
    let stopper = world.clone();
    world.relay.ahead_of_next_write(move || {
        stopper.signal(Signal::TERM);
        stopper.await_log("stopping", 1);
    });
    world.add("Bundle/parent", &format!("spec.objects: [{CONF}]"));
    assert_eq!(world.exit_code(), Some(0));
    world.check_reason("Bundle/parent", "Synced", &[]).unwrap();
}

#[test]
fn an_apply_with_version_one_creates_and_never_updates() {
    let world = World::new();
    let body = world.yaml(&CONF.replace("name: conf", "name: conf, resourceVersion: '1'"));
    let url = format!("{}?fieldManager=host&force=true", world.url("ConfigMap/conf"));
    assert_eq!([(); 2].map(|()| world.api.call("APPLY", &url, &body).0), [201, 409]);
}

#[test]
fn a_server_that_refuses_a_versioned_creation_is_asked_first() {
    let world = World::new();
    world.relay.refuse_versioned_creation();
    world.add("ConfigMap/taken", "data.a: theirs");
    world.run("bundle", "{}");
    world.add("Bundle/parent", &format!("spec.objects: [{CONF}, {}]", CONF.replace("conf}", "taken}")));
    world.expect_reason("Bundle/parent", "ObjectNotOwned", &["taken"]);
    world.expect("ConfigMap/conf", "data.a: '1'");
    world.expect("ConfigMap/taken", "data.a: theirs");
}
