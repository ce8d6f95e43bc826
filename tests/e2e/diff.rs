//! `trimtab diff`

use serde_json::json;

use crate::harness::{Finish, World, documents, edited, probe_version};

fn diff(world: &World, flags: &[&str]) -> (i32, String) {
    let output = world.trimtab(&[&["diff", "-f", "reconciler.yaml"], flags].concat());
    (output.code, output.stdout.replace(&world.namespace, "$ns") + &output.stderr)
}

#[test]
fn a_diff_puts_deletions_first_hides_secrets_writes_nothing_and_exits_like_kubectls() {
    let world = World::new();
    world.write("plugin.wasm", probe_version('a'));
    world.run("probe", "{plugin.file: plugin.wasm, 'dependents[kind=Secret].apiVersion': v1}");
    let object = |kind: &str, name: &str, data: &str| {
        format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}}}, {data}}}")
    };
    let script = |other: &str, value: &str| {
        let objects =
            [object("ConfigMap", "kept", &format!("data: {{a: {value}}}")), object("ConfigMap", other, "data: {a: x}")];
        format!(
            "spec.objects: [{}, {}]",
            objects.join(", "),
            object("Secret", "secret", &format!("stringData: {{a: {}}}", value.to_uppercase()))
        )
    };
    world.add("Probe/parent", &script("old", "one"));
    world.expect_reason("Probe/parent", "Synced", &[]);
    world.kill();
    assert_eq!(
        diff(&world, &[]),
        (0, "1 parents: 0 to delete, 0 to update, 0 to create, 0 blocked, 0 failed\n".into())
    );

    world.relay.take_writes();
    world.set("Probe/parent", &script("new", "two"));
    let wanted = r#"- delete ConfigMap $ns/old (of Probe $ns/parent)
~ update ConfigMap $ns/kept (of Probe $ns/parent)
    - data.a: "one"
    + data.a: "two"
~ update Secret $ns/secret (of Probe $ns/parent)
    - data.a: "(hidden)"
    + data.a: "(hidden)"
+ create ConfigMap $ns/new (of Probe $ns/parent)
    + data.a: "x"
1 parents: 1 to delete, 2 to update, 1 to create, 0 blocked, 0 failed
"#;
    assert_eq!(diff(&world, &[]), (1, wanted.into()));
    assert!(diff(&world, &["--color=always"]).1.starts_with("\x1b[31m- delete"));
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&diff(&world, &["-o", "json"]).1).unwrap()["changes"][0]["next"],
        "delete"
    );

    world.write("plugin.wasm", probe_version('x'));
    let (code, shown) = diff(&world, &[]);
    assert!(code == 2 && shown.starts_with("! Probe $ns/parent: PluginError: this version is broken"), "{shown}");
    world.write("plugin.wasm", "");
    assert_eq!(diff(&world, &[]).0, 2);
    assert_eq!(world.relay.take_changes(), [""; 0]);
}

#[test]
fn a_large_fleet_shows_progress_and_is_listed_in_pages() {
    let world = World::new();
    world.configure(&[world.reconciler("probe", "{}")]);
    (0..501).for_each(|number| world.add(&format!("Probe/p{number}"), "spec: {}"));
    let output = world.trimtab(&["diff", "-f", "reconciler.yaml"]);
    assert!(
        output.stderr.ends_with("501 of 501 parents\n") && output.stdout.starts_with("501 parents"),
        "{}",
        output.stderr
    );
}

