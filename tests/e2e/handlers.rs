//! `exec`, `http` and WASI commands in a Reconciler, and what each does when it goes wrong.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::harness::{Identity, Server, World, edited, plugin, reply, require};

const ONE: &str = r#".dependents["configmap.v1"] = [map_named("a")]"#;

fn reconciler(world: &World, plugin: Value) -> Value {
    let edits = json!({"resource.kind": "Greeting", "plugin": plugin, "limits": {"output": "1Mi"}});
    world.reconciler("bundle", &edits.to_string())
}

fn run(world: &World, plugin: Value) {
    world.configure(&[reconciler(world, plugin)]);
    world.spawn(world.command_with_tools(&["run", "-f", "reconciler.yaml"]).env("HOST_ONLY", "credential"));
}

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn bug_11_a_process_that_goes_wrong_changes_nothing_and_the_parent_says_why() {
    let world = World::new();
    run(&world, json!({"exec": edited(&world.obedient("jq"), &json!({"timeout": "3s"}))}));
    world.program("p", "jq", ONE);
    world.expect_reason("Greeting/p", "Synced", &[]);
    world.relay.take_writes();
    let deletion = r#"echo '{"dependents": {"configmap.v1": []}}'"#;
    for (code, reason, words) in [
        (format!("{deletion}; echo 'out of cheese' >&2; exit 3"), "PluginError", "exited with 3: out of cheese"),
        (format!("{deletion}; kill -9 $$"), "PluginTrapped", "SIGKILL"),
        (format!("{deletion}; yes ''"), "LimitExceeded", "larger than limits.output (1Mi)"),
        (format!("{deletion}; sleep 600 & echo $! >> children"), "LimitExceeded", "(3s)"),
        (format!("{deletion}; echo more"), "OutputRefused", "not valid JSON"),
        (r#"echo '{"object": null}'"#.into(), "OutputRefused", "object: null"),
        (
            r#"printf %s "$input" | jq '.object.spec.x = 1'"#.into(),
            "OutputRefused",
            "spec.x, which is not in resource.writable",
        ),
        (r#"head -c 3000000 /dev/zero | tr '\0' x >&2; test -z "$HOST_ONLY""#.into(), "Synced", ""),
    ] {
        world.program("p", "sh", &code);
        world.expect_reason("Greeting/p", reason, &[words]);
    }
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);
    let children = std::fs::read_to_string(world.path("children")).unwrap();
    world.until(|| require(!children.lines().any(is_alive), || "a grandchild lives on".into()));
    assert!(world.times_logged("plugin: out of cheese") > 0);
}

#[test]
fn bug_11_debug_logs_no_secret() {
    let world = World::new();
    world.add("Secret/s", "stringData: {short: abc, long: open-sesame}");
    world.run_whitebox(
        "{reconciler.exec.debug: true, references: [{version: v1, kind: Secret, nameFieldPath: .spec.secret}]}",
    );
    world.add(
        "Greeting/p",
        r#"spec: {secret: s, jq: '.object.status.copy = (.references["secret.v1"][0].data.long | @base64d)'}"#,
    );
    world.expect("Greeting/p", "status.copy: open-sesame");
    world.await_log("plugin: output: {", 1);
    let log = world.log();
    assert!(
        log.contains(r#""short":"(hidden)""#)
            && !["YWJj", "open-sesame", "b3Blbi1zZXNhbWU"].iter().any(|value| log.contains(value)),
        "{log}"
    );
}

#[test]
fn a_service_needs_status_200_and_is_reached_with_a_client_certificate() {
    let world = World::new();
    let (server, client) = (Identity::new().save(&world, "server"), Identity::new().save(&world, "client"));
    let service = Server::start(Some(server.acceptor(Some(&client))), |request| async move {
        assert_eq!(request.headers()["content-type"], "application/json");
        let input: Value = serde_json::from_slice(request.body()).unwrap();
        let one = json!({"dependents": {"configmap.v1": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}]}});
        match input["object"]["spec"]["act"].as_str().unwrap() {
            "work" => reply(200, one.to_string()),
            "hang" => std::future::pending().await,
            "flood" => reply(200, " ".repeat(2 << 20)),
            status => reply(status.parse().unwrap(), r#"{"dependents": {"configmap.v1": []}}"#),
        }
    });
    let tls = json!({"caCertFile": "server.crt", "certFile": "client.crt", "keyFile": "client.key"});
    run(&world, json!({"http": {"url": format!("https://127.0.0.1:{}/", service.port), "tls": tls, "timeout": "3s"}}));
    world.add("Greeting/p", "spec.act: work");
    world.expect_reason("Greeting/p", "Synced", &[]);
    for (act, reason, words) in [
        ("500", "PluginError", "answered 500"),
        ("201", "PluginError", "answered 201"),
        ("flood", "LimitExceeded", "limits.output"),
        ("hang", "LimitExceeded", "(3s)"),
    ] {
        world.set("Greeting/p", &format!("spec.act: '{act}'"));
        world.expect_reason("Greeting/p", reason, &[words]);
    }
    drop(service);
    world.expect_reason("Greeting/p", "PluginError", &["cannot reach the handler"]);
    world.expect("ConfigMap/a", "{}");
}

#[test]
fn a_wasi_component_gets_only_its_arguments_and_keeps_to_the_limits() {
    let world = World::new();
    let source = json!({"file": plugin("command"), "args": ["one"], "env": {"A": "b"}, "finalize": true});
    world.configure(&[edited(&reconciler(&world, source), &json!({"spec.limits.timeout": "3s"}))]);
    world.start();
    world.add("Greeting/p", "spec: {}");
    world.expect("Greeting/p", "status.seen: {arguments: [plugin, one], environment: [[A, b]], folders: 0}");
    for (act, reason, words) in [
        ("spin", "LimitExceeded", "limits.timeout"),
        ("flood", "LimitExceeded", "limits.output"),
        ("allocate", "LimitExceeded", "limits.memory"),
        ("fail", "PluginError", "exited with 1: told to fail"),
    ] {
        world.set("Greeting/p", &format!("spec.act: {act}"));
        world.expect_reason("Greeting/p", reason, &[words]);
    }
    world.delete("Greeting/p");
    world.expect_reason("Greeting/p", "PluginError", &["told to fail"]);
    world.set("Greeting/p", "spec.act: work");
    world.expect("Greeting/p", "null");
}

#[test]
fn previews_and_trials_call_no_handler_unasked_and_the_cluster_starts_no_process() {
    let world = World::new();
    let calls = Arc::new(Mutex::new(0));
    let counted = calls.clone();
    let service = Server::start(None, move |_| {
        *counted.lock() += 1;
        async { reply(200, "{}") }
    });
    let http = reconciler(&world, json!({"http": {"url": format!("http://127.0.0.1:{}", service.port)}}));
    world.configure(std::slice::from_ref(&http));
    world.add("Greeting/p", "spec: {}");
    for command in [&["diff"][..], &["explain", "greeting/p"]] {
        let (arguments, before) = ([command, &["-f", "reconciler.yaml"]].concat(), *calls.lock());
        assert!(world.trimtab(&arguments).stderr.contains("--call-handlers") && *calls.lock() == before);
        world.ask(&[&arguments[..], &["--call-handlers"]].concat());
        assert_eq!(*calls.lock(), before + 1);
    }

    let exec = json!({"exec": {"command": "touch", "args": [world.path("started")]}});
    let (applied, told) = world.kubectl_apply(&reconciler(&world, exec.clone()), &[]);
    assert!(!applied && told.contains("exec works only in a file"), "{told}");
    // A status is not held to that rule.
    world.store(&edited(&http, &json!({"spec.plugin": {"file": "missing.wasm"}})));
    let status = json!({"plugin": {"digest": "sha256:0", "finalizes": false, "source": exec}, "acceptedSpec": reconciler(&world, exec.clone())["spec"]});
    world.api.must("PATCH", &format!("{}/status", world.url("Reconciler/$ns")), &json!({"status": status}));
    world.start_in_cluster(&[]);
    world.expect_state("$ns", "InvalidSpec", &["exec works only in a file"]);
    world.set("Reconciler/$ns", &json!({"spec": http["spec"]}).to_string());
    world.expect_reason("Greeting/p", "Synced", &[]);
    assert!(!world.path("started").exists());
}

#[test]
fn a_handler_makes_nothing_in_another_namespace_once_the_finalizer_is_off() {
    let world = World::new();
    let edits = json!({
        "resource.kind": "Greeting", "plugin": {"exec": world.obedient("jq")}, "dependents[kind=ConfigMap].namespaces": ["*"],
    });
    world.configure(&[world.reconciler("bundle", &edits.to_string())]);
    world.spawn(&mut world.command_with_tools(&["run", "-f", "reconciler.yaml"]));
    world.program("p", "jq", r#".dependents["configmap.v1"] = [map_named("a") | .metadata.namespace = "$ns-other"]"#);
    world.expect("ConfigMap/$ns-other/a", "{}");
    world.set("Greeting/p", "metadata.finalizers: [finalizer.trimtab.dev/$ns, example.com/slow]");
    world.delete("Greeting/p");
    world.expect("Greeting/p", "metadata.finalizers: [example.com/slow]");
    world.set("Greeting/p", "metadata.labels.call: again");
    world.expect_reason("Greeting/p", "Waiting", &["is not created"]);
    assert_eq!(world.get("ConfigMap/$ns-other/a"), Value::Null);
}

#[test]
fn an_instruction_to_retain_counts_in_a_refused_answer_and_with_a_misspelt_key() {
    let world = World::new();
    run(&world, json!({"exec": world.obedient("jq")}));
    for (name, key, more) in [("a", "deletion-policy", "| .requeueAfter = 1.5"), ("b", "deletionPolicy", "")] {
        let (object, with) =
            (format!("ConfigMap/{name}"), format!(r#".dependents["configmap.v1"] = [map_named("{name}")"#));
        world.program(name, "jq", &format!("{with}]"));
        world.expect(&object, "'metadata.ownerReferences[kind=Greeting].controller': true");
        let retained = format!(r#"{with} | .metadata.annotations["output.trimtab.dev/{key}"] = "Retain"] {more}"#);
        world.program(name, "jq", &retained);
        world.expect_reason(&format!("Greeting/{name}"), "OutputRefused", &[]);
        world.expect(&object, "metadata.ownerReferences: null");
    }
}

#[test]
fn a_declared_kind_that_is_not_installed_stops_no_handler() {
    let world = World::new();
    let settings = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}"#;
    let script = format!(r#"cat >/dev/null; echo '{{"dependents": {{"configmap.v1": [{settings}]}}}}'"#);
    let with = |kind: &str| {
        let edits = format!("{{dependents: [{{apiVersion: v1, kind: ConfigMap}}, {kind}], references: [{kind}]}}");
        let plugin = json!({"spec.plugin": {"exec": {"command": "sh", "args": ["-c", script]}}});
        world.configure(&[crate::harness::edited(&world.reconciler("probe", &edits), &plugin)]);
        world.start();
    };
    // In its other version this kind may have objects.
    with("{apiVersion: examples.trimtab.dev/v9, kind: Bundle}");
    world.add("Probe/p", "spec: {}");
    world.expect_reason("Probe/p", "Waiting", &["bundle.v9"]);
    world.kill();
    with("{apiVersion: absent.example.com/v1, kind: Nothing}");
    world.expect("ConfigMap/settings", "metadata.name: settings");
}
