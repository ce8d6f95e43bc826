//! Limits from both sides, and plugins that misbehave.

use std::net::TcpListener;

use serde_json::json;

use crate::harness::{World, handmade};

const CONF: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: '1'}}";
const MIB: usize = 1 << 20;

/// Each script runs on one parent that has a dependent already, beside a healthy parent and a second Reconciler.
fn run_scripts(limits: &str, scripts: &[(&str, &str, &str)]) -> World {
    let world = World::new();
    world.configure(&[
        world.reconciler("probe", &format!("limits: {limits}")),
        world.renamed(world.reconciler("bundle", "{}"), "bundles"),
    ]);
    world.start();
    world.add("Probe/healthy", "spec.steps: []");
    world.add("Bundle/other", "spec.objects: []");
    world.add("Probe/parent", &format!("spec.objects: [{CONF}]"));
    world.expect_reason("Probe/parent", "Synced", &[]);

    for (steps, reason, words) in scripts {
        world.relay.take_writes();
        // Were a failed call's output used, or taken for empty, the dependent would change or go.
        let value = if *reason == "Synced" { "1" } else { "2" };
        world.set(
            "Probe/parent",
            &format!("spec: {{steps: [{steps}], objects: [{}]}}", CONF.replace('1', value).replace("v2", "v1")),
        );
        world.expect_reason("Probe/parent", reason, &[words]);
        for neighbour in ["Probe/healthy", "Bundle/other"] {
            world.reconcile_again(neighbour);
            world.expect_reason(neighbour, "Synced", &[]);
        }
        assert_eq!(world.relay.take_dependent_writes(), [""; 0], "{steps}");
    }
    world
}

#[test]
fn a_crash_fails_only_its_own_parent() {
    run_scripts(
        "{}",
        &[
            ("{panic: the moon is missing}", "PluginTrapped", "the moon is missing"),
            ("trap", "PluginTrapped", "unreachable"),
            ("overflow", "PluginTrapped", "stack"),
            ("{stderr: last words}, trap", "PluginTrapped", "last words"),
            ("{fail: not today}", "PluginError", "not today"),
        ],
    );
}

#[test]
fn memory_is_limited() {
    let (within, over) = (format!("{{allocate: {}}}", 12 * MIB), format!("{{allocate: {}}}", 16 * MIB));
    run_scripts("{memory: 16Mi}", &[(&within, "Synced", ""), (&over, "LimitExceeded", "limits.memory (16Mi)")]);
}

#[test]
fn time_is_limited_in_code_and_in_host_calls() {
    run_scripts(
        "{timeout: 3s}",
        &[
            ("{spinFor: 50}, {sleep: 50}", "Synced", ""),
            ("spin", "LimitExceeded", "limits.timeout (3s)"),
            ("{sleep: 3600000}", "LimitExceeded", "limits.timeout (3s)"),
        ],
    );
}

#[test]
fn output_is_limited() {
    let world = World::new();
    world.run("probe", "{limits: {output: 64Ki}, dependents: [{apiVersion: v1, kind: Service}]}");
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}";
    for (name, bytes, reason) in
        [("over", 66_000, "LimitExceeded"), ("far-over", 20 * MIB, "LimitExceeded"), ("within", 65_000, "Synced")]
    {
        assert!(world.get("Service/web").is_null());
        world.add(&format!("Probe/{name}"), &format!("spec: {{steps: [{{pad: {bytes}}}], objects: [{service}]}}"));
        world.expect_reason(
            &format!("Probe/{name}"),
            reason,
            &[if reason == "Synced" { "" } else { "limits.output (64Ki)" }],
        );
    }
    world.expect("Service/web", "{}");
}

#[test]
fn host_calls_are_limited() {
    let (within, over) = (format!("{{readBytes: {}}}", 255 * MIB), format!("{{readBytes: {}}}", 257 * MIB));
    run_scripts(
        "{timeout: 60s}",
        &[
            ("{hostCalls: 99000}, {events: 32}, {random: 65536}", "Synced", ""),
            ("{events: 33}", "LimitExceeded", "32 events"),
            ("{random: 65537}", "LimitExceeded", "random bytes"),
            ("{hostCalls: 100001}", "LimitExceeded", "100000 host calls"),
            (&within, "Synced", ""),
            (&over, "LimitExceeded", "read more than 256Mi"),
        ],
    );
}

#[test]
fn wasi_has_no_files_environment_or_sockets() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let steps = format!("listFolders, listEnvironment, {{connect: {}}}", listener.local_addr().unwrap().port());
    let world = run_scripts("{}", &[(&steps, "Synced", "")]);
    world.expect("Probe/parent", "status.seen: [0, 0, access-denied]");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

fn run_module(module: &[u8], edits: &str) -> World {
    let world = World::new();
    world.write("plugin.wasm", module);
    world.run("bundle", &format!("{{plugin.file: plugin.wasm, {edits}}}"));
    world.add("Bundle/parent", "spec: {}");
    world
}