#[test]
fn a_selector_that_would_finalize_a_fleet_shows_in_the_diff_and_is_held_without_a_call() {
    let world = World::new();
    let configure = |tier: &str| {
        let edits = json!({
            "resource.kind": "Greeting", "resource.selector": {"matchLabels": {"tier": tier}}, "resource.onUnmatch": "Finalize",
            "plugin": {"exec": world.obedient("jq"), "finalize": true},
        });
        world.configure(&[world.reconciler("bundle", &edits.to_string())]);
    };
    configure("web");
    world.program("p", "jq", r#".dependents["configmap.v1"] = [range(12) | map_named("m\(.)")]"#);
    world.set("Greeting/p", "metadata.labels.tier: web");
    world.spawn(&mut world.command_with_tools(&["run", "-f", "reconciler.yaml"]));
    world.expect_reason("Greeting/p", "Synced", &[]);
    world.relay.take_writes();

    configure("wbe");
    world.await_log("it would delete 12 of 12 ConfigMap objects", 1);
    world.kill();
    let calls = world.calls("p", "jq");
    let (code, shown) = diff(&world, &["--call-handlers"]);
    assert!(code == 1 && shown.contains("- delete ConfigMap $ns/m0 ") && shown.contains("12 to delete"), "{shown}");
    let explained = world.ask(&["explain", "configmap/m0", "-f", "reconciler.yaml", "--call-handlers"]);
    assert!(explained.contains("next: delete: its parent no longer matches"), "{explained}");
    assert_eq!((world.calls("p", "jq"), world.relay.take_dependent_writes()), (calls, Vec::new()));
}

#[test]
fn a_diff_shows_what_a_handler_takes_out_of_its_parent() {
    let world = World::new();
    let edits =
        json!({"resource.kind": "Greeting", "resource.writable": ["*"], "plugin": {"exec": world.obedient("jq")}});
    world.configure(&[world.reconciler("bundle", &edits.to_string())]);
    world.program("p", "jq", "del(.object.metadata.labels.pending)");
    world.set("Greeting/p", "metadata.labels: {pending: 'yes', tier: web}");
    let output = world.command_with_tools(&["diff", "-f", "reconciler.yaml", "--call-handlers"]).finish();
    let shown = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.code() == Some(1) && shown.contains("- metadata.labels.pending: \"yes\""), "{shown}");
    assert!(!shown.contains("tier"), "{shown}");
}

#[test]
fn a_diff_shows_retention_for_a_failing_parent_and_a_conflict_on_a_parent() {
    let world = World::new();
    let edits =
        json!({"resource.kind": "Greeting", "resource.writable": ["*"], "plugin": {"exec": world.obedient("jq")}});
    world.configure(&[world.reconciler("bundle", &edits.to_string())]);
    world.program("p", "jq", r#".dependents["configmap.v1"] = [map_named("a")]"#);
    world.spawn(&mut world.command_with_tools(&["run", "-f", "reconciler.yaml"]));
    world.expect_reason("Greeting/p", "Synced", &[]);
    world.kill();
    world.program("p", "sh", "exit 1");
    world.set("Greeting/p", "metadata.annotations: {trimtab.dev/deletion-policy: retain}");
    world.program("q", "jq", r#".object.spec.jq = "theirs""#);
    let output = world.command_with_tools(&["diff", "-f", "reconciler.yaml", "--call-handlers"]).finish();
    let shown = String::from_utf8(output.stdout).unwrap();
    for words in ["since it is retained", "/q: FieldConflict", "1 to update, 0 to create, 1 blocked, 1 failed"] {
        assert!(shown.replace(&format!(" (of Greeting {}/q)", world.namespace), "").contains(words), "{shown}");
    }
}

#[test]
fn it_shows_what_only_the_server_knows_would_be_removed() {
    let world = World::new();
    let kinds =
        "[{apiVersion: apps/v1, kind: Deployment}, {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler}]";
    world.run("bundle", &format!("dependents: {kinds}"));
    let web = &documents("tests/cases/objects.yaml")[0]["web"];
    let declare = |edits: &str, version: &str, more: &str| {
        let spec =
            format!("maxReplicas: 5, scaleTargetRef: {{kind: Deployment, name: web, apiVersion: apps/v1}}, {more}");
        let scaler = format!(
            "{{apiVersion: autoscaling/{version}, kind: HorizontalPodAutoscaler, metadata: {{name: web}}, spec: {{{spec}}}}}"
        );
        json!({"spec.objects": [edited(web, &world.yaml(edits)), world.yaml(&scaler)]}).to_string()
    };
    world.add("Bundle/parent", &declare("{}", "v1", "targetCPUUtilizationPercentage: 30"));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.kill();
    world.relay.take_writes();
    world.set("Bundle/parent", &declare("spec.strategy.type: Recreate", "v2", ""));
    let (_, shown) = diff(&world, &[]);
    assert!(shown.contains("- spec.strategy.rollingUpdate.maxSurge") && shown.contains("- spec.metrics"), "{shown}");

    let app = "spec.template.spec.containers[name=app]";
    world.set_as("tuner", "Deployment/web", &json!({format!("{app}.resources.limits.memory"): "1Gi"}));
    world.set("Bundle/parent", &declare(&format!("'{app}.resources.requests.memory': 2Gi"), "v2", ""));
    let (_, shown) = diff(&world, &[]);
    assert!(shown.contains("? leave Deployment") && shown.contains("resources.limits of tuner"), "{shown}");
    assert_eq!(world.relay.take_changes(), [""; 0]);
}
