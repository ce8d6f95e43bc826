//! What previews send, what a grant allows, and what a request that fails or hangs can do.

use serde_json::json;

use super::{Recorder, expect_answers};
use crate::harness::{Identity, World, probe_version, require};

const KEPT: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept}}";

fn configure(world: &World, service: &Recorder, more: &str, edits: &str) {
    let endpoints = format!("external.endpoints: [{{name: api, url: '{}', {more}}}]", service.url());
    world.configure(&[world.reconciler("probe", &format!("{{{endpoints}, {edits}}}"))]);
}

#[test]
fn previews_send_queries_and_list_actions_and_only_a_live_run_sends_those() {
    let (world, service) = (World::new(), Recorder::start());
    world.write("probe.wasm", probe_version('a'));
    configure(&world, &service, "", "plugin.file: probe.wasm");
    let steps = "[{send: {to: api, http: GET /look}}, {send: {to: api, http: 'POST /do?it', act: true}}, version]";
    let finalize = "{steps: [{require: {to: api, http: DELETE /undo, act: true}}]}";
    world.add("Probe/p", &format!("spec: {{steps: {steps}, finalize: {finalize}, objects: [{KEPT}]}}"));
    world.write("parent.yaml", world.get("Probe/p").to_string());

    let previews: [(&[&str], _, _); 3] = [
        (&["diff"], 1, "> act on endpoint api (of Probe $ns/p): POST /do?it"),
        (&["explain", "probe/p"], 0, "endpoint/api, next: act: POST /do?it"),
        (&["render", "parent.yaml"], 0, "> act on endpoint api (of Probe $ns/p): POST /do?it"),
    ];
    for (count, (arguments, code, words)) in (1..).zip(previews) {
        let shown = world.trimtab(&[arguments, &["-f", "reconciler.yaml"]].concat());
        let words = words.replace("$ns", &world.namespace);
        assert!(shown.code == code && shown.stdout.contains(&words), "{}{}", shown.stdout, shown.stderr);
        assert_eq!(service.heard(), vec!["GET /look"; count]);
    }

    world.start();
    world.expect("Probe/p", "status.seen: ['200 /look', '200 /do', a]");
    world.await_log("sent an action to api: POST /do", 1);

    // A trial calls the plugin for a paused parent too, so all that arrives now is the trial's.
    world.set("Probe/p", "metadata.annotations: {trimtab.dev/paused: 'true'}");
    world.expect_reason("Probe/p", "Paused", &[]);
    let before = ["GET", "POST"].map(|method| service.count(method));
    world.write("probe.wasm", probe_version('b'));
    world.await_log("swapped plugin", 1);
    assert!(service.count("GET") > before[0] && service.count("POST") == before[1], "{:?}", service.heard());

    world.set("Probe/p", "metadata.annotations: {}");
    world.expect("ConfigMap/kept", "data.version: b");
    world.kill();
    world.delete("Probe/p");
    assert!(world.trimtab(&["diff", "-f", "reconciler.yaml"]).stdout.contains("DELETE /undo"));
    assert_eq!(service.count("DELETE"), 0);
    world.start();
    world.expect("Probe/p", "null");
    assert!(service.count("DELETE /undo") > 0);
}

#[test]
fn a_request_outside_the_grant_never_leaves_the_host() {
    let (world, service, other) = (World::new(), Recorder::start(), Recorder::start());
    let url = format!("{}/v1", service.url());
    let endpoints = json!([{"name": "api", "url": url}, {"name": "search", "url": url, "queryMethods": ["POST"]}]);
    world.run("probe", &json!({"external.endpoints": endpoints}).to_string());
    world.add("Probe/p", "spec: {}");
    let there = format!("127.0.0.1:{}", other.server.port);
    expect_answers(
        &world,
        "Probe/p",
        &[
            ("{to: api, http: HEAD /a}", "200 "),
            ("{to: search, http: POST /b}", "200 /v1/b"),
            ("{to: api, http: POST /no}", "NotGranted"),
            ("{to: search, http: DELETE /no}", "NotGranted"),
            ("{to: api, http: GET /no, header: X-HTTP-Method-Override}", "NotGranted"),
            ("{to: api, http: GET /no, header: Host}", "NotGranted"),
            ("{to: api, http: PUT /../no, act: true}", "NotGranted"),
            (&format!("{{to: api, http: 'GET @{there}/no'}}"), "NotGranted"),
            (&format!("{{to: api, http: 'PUT http://{there}/no', act: true}}"), "NotGranted"),
            (&format!("{{to: api, at: '{there}', http: GET /no}}"), "NotGranted"),
            (&format!("{{to: '{}', http: GET /no}}", other.url()), "NotGranted"),
            ("{to: api, write: 'PUT /no HTTP/1.0'}", "NotGranted"),
            ("{to: api, run: 'no', act: true}", "NotGranted"),
        ],
    );
    assert!(other.heard().is_empty() && service.count("/no") == 0, "{:?}", service.heard());
}

