//! No Secret value is shown or kept where it should not be.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::scene::config_map;
use crate::harness::{Finish, Server, World, edited, probe_version, reply};

fn configure_handler(world: &World, command: &str, arguments: &[&str]) {
    let edits = json!({
        "plugin": {"exec": {"command": command, "args": arguments}},
        "references": [{"apiVersion": "v1", "kind": "Secret", "nameFieldPath": ".metadata.name"}],
    });
    world.configure(&[world.reconciler("bundle", &edits.to_string())]);
    world.spawn(&mut world.command_with_tools(&["run", "-f", "reconciler.yaml"]));
    world.add("Bundle/p", "spec: {}");
}

#[test]
fn no_line_of_a_secret_on_stderr_reaches_a_log_a_condition_or_an_event() {
    let world = World::new();
    world.add("Secret/p", r#"stringData: {key: "first-line-of-it\r\nsecond-line-of-it\nq1x7z"}"#);
    let script = r#"echo "cannot parse: $(jq -r '.references["secret.v1"][0].data.key | @base64d')" >&2; exit 1"#;
    configure_handler(&world, "sh", &["-c", script]);
    world.expect_event(&["cannot parse: (hidden)"]);
    let shown = format!("{} {} {:?}", world.log(), world.get("Bundle/p"), world.events());
    assert!(!shown.contains("line-of-it") && !shown.contains("q1x7z"), "{shown}");
}

#[test]
fn a_diff_shows_no_short_rotated_or_removed_value_of_a_secret() {
    let world = World::new();
    world.add("Secret/p", "stringData: {password: earlier-password, pin: q1x7z, removed: removed-value}");
    let program = r#"{dependents: {"configmap.v1": [{apiVersion: "v1", kind: "ConfigMap", metadata: {name: "client"},
        data: (.references["secret.v1"][0].data | map_values("is " + @base64d))}]}}"#;
    configure_handler(&world, "jq", &[program]);
    world.expect_reason("Bundle/p", "Synced", &[]);
    world.kill();
    world.set("Secret/p", "{data: null, stringData: {password: later-password, pin: w9k2j}}");
    for command in [&["diff"][..], &["diff", "-o", "json"], &["explain", "bundle/p"]] {
        let arguments = [command, &["-f", "reconciler.yaml", "--call-handlers"]].concat();
        let shown = String::from_utf8(world.command_with_tools(&arguments).finish().stdout).unwrap();
        let values = ["earlier-password", "later-password", "q1x7z", "w9k2j", "removed-value"];
        assert!(shown.contains("data.removed") && !values.iter().any(|value| shown.contains(value)), "{shown}");
    }
}