#[test]
fn a_component_runs_like_a_core_module() {
    let core = handmade(&crate::harness::yaml(CONF).to_string(), "");
    let component = wit_component::ComponentEncoder::default().module(&core).unwrap().encode().unwrap();
    run_module(&component, "").expect("ConfigMap/conf", "data.a: '1'");
}

#[test]
fn output_that_is_no_object_is_refused_and_prunes_nothing() {
    let world = run_module(&handmade(&crate::harness::yaml(CONF).to_string(), ""), "");
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.relay.take_writes();
    let nameless = json!({"apiVersion": "v1", "kind": "ConfigMap"}).to_string();
    let escaping = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "../secrets/x"}}).to_string();
    for (text, words) in [
        ("{\"kind\":", "not valid JSON"),
        ("[]", "not a JSON object"),
        (&"[".repeat(50_000), "recursion limit"),
        (&nameless, "no metadata.name"),
        (&escaping, "a name that no object can have"),
    ] {
        // A running host would hold such a module back.
        world.kill();
        world.write("plugin.wasm", handmade(text, ""));
        world.start();
        world.expect_reason("Bundle/parent", "OutputRefused", &[words]);
    }
    assert_eq!(world.relay.take_dependent_writes(), [""; 0]);
}

#[test]
fn the_memory_limit_counts_every_memory_and_table() {
    // Each memory is 3Mi, and the table takes 1.5Mi.
    let conf = crate::harness::yaml(CONF).to_string();
    let world = run_module(&handmade(&conf, "(memory 48)"), "limits.memory: 4Mi");
    for (extra, reason) in [
        ("(memory 48) (memory 48)", "LimitExceeded"),
        ("(memory 48)", "Synced"),
        ("(memory 48) (table 196608 funcref)", "LimitExceeded"),
    ] {
        world.kill();
        world.write("plugin.wasm", handmade(&conf, extra));
        world.start();
        world.expect_reason("Bundle/parent", reason, &[]);
    }
}

#[test]
fn each_call_gets_a_fresh_instance() {
    // The module traps at its start if its memory holds what an earlier start left there.
    let remembers = "(func $start (if (i32.load (i32.const 0)) (then unreachable)) (i32.store (i32.const 0) (i32.const 1))) (start $start)";
    let world = run_module(&handmade(&crate::harness::yaml(CONF).to_string(), remembers), "");
    for _ in 0..3 {
        world.reconcile_again("Bundle/parent");
        world.expect_reason("Bundle/parent", "Synced", &[]);
    }
}

#[test]
fn a_plugin_that_spins_on_every_parent_starves_no_other() {
    let world = World::new();
    world.configure(&[
        world.reconciler("probe", "{limits.timeout: 10m, concurrency: 8}"),
        world.renamed(world.reconciler("bundle", "{}"), "bundles"),
    ]);
    (0..12).for_each(|number| world.add(&format!("Probe/p{number}"), "spec.steps: [spin]"));
    world.start();
    world.until(|| crate::harness::require(world.metric("queue_depth", "") == 4.0, || "eight do not run yet".into()));
    world.add("Bundle/other", &format!("spec.objects: [{CONF}]"));
    world.expect_reason("Bundle/other", "Synced", &[]);
    assert_eq!(world.metric("reconciles_total", &format!("\"{}\"", world.namespace)), 0.0);
}

#[test]
fn a_plugins_text_stays_text_in_the_log() {
    let world = World::new();
    world.run("probe", "{}");
    world.add("Probe/parent", r#"spec.steps: [{log: "one\n2030-01-01 ERROR forged\e[2J"}]"#);
    world.await_log(r"plugin: one 2030-01-01 ERROR forged\u{1b}[2J", 1);
}

#[test]
fn compiled_modules_are_cached_privately_and_a_damaged_one_is_compiled_again() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let world = World::new();
    world.write("plugin.wasm", handmade("{}", ""));
    world.configure(&[world.reconciler("bundle", "plugin.file: plugin.wasm")]);
    let folder = world.path("cache/modules");
    let run = |times| {
        world.spawn(world.command(&["run", "-f", "reconciler.yaml"]).env("TRIMTAB_CACHE_DIR", world.path("cache")));
        world.await_log("running plugin", times);
        world.kill();
        let files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let compiled = Vec::from_iter(files.filter(|file| file.extension().is_some_and(|ending| ending == "cwasm")));
        let [file] = &compiled[..] else { panic!("{compiled:?}") };
        (file.clone(), file.metadata().unwrap().ino(), file.metadata().unwrap().len())
    };
    let first = run(1);
    assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    assert_eq!(run(2), first);
    std::fs::write(&first.0, "damaged").unwrap();
    assert_eq!(run(3).2, first.2);

    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777)).unwrap();
    world.spawn(
        world
            .command(&["run", "-f", "reconciler.yaml"])
            .env("TRIMTAB_CACHE_DIR", world.path("cache"))
            .env("TMPDIR", world.path("")),
    );
    world.await_log("running plugin", 4);
    assert_eq!(world.times_logged("other users can write to it"), 1);
}