#[test]
fn an_observer_sends_no_action() {
    let (world, service) = (World::new(), Recorder::start());
    configure(&world, &service, "", "observe: true");
    world.start();
    world.add("Probe/p", "spec.steps: [{require: {to: api, http: PUT /do, act: true}}]");
    world.await_log("a Reconciler that observes sends no action", 1);
    assert!(service.heard().is_empty());
}

#[test]
fn the_host_adds_the_credentials_that_a_parent_names() {
    let (world, server, client) = (World::new(), Identity::new(), Identity::named("client"));
    let (plain, tls) = (Recorder::start(), Recorder::at("127.0.0.1:0", Some(server.acceptor(Some(&client)))));
    let (auth, https) =
        (json!({"parentSecret": {"nameFieldPath": ".spec.secret"}}), tls.url().replace("http", "https"));
    let endpoints = json!([
        {"name": "plain", "url": plain.url(), "auth": auth},
        {"name": "tls", "url": https, "auth": auth},
        {"name": "pinned", "url": https, "auth": auth, "caBundle": Identity::new().pem()},
    ]);
    world.run("probe", &json!({"external.endpoints": endpoints}).to_string());
    world.add("Secret/token", "stringData.token: \"open-sesame\\n\"");
    world.add("Secret/basic", "stringData: {username: ali, password: baba}");
    world.add("Secret/$ns-other/far", "stringData.token: far-away");
    let account = "metadata.annotations: {kubernetes.io/service-account.name: a}, stringData.token: an-account";
    world.add("Secret/account", &format!("{{type: kubernetes.io/service-account-token, {account}}}"));
    let keys = json!({"ca.crt": server.pem(), "tls.crt": client.pem(), "tls.key": client.key()});
    world.add("Secret/mutual", &json!({"stringData": keys}).to_string());

    for (name, secret, endpoint, answer) in [
        ("a", "token", "plain", "200 /a"),
        ("b", "basic", "plain", "200 /b"),
        ("c", "mutual", "tls", "200 /c"),
        ("d", "mutual", "pinned", "Unreachable"),
        ("e", "far", "plain", "NoCredentials"),
        ("f", "../../$ns-other/secrets/far", "plain", "NoCredentials"),
        ("g", "account", "plain", "NoCredentials"),
    ] {
        let steps = format!("[{{send: {{to: {endpoint}, http: GET /{name}}}}}]");
        world.add(&format!("Probe/{name}"), &format!("spec: {{secret: '{secret}', steps: {steps}}}"));
        world.expect(&format!("Probe/{name}"), &format!("status.seen: ['{answer}']"));
    }
    let mut heard = [plain.heard(), tls.heard()].concat();
    heard.sort();
    heard.dedup();
    assert_eq!(heard, ["GET /a Bearer open-sesame", "GET /b Basic YWxpOmJhYmE=", "GET /c"]);
}

#[test]
fn a_wrong_endpoint_is_refused_by_name() {
    let world = World::new();
    let token = "auth: {bearerToken: {namespace: a, name: b, key: c}}";
    for (endpoint, words) in [
        ("", "one of url, pods, services and commands"),
        ("url: 'http://a', pods: {port: 1}", "one of url, pods, services and commands"),
        (&format!("pods: {{port: 80}}, {token}"), "the host's credentials go only to a url"),
        ("pods: {port: 0}", "port must be"),
        ("services: {port: 443, protocol: HTTPS}", "need the pods' authority"),
        ("pods: {port: 1, protocol: TCP}, queryMethods: [POST]", "queryMethods needs HTTP"),
        ("commands: [{name: a, command: []}]", "names no program"),
    ] {
        world.configure(&[world.reconciler("probe", &format!("external.endpoints: [{{name: e, {endpoint}}}]"))]);
        let refused = world.trimtab(&["run", "-f", "reconciler.yaml"]).stderr;
        assert!(refused.contains("endpoints[0]") && refused.contains(words), "{endpoint}: {refused}");
    }
}

