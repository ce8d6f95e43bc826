//! What the host tells of drift, and what it never tells.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{Webhook, World, documents, edited, read, require};

fn explain(world: &World, arguments: &[&str]) -> String {
    let output = world.trimtab(&[&["explain", "-f", "reconciler.yaml"], arguments].concat());
    assert_eq!(output.code, 0, "{}", output.stderr);
    output.stdout
}

fn with_deployment(options: &str, edits: &Value) -> World {
    let world = World::new();
    world.run("bundle", &format!("dependents: [{{apiVersion: apps/v1, kind: Deployment, {options}}}]"));
    world.add(
        "Bundle/parent",
        &format!("spec.objects: [{}]", edited(&documents("tests/cases/objects.yaml")[0]["web"], edits)),
    );
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world
}

#[test]
fn explain_shows_values_manager_rule_source_and_the_next_step() {
    let world = with_deployment(
        "ignoreFieldDrift: [spec.replicas], ignorable: [spec], yieldTo: [tuner]",
        &json!({"spec.minReadySeconds": 1, "spec.paused": true, "$app.ports": [{"containerPort": 80}]}),
    );
    world.kill();
    world.set_as("autoscaler", "Deployment/web", &json!({"spec.replicas": 7}));
    world.set_as("tuner", "Deployment/web", &json!({"spec.minReadySeconds": 5}));
    world.set_as(
        "editor",
        "Deployment/web",
        &json!({"$app.image": "other:1", "$app.ports": null, r#"metadata.annotations["trimtab.dev/ignore-fields"]"#: "spec.paused"}),
    );
    world.relay.take_writes();

    let table = explain(&world, &["deployments/web"]);
    let rows: Vec<String> = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for wanted in [
        "Deployment/web, next: update",
        r#"spec.template.spec.containers[name=app].ports[containerPort=80][protocol=TCP] {"containerPort":80} - - - - set"#,
        "spec.replicas 2 7 autoscaler ignoreFieldDrift: spec.replicas Reconciler leave drifted",
        "spec.minReadySeconds 1 5 tuner yieldTo: tuner Reconciler yield",
        "spec.template.spec.containers[name=app].image app:1 other:1 editor onConflict: Force Reconciler change back",
        &format!(
            "spec.paused true true trimtab/{} ignoreFields: spec.paused dependent annotation leave",
            world.namespace
        ),
    ] {
        assert!(rows.iter().any(|row| row == wanted), "wanted {wanted} in\n{table}");
    }

    world.set("Bundle/parent", "spec.objects: []");
    let data: Value = serde_json::from_str(&explain(&world, &["Bundle/parent", "-n", "$ns", "-o", "json"])).unwrap();
    assert_eq!(read(&data["items"][0], "objects[kind=Deployment].next"), "delete");
    let status = read(&data["items"][0], "objects[kind=Bundle].fields[path=status.objects]");
    assert_eq!([&status["declared"], &status["live"], &status["next"]], [&json!(0), &json!(1), &json!("set")]);
    assert_eq!(world.relay.take_changes(), [""; 0]);

    for (object, code, words) in [
        ("deploymnt/web", 1, "did you mean `Deployment`?"),
        ("deployment/none", 1, "there is no Deployment/none"),
        ("web", 2, "KIND/NAME"),
    ] {
        let output = world.trimtab(&["explain", object, "-f", "reconciler.yaml"]);
        assert!(output.code == code && output.stderr.contains(words), "{}", output.stderr);
    }
}

#[test]
fn drift_is_logged_and_counted_once_for_each_change_of_meaning() {
    let world = with_deployment(
        "ignoreFieldDrift: ['spec.template.spec.containers[*].resources']",
        &json!({"$app.resources.limits.memory": "1Gi"}),
    );
    for (memory, times) in [("1073741824", 0), ("2Gi", 1), ("2147483648", 1), ("3Gi", 2)] {
        world.set("Deployment/web", &format!("$app.resources.limits.memory: '{memory}'"));
        world.await_log("drift ignored", times);
        (0..2).for_each(|_| world.reconcile_again("Bundle/parent"));
        assert_eq!(
            world.times_logged(
                "drift ignored: Deployment/web spec.template.spec.containers[name=app].resources.limits.memory"
            ),
            times
        );
        assert_eq!(world.metric("drift_total", "ignored"), times as f64);
    }
}

#[test]
fn a_secret_value_is_in_no_log_event_condition_annotation_or_explanation() {
    const PLANTED: [&str; 3] = ["planted-first", "planted-second", "planted-theirs"];
    let world = World::new();
    let _webhook = Webhook::start(&world, "secrets", |secret| match secret["data"]["denied"].as_str() {
        Some(value) => Err(format!("{value} means {}", String::from_utf8_lossy(&STANDARD.decode(value).unwrap()))),
        None => Ok(json!([])),
    });
    let bait = json!({"metadata": {"name": "bait"}, "stringData": {"denied": "x"}});
    let dry_run = format!("{}?dryRun=All", world.url("Secret/"));
    world.until(|| require(world.api.call("POST", &dry_run, &bait).0 == 400, || "no webhook yet".into()));
    let secrets = "{apiVersion: v1, kind: Secret, ignoreFieldDrift: [data.ignored], onConflict: Fail}";
    world.run("probe", &format!("dependents: [{secrets}, {{apiVersion: v1, kind: ConfigMap}}]"));
    world.add("Probe/parent", "spec: {}");

    let mut told = Vec::new();
    let mut step = |secret: &str, steps: &str, reason: &str| {
        let copy = "{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {url: 'db://planted-first@host'}}";
        let secret = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: secret}}, {secret}}}");
        world.set("Probe/parent", &format!("spec: {{steps: [{steps}], objects: [{secret}, {copy}]}}"));
        world.expect_reason("Probe/parent", reason, &[]);
        told.push(world.get("Probe/parent")["status"].to_string() + &world.get("Secret/secret").metadata().to_string());
        told.extend(
            [&["probe/parent"][..], &["secret/secret", "-o", "json"]].map(|arguments| explain(&world, arguments)),
        );
    };
    step("stringData: {a: planted-first, ignored: planted-first}", "", "Synced");
    world.set("Secret/secret", "stringData.ignored: planted-theirs");
    step("stringData: {a: planted-first, ignored: planted-second, denied: planted-second}", "", "ApplyFailed");
    step("stringData: {a: planted-first}, data: {b: planted-second!}", "", "OutputRefused");
    step("stringData: {a: planted-first}, type: planted-first", "", "ImmutableField");
    step("stringData: {a: planted-first}", "{leak: secret}", "PluginError");
    world.set("Secret/secret", "stringData.a: planted-theirs");
    step("stringData: {a: planted-first}", "", "FieldConflict");
    world.expect_event(&["FieldConflict"]);

    let told = [told, world.events(), vec![world.log(), world.http("/metrics")]].concat().join("\n");
    assert!(told.contains("(hidden) means (hidden)") && told.contains("db://(hidden)@host"), "{told}");
    for spelling in PLANTED.iter().flat_map(|value| [value.to_string(), STANDARD.encode(value)]) {
        assert!(!told.contains(&spelling), "{spelling} in {:?}", told.lines().find(|line| line.contains(&spelling)));
    }
}
