//! What the plugin in `tests/conformance` must do, whatever its language.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Identity, World, edited, yaml};

const TEXT: &str = "grüße, 世界 🦀 <&>";

pub fn check(module: &Path, language: &str) {
    let (world, is_command) = (World::new(), language == "go");
    let inspected = yaml(&world.ask(&["plugin", "inspect", module.to_str().unwrap(), "-o", "json"]));
    let wanted = match is_command {
        true => json!(["WASI preview 1 command", ["handler"], "Whitebox JSON"]),
        false => json!(["component", ["reconcile", "finalize", "validate", "mutate"], "trimtab:plugin@1.0.0"]),
    };
    assert_eq!(json!([inspected["form"], inspected["hooks"], inspected["contract"]]), wanted);
    assert_eq!(inspected["digest"], trimtab_contract::digest(&std::fs::read(module).unwrap()));

    let plugin = json!({"file": module, "config": {"n": [1, null]}, "finalize": is_command});
    let edits = json!({"plugin": plugin, "references": [{"apiVersion": "v1", "kind": "Secret"}]});
    world.configure(&[world.reconciler("probe", &edits.to_string())]);
    Identity::new().save(&world, "tls");
    let serving = ["--webhook-listen=127.0.0.1:0", "--webhook-cert=tls.crt", "--webhook-key=tls.key"];
    world.spawn(&mut world.command(&[&["run", "-f", "reconciler.yaml"][..], &serving].concat()));

    reads_and_writes(&world, is_command);
    failures(&world, language);
    chance(&world);
    deletion(&world);
    if !is_command {
        admission(&world);
    }
}

fn probe(name: &str, mode: &str) -> Value {
    json!({"apiVersion": "cases.trimtab.dev/v1", "kind": "Probe", "metadata": {"name": name}, "spec": {"mode": mode, "text": TEXT}})
}

fn reads_and_writes(world: &World, is_command: bool) {
    world.add("Secret/web", "metadata.labels.tier: web");
    world.add("Secret/other", "{}");
    world.create(&probe("p", ""));
    let mut seen = yaml("{dependents: [a, b], references: [other, web]}");
    if !is_command {
        seen = edited(
            &seen,
            &yaml(
                "{config: {n: [1, null]}, cause: Changed, got: [true, false], found: [web], selected: [[], [other, web], [web]], undeclared: NotDeclared}",
            ),
        );
    }
    world.expect("Probe/p", &json!({"status.seen": seen}).to_string());
    world.expect_event(&["Warning Noted", TEXT]);
    world.await_log("plugin: logged", 1);

    world.set("Probe/p", "spec.text: changed");
    world.expect("Probe/p", "'status.conditions[type=Drifted].message': ConfigMap/b data.text");
    world.expect("ConfigMap/a", "data.text: changed");
    assert_eq!(world.get("ConfigMap/b")["data"]["text"], TEXT);
    world.relay.take_writes();
    world.reconcile_again("Probe/p");
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);

    world.set("Probe/p", "spec.mode: prune");
    world.expect("ConfigMap/b", "null");
    world.create(&probe("counter", "count"));
    world.expect("Probe/counter", "status.count: 3");
}

fn failures(world: &World, language: &str) {
    let mut cases = vec![("fail", "PluginError", TEXT.to_owned())];
    cases.push(match language {
        "rust" => ("crash", "PluginTrapped", TEXT.into()),
        "python" => ("crash", "PluginError", format!("ValueError: {TEXT} (plugin.py:")),
        "typescript" => ("crash", "PluginError", format!("RangeError: {TEXT}")),
        _ => ("crash", "PluginError", format!("panic: {TEXT}")),
    });
    cases.extend((language != "go").then(|| ("wait", "Waiting", TEXT.into())));
    cases.extend(
        matches!(language, "python" | "typescript").then(|| ("forget", "PluginError", "must return a list".into())),
    );
    for (mode, reason, words) in cases {
        world.set_as("someone", "Probe/p", &json!({"spec": probe("p", mode)["spec"]}));
        world.expect_reason("Probe/p", reason, &[&words]);
        assert_eq!(world.get("ConfigMap/a")["data"]["text"], "changed");
    }
}

fn chance(world: &World) {
    world.write("chance.yaml", edited(&probe("c", "chance"), &world.yaml("metadata.namespace: $ns")).to_string());
    let [first, second] = [(); 2].map(|()| world.ask(&["render", "-f", "reconciler.yaml", "chance.yaml"]));
    assert!(first == second && first.contains("946684800"), "{first}{second}");

    let seen = ["c", "d"].map(|name| {
        world.create(&probe(name, "chance"));
        let seen = world
            .until(|| world.get(&format!("Probe/{name}")).pointer("/status/seen").cloned().ok_or("no status".into()));
        world.set(&format!("Probe/{name}"), "spec.mode: release");
        seen
    });
    assert!(seen[0]["random"] != seen[1]["random"] && seen[0]["now"].as_u64() > Some(1_700_000_000), "{seen:?}");
}

fn deletion(world: &World) {
    world.delete("Probe/p");
    world.expect("ConfigMap/a", "data.text: Deleted");
    world.set("Probe/p", "spec.mode: release");
    world.expect("Probe/p", "null");
}

fn admission(world: &World) {
    world.register_webhooks(&["-f", "reconciler.yaml"]);
    world.expect_denial(&probe("q", "deny"), "no CREATE");
    world.until(|| {
        let (_, told) =
            world.kubectl_apply(&probe("q", "release"), &["--dry-run=server", "-o", "jsonpath={.spec.mutated}"]);
        crate::harness::require(told == "true", || told)
    });
}