#[test]
fn a_sensitive_answer_is_hidden_as_a_secret_is() {
    let (world, service) = (World::new(), Recorder::start());
    configure(&world, &service, "", "dependents: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Secret}]");
    let leak = "{apiVersion: v1, kind: ConfigMap, metadata: {name: leak}, data: {url: 'me:hunter2-hunter2@db'}}";
    world.add("Probe/p", &format!("spec: {{steps: [{{send: {{to: api, http: GET /secret}}}}], objects: [{leak}]}}"));
    let shown = world.trimtab(&["diff", "-f", "reconciler.yaml"]).stdout;
    assert!(shown.contains("me:(hidden)@db") && !shown.contains("hunter2"), "{shown}");

    world.start();
    world.add("Probe/q", "spec.steps: [{quote: {to: api, http: GET /secret}}]");
    world.expect_reason("Probe/q", "PluginError", &[r#""password": "(hidden)""#]);
    world.expect_event(&["Quoted", "(hidden)"]);
    assert!(!world.log().contains("hunter2"));
}

#[test]
fn nothing_is_pruned_after_a_request_without_an_answer() {
    let (world, service) = (World::new(), Recorder::start());
    configure(&world, &service, "timeout: 50ms", "");
    world.start();
    world.add("Probe/p", &format!("spec.objects: [{KEPT}]"));
    world.expect("ConfigMap/kept", "{}");
    world.set("Probe/p", "spec: {steps: [{send: {to: api, http: GET /hang}}]}");
    world.expect_reason("Probe/p", "Waiting", &["nothing is deleted while a request fails", "no answer within 50ms"]);
    world.expect("ConfigMap/kept", "{}");
    let shown = world.trimtab(&["explain", "probe/p", "-f", "reconciler.yaml"]).stdout;
    assert!(shown.contains("nothing is deleted while a request fails") && !shown.contains("next: delete"), "{shown}");
    world.set("Probe/p", "spec: {steps: []}");
    world.expect("ConfigMap/kept", "null");
}

#[test]
fn an_action_follows_the_finalizer_and_rests_on_no_stale_parent() {
    let (world, service) = (World::new(), Recorder::start());
    configure(&world, &service, "timeout: 10m", "limits.timeout: 10m, references: [{apiVersion: v1, kind: ConfigMap}]");
    world.start();
    world.add("Probe/first", "spec.steps: [{send: {to: api, http: PUT /hang, act: true}}]");
    world.until(|| require(service.count("PUT /hang") == 1, || "no action".into()));
    assert_eq!(world.get("Probe/first")["metadata"]["finalizers"].as_array().map(Vec::len), Some(1));

    world.add("Probe/p", "spec.steps: [{await: go}, {send: {to: api, http: PUT /do, act: true}}]");
    world.expect_reason("Probe/p", "Waiting", &["no go yet"]);
    let stalled = world.relay.stall_watch_of("probes");
    world.set("Probe/p", "metadata.annotations: {trimtab.dev/paused: 'true'}");
    world.add("ConfigMap/go", "{}");
    world.await_log("has changed since it was read", 1);
    stalled.cancel();
    world.expect_reason("Probe/p", "Paused", &[]);
    assert_eq!(service.count("/do"), 0);
}

#[test]
fn parents_that_wait_on_the_network_starve_no_other() {
    let (world, service) = (World::new(), Recorder::start());
    configure(&world, &service, "timeout: 10m", "limits.timeout: 10m");
    world.start();
    // More than the default concurrency.
    for number in 0..40 {
        world.add(&format!("Probe/p{number}"), "spec.steps: [{send: {to: api, http: GET /hang}}]");
    }
    world.until(|| require(service.count("/hang") == 40, || format!("{} wait", service.count("/hang"))));
    world.add("Probe/other", "spec.steps: [{send: {to: api, http: GET /quick}}]");
    world.expect("Probe/other", "status.seen: ['200 /quick']");
}

#[test]
fn a_plugin_that_always_acts_goes_out_in_waves_and_what_it_drops_is_held() {
    let (world, service) = (World::new(), Recorder::start());
    world.write("probe.wasm", probe_version('a'));
    configure(&world, &service, "", "plugin.file: probe.wasm");
    world.start();
    let parents = ["p0", "p1", "p2"];
    for name in parents {
        let (act, object) = ("{send: {to: api, http: PUT /do, act: true}}", KEPT.replace("kept", name));
        world.add(
            &format!("Probe/{name}"),
            &format!("spec: {{steps: [{act}, version, {{dropIn: c}}], objects: [{object}]}}"),
        );
        world.expect(&format!("Probe/{name}"), "'status.conditions[type=Ready].status': 'True'");
    }
    world.write("probe.wasm", probe_version('b'));
    world.await_log("wave 2, and 2 of 3 parents", 1);
    world.await_log("swapped plugin", 1);
    parents.iter().for_each(|name| drop(world.expect(&format!("ConfigMap/{name}"), "data.version: b")));

    // No trial gets past the action to see this.
    world.write("probe.wasm", probe_version('c'));
    world.await_log("3 of 3 ConfigMap objects", 1);
    parents.iter().for_each(|name| drop(world.expect(&format!("ConfigMap/{name}"), "data.version: b")));
}