#[test]
fn a_diff_shows_no_old_secret_once_the_reference_is_dropped() {
    let world = World::new();
    let configure = |data: &str, references: &str| {
        let program = format!(
            r#"{{dependents: {{"configmap.v1": [{{apiVersion: "v1", kind: "ConfigMap", metadata: {{name: "client"}}, data: {data}}}]}}}}"#
        );
        let edits = json!({
            "plugin": {"exec": {"command": "jq", "args": [program]}}, "references": world.yaml(references),
            "dependents[kind=ConfigMap].ignoreFieldDrift": ["data.seed"],
        });
        world.configure(&[world.reconciler("bundle", &edits.to_string())]);
    };
    let run_until = |values: &str| {
        world.spawn(&mut world.command_with_tools(&["run", "-f", "reconciler.yaml"]));
        world.expect("ConfigMap/client", values);
        world.kill();
    };
    let shown = || {
        String::from_iter([&["diff"][..], &["explain", "bundle/p"]].map(|command| {
            let arguments = [command, &["-f", "reconciler.yaml", "--call-handlers"]].concat();
            String::from_utf8(world.command_with_tools(&arguments).finish().stdout).unwrap()
        }))
    };
    let hides = |value: &str| {
        let shown = shown();
        assert!(shown.contains("data.url") && !shown.contains(value), "{shown}");
    };
    world.add("Secret/p", "stringData: {url: made-up-password, seed: made-up-seed}");
    world.add("Bundle/p", "spec: {}");
    let from_secret = r#"(.references["secret.v1"][0].data | map_values(@base64d))"#;
    configure(from_secret, "[{apiVersion: v1, kind: Secret, nameFieldPath: .metadata.name}]");
    run_until("data.url: made-up-password");
    configure(r#"{url: "first", seed: "plain"}"#, "[]");
    hides("made-up");

    // An ignored field keeps the value through a write.
    run_until("data: {url: first, seed: made-up-seed}");
    hides("made-up");

    world.delete("ConfigMap/client");
    run_until("data: {url: first, seed: plain}");
    configure(r#"{url: "second", seed: "plain"}"#, "[]");
    assert!(shown().contains("first"));

    // An earlier release did not note what its call had read.
    let mut live = world.get("ConfigMap/client");
    let state = &mut live["metadata"]["annotations"]["state.trimtab.dev/v1"];
    *state = state.as_str().unwrap().replace(r#","secrets":false"#, "").into();
    world.api.update(&world.url("ConfigMap/client"), "someone", |_| live.clone());
    hides("first");
}

#[test]
fn a_password_in_a_url_never_enters_the_status_and_still_works() {
    let world = World::new();
    let server = Server::start(None, |request| {
        let is_known = request.headers().contains_key("authorization");
        std::future::ready(if is_known {
            reply(200, probe_version(request.uri().path().chars().last().unwrap()))
        } else {
            reply(401, "")
        })
    });
    let source = |user: &str, version: char| {
        let url = format!("http://{user}@127.0.0.1:{}/{version}?token=made-up-token", server.port);
        json!({"spec.plugin": {"url": url, "sha256": trimtab_contract::digest(&probe_version(version))}})
    };
    world.store(&edited(&world.reconciler("probe", "{}"), &source("me:made-up-first", 'a')));
    world.start_in_cluster(&[]);
    world.add("Probe/parent", "spec.steps: [version]");
    world.expect_version("Probe/parent", 'a');
    world.set_as("someone", "Reconciler/$ns", &source("me:made-up-second", 'b'));
    world.expect_version("Probe/parent", 'b');
    let status = world.expect_state("$ns", "Running", &[]);
    assert!(!status["previous"].is_null() && !status.to_string().contains("made-up"), "{status}");

    // What an earlier release left there goes, and a host with an empty cache still reaches the previous module.
    world.kill();
    let old = source("me:made-up-first", 'a')["spec.plugin"]["url"].clone();
    world.api.update(&format!("{}/status", world.url("Reconciler/$ns")), "trimtab", |live| {
        edited(live, &json!({"status.previous.source.url": old}))
    });
    for _ in 0..2 {
        world.spawn(world.command(&["run"]).env("TRIMTAB_CACHE_DIR", world.path("empty")));
        world.expect("Reconciler/$ns", &json!({"status.previous": status["previous"]}).to_string());
    }
    world.ask(&["rollback", "$ns"]);
    world.expect_version("Probe/parent", 'a');
}

#[test]
fn a_token_expires_unless_its_maker_says_never() {
    let world = World::new();
    world.write("key.pem", rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_pem());
    let lifetime = |flags: &[&str]| {
        let token = world.ask(&[&["token", "--name=ci", "-n=shop", "--signing-key=key.pem"], flags].concat());
        let claims: Value =
            serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap();
        claims["exp"].as_i64().map(|end| end - claims["iat"].as_i64().unwrap())
    };
    assert_eq!([lifetime(&[]), lifetime(&["--expires-in=never"])], [Some(30 * 86_400), None]);
}

#[test]
fn json_and_yaml_output_have_no_bare_control() {
    let world = World::new();
    world.configure(&[world.reconciler("bundle", "{}")]);
    let value = "a\u{9b}31m\u{202e}b\u{2066}\u{200f}";
    let object = edited(&world.yaml(&config_map("conf", "")), &json!({"data.a": value}));
    let parent = json!({"apiVersion": "examples.trimtab.dev/v1", "kind": "Bundle", "metadata": {"name": "p"}, "spec": {"objects": [object]}});
    world.write("parent.json", trimtab_plan::text::escape_json(&parent.to_string()));
    for format in ["json", "yaml"] {
        let shown = world.ask(&["render", "-f", "reconciler.yaml", "parent.json", "-n", "$ns", "-o", format]);
        assert!(shown.is_ascii(), "{shown:?}");
        assert_eq!(world.yaml(&shown)["data"]["a"], value);
    }
}
