//! What the plugin in `tests/conformance` must do, whatever its language.

use std::path::Path;

use serde_json::{Value, json};

use super::copy;
use crate::harness::{Identity, World, edited, repository, yaml};

const TEXT: &str = "grüße, 世界 🦀 <&>";

pub fn check(module: &Path, language: &str) {
    let world = World::new();
    let inspected = yaml(&world.ask(&["plugin", "inspect", module.to_str().unwrap(), "-o", "json"]));
    let wanted =
        json!(["component", ["reconcile", "finalize", "validate", "mutate", "convert"], "trimtab:plugin@1.0.0"]);
    assert_eq!(json!([inspected["form"], inspected["hooks"], inspected["contract"]]), wanted);
    assert_eq!(inspected["digest"], trimtab_contract::digest(&std::fs::read(module).unwrap()));

    let plugin = json!({"file": module, "config": {"list": [1, null]}});
    let [config_map, secret] = ["ConfigMap", "Secret"].map(|kind| json!({"apiVersion": "v1", "kind": kind}));
    let edits = json!({"plugin": plugin, "dependents": [config_map, secret], "references": [secret]});
    world.configure(&[world.reconciler("probe", &edits.to_string())]);
    Identity::new().save(&world, "tls");
    let serving = ["--webhook-listen=127.0.0.1:0", "--webhook-cert=tls.crt", "--webhook-key=tls.key"];
    world.spawn(&mut world.command(&[&["run", "-f", "reconciler.yaml"][..], &serving].concat()));

    reads_and_writes(&world);
    failures(&world, language);
    chance(&world);
    deletion(&world);
    admission(&world);
    generated(&world);
    if language == "python" {
        world.create(&probe("s", "stdlib"));
        world.expect("Probe/s", "status.seen: {year: 2030, offset: 3600}");
    }

    copy(&repository("tests/conformance/cases"), &world.path("cases"));
    std::fs::copy(module, world.path("cases/plugin.wasm")).unwrap();
    let played = world.trimtab(&["test", "cases", "--preview=ALL"]);
    assert!(played.stdout.ends_with("5 passed, 0 failed\n"), "{}{}", played.stdout, played.stderr);
}

fn probe(name: &str, mode: &str) -> Value {
    json!({"apiVersion": "cases.trimtab.dev/v1", "kind": "Probe", "metadata": {"name": name}, "spec": {"mode": mode, "text": TEXT}})
}

fn reads_and_writes(world: &World) {
    world.add("Secret/web", "metadata.labels.tier: web");
    world.add("Secret/other", "{}");
    world.create(&probe("p", ""));
    let seen = yaml(
        "{dependents: [a, b], references: [other, web], config: {list: [1, null]}, cause: Changed, got: [true, false], \
         found: [web], selected: [[], [other, web], [web]], undeclared: NotDeclared}",
    );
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
    let mut cases = vec![("fail", "PluginError", TEXT.to_owned()), ("wait", "Waiting", TEXT.into())];
    cases.extend(match language {
        "rust" => [("crash", "PluginTrapped", TEXT.into()), ("crash", "PluginTrapped", "src/lib.rs:".into())],
        "python" => [
            ("crash", "PluginError", format!("ValueError: {TEXT} (plugin.py:")),
            ("crash", "PluginError", " (plugin.py:".into()),
        ],
        "typescript" => {
            [("crash", "PluginError", format!("RangeError: {TEXT}")), ("crash", "PluginError", " (plugin.ts:".into())]
        }
        _ => [("crash", "PluginTrapped", TEXT.into()), ("crash", "PluginTrapped", " (main.go:".into())],
    });
    cases.push(("spin", "LimitExceeded", "spinning".into()));
    cases.extend((language != "rust").then(|| ("forget", "PluginError", "the hook ".into())));
    for (mode, reason, words) in cases {
        world.set_as("someone", "Probe/p", &json!({"spec": probe("p", mode)["spec"]}));
        world.expect_reason("Probe/p", reason, &[&words]);
        assert_eq!(world.get("ConfigMap/a")["data"]["text"], "changed");
    }
}

fn generated(world: &World) {
    world.create(&probe("g", "generate"));
    world.expect("Probe/g", "{status.seen.length: 16, 'status.conditions[type=Drifted].status': 'False'}");
    let stored = world.get("Secret/generated");
    world.reconcile_again("Probe/g");
    world.expect("Probe/g", "'status.conditions[type=Drifted].status': 'False'");
    assert_eq!(world.get("Secret/generated"), stored);
    world.set("Secret/generated", "data: null");
    let made_again =
        world.until(|| world.get("Secret/generated")["data"].get("the.key").cloned().ok_or("no key".into()));
    assert_ne!(made_again, stored["data"]["the.key"]);

    world.create(&probe("r", "refused"));
    world.expect("Probe/r", "status.seen.errors: [[ConfigMap, Bad, ApplyFailed, true]]");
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
    world.register_webhooks(&["-f", "reconciler.yaml", "--discover"]);
    world.expect_denial(&probe("q", "deny"), "no CREATE");
    world.until(|| {
        let (_, told) =
            world.kubectl_apply(&probe("q", "release"), &["--dry-run=server", "-o", "jsonpath={.spec.mutated}"]);
        crate::harness::require(told == "true", || told)
    });
}
