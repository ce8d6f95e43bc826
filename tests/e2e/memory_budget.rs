//! Calls and compiles share one memory budget, and take turns.

use std::fs;

use serde_json::json;
use trimtab_testbed::Signal;

use crate::harness::{Identity, World, handmade, require};

const WAITS: &str = "waits for the memory budget";
const HOUR: &str = "{sleep: 3600000}";

fn allocate(mib: usize) -> String {
    format!("{{allocate: {}}}", mib << 20)
}

/// The Reconcilers share one module, and each has the Probes with its label.
fn team(world: &World, name: &str, edits: &str) -> serde_json::Value {
    let edits = format!("{{resource.selector.matchLabels.team: {name}, {edits}}}");
    world.renamed(world.reconciler("probe", &edits), name)
}

fn add(world: &World, team: &str, name: &str, steps: &str) {
    world.add(&format!("Probe/{name}"), &format!("{{metadata.labels.team: {team}, spec.steps: [{steps}]}}"));
}

/// With the chart's limit, whatever the container that the tests run in.
fn start(world: &World, flags: &[&str]) {
    let mut command = world.command(&["run", "-f", "reconciler.yaml", "--log-level=debug"]);
    world.spawn(command.args(flags).env("TRIMTAB_MEMORY_LIMIT", (1 << 30).to_string()));
}

pub fn host_mib(world: &World, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", world.with_host(|host| host.id()))).unwrap();
    status.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
}

#[test]
fn calls_that_leak_fit_the_charts_limit_and_give_their_memory_back() {
    let leak = r#"(module (memory (export "memory") 1) (func (export "_start") (loop
        (memory.fill (i32.shl (memory.grow (i32.const 16)) (i32.const 16)) (i32.const 1) (i32.const 0x100000))
        (br 0))))"#;
    let world = World::new();
    world.write("leak.wasm", wat::parse_str(leak).unwrap());
    (0..16).for_each(|number| world.add(&format!("Bundle/p{number}"), "spec: {}"));
    world.configure(&[world.reconciler("bundle", "{plugin.file: leak.wasm, limits.timeout: 5m}")]);
    start(&world, &[]);
    (0..16).for_each(|number| world.expect_reason(&format!("Bundle/p{number}"), "LimitExceeded", &["limits.memory"]));
    assert!(host_mib(&world, "VmHWM:") < 512, "{} MiB", host_mib(&world, "VmHWM:"));

    (0..16).for_each(|number| world.delete(&format!("Bundle/p{number}")));
    world.until(|| require(host_mib(&world, "RssAnon:") < 100, || format!("{} MiB", host_mib(&world, "RssAnon:"))));
}

#[test]
fn a_reconciler_that_sits_on_memory_holds_up_no_other_and_no_hook() {
    let world = World::new();
    Identity::new().save(&world, "tls");
    (0..16).for_each(|number| add(&world, "hog", &format!("p{number}"), &format!("{}, {HOUR}", allocate(100))));
    world.configure(&[team(&world, "hog", "limits.timeout: 10m"), team(&world, "other", "concurrency: 4")]);
    let serving = ["--webhook-listen=127.0.0.1:0", "--webhook-cert=tls.crt", "--webhook-key=tls.key"];
    start(&world, &serving);
    world.await_log(WAITS, 14);

    (0..4).for_each(|number| add(&world, "other", &format!("o{number}"), &allocate(100)));
    (0..4).for_each(|number| world.expect_reason(&format!("Probe/o{number}"), "Synced", &[]));

    world.register_webhooks(&["-f", "reconciler.yaml"]);
    let spec = world.yaml(&format!("validate: {{steps: [{}, {{fail: answered}}]}}", allocate(100)));
    let metadata = json!({"name": "asked", "labels": {"team": "hog"}});
    let probe = json!({"apiVersion": "cases.trimtab.dev/v1", "kind": "Probe", "metadata": metadata, "spec": spec});
    world.expect_denial(&probe, "answered");
}

#[test]
fn a_limit_above_the_budget_runs_alone_and_waiting_uses_up_no_timeout() {
    let world = World::new();
    let giant = |name, timeout| team(&world, name, &format!("limits: {{memory: 4Gi, timeout: {timeout}}}"));
    world.configure(&[giant("sitter", "6s"), giant("brief", "3s")]);
    start(&world, &[]);
    world.await_log("running plugin", 2);
    (0..2).for_each(|number| add(&world, "sitter", &format!("p{number}"), &format!("{}, {HOUR}", allocate(900))));
    world.await_log(WAITS, 1);

    add(&world, "brief", "brief", &allocate(900));
    world.await_log(WAITS, 2);
    world.expect_reason("Probe/brief", "Synced", &[]);
    world.await_log("limits.timeout (6s)", 1);
    assert_eq!(world.times_logged("limits.timeout (3s)"), 0);
}

#[test]
fn modules_load_and_compile_while_another_compiles() {
    let world = World::new();
    let conf = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}).to_string();
    let reconciler = |name: &str| {
        let edits = format!("{{plugin.file: {name}.wasm, resource.selector.matchLabels.team: {name}}}");
        world.add(&format!("Bundle/{name}"), &format!("{{metadata.labels.team: {name}, spec: {{}}}}"));
        world.renamed(world.reconciler("bundle", &edits), name)
    };
    let [first, slow, cached, fresh] = ["first", "slow", "cached", "fresh"].map(reconciler);
    let start = || {
        world.spawn(world.command(&["run", "-f", "reconciler.yaml"]).env("TRIMTAB_CACHE_DIR", world.path("cache")));
    };
    for name in ["first", "cached", "fresh"] {
        world.write(&format!("{name}.wasm"), handmade(&conf(name), ""));
    }
    world.configure(std::slice::from_ref(&cached));
    start();
    world.expect("ConfigMap/cached", "{}");
    world.kill();
    world.delete("ConfigMap/cached");

    // The compiler is frozen, so its module has only to last until the test has seen it.
    let functions =
        String::from_iter((0..20_000).map(|n| format!(r#"(func (export "f{n}") (result i32) (i32.const {n}))"#)));
    world.write("slow.wasm", handmade(&conf("slow"), &functions));
    world.configure(std::slice::from_ref(&first));
    start();
    world.expect("ConfigMap/first", "{}");
    world.configure(&[first.clone(), slow.clone()]);
    let compiler = Frozen::child_of(&world);
    world.configure(&[first, slow, cached, fresh]);
    world.expect("ConfigMap/cached", "{}");
    world.expect("ConfigMap/fresh", "{}");
    assert_eq!(world.times_logged("$ns-slow running plugin"), 0);
    drop(compiler);
}

/// A stopped child of the host.
struct Frozen(rustix::process::Pid);

impl Frozen {
    fn child_of(world: &World) -> Self {
        let parent = format!("\nPPid:\t{}\n", world.with_host(|host| host.id()));
        let id = world.until(|| {
            let is_compiler = |process: &fs::DirEntry| {
                let read = |file| fs::read_to_string(process.path().join(file)).unwrap_or_default();
                read("cmdline").contains("compile-module") && read("status").contains(&parent)
            };
            let found = fs::read_dir("/proc").unwrap().flatten().find(is_compiler);
            found.and_then(|process| process.file_name().to_str()?.parse().ok()).ok_or("no compiler runs".into())
        });
        let child = rustix::process::Pid::from_raw(id).unwrap();
        rustix::process::kill_process(child, Signal::STOP).unwrap();
        Self(child)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(self.0, Signal::KILL);
    }
}
