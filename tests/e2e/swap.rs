//! Changes to the Reconciler's file and to its plugin while the host runs.

use crate::harness::{World, handmade, plugin, require};

const CONF: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}";

#[test]
fn a_call_in_flight_ends_on_the_old_module() {
    let world = std::sync::Arc::new(World::new());
    let module =
        |version| handmade(&world.yaml(&CONF.replace("}}", &format!("}}, data: {{v: {version}}}}}"))).to_string(), "");
    world.write("plugin.wasm", module("old"));
    world.run("bundle", "plugin.file: plugin.wasm");
    let (swapper, new) = (world.clone(), module("new"));
    world.relay.ahead_of_next_write(move || {
        swapper.write("plugin.wasm", new);
        swapper.await_log("swapped plugin", 1);
    });
    world.add("Bundle/parent", "spec: {}");
    world.expect("ConfigMap/conf", "data.v: new");
    world.await_log("updated ConfigMap/conf", 1);
    let log = world.log();
    assert!(log.find("swapped plugin") < log.find("created ConfigMap/conf"), "{log}");
}

#[test]
fn a_swap_to_the_same_output_writes_nothing() {
    let world = World::new();
    let mut module = std::fs::read(plugin("bundle")).unwrap();
    world.write("plugin.wasm", &module);
    world.run("bundle", "plugin.file: plugin.wasm");
    world.add("Bundle/parent", &format!("spec.objects: [{CONF}]"));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.reconcile_again("Bundle/parent");
    let reconciles = world.metric("reconciles_total", "");
    world.relay.take_writes();
    // A custom section changes the digest and nothing else.
    module.extend([0, 2, 1, b'x']);
    world.write("plugin.wasm", &module);
    world.await_log("swapped plugin", 1);
    world.until(|| require(world.metric("reconciles_total", "") > reconciles, || "no reconcile".into()));
    assert_eq!(world.relay.take_writes(), [""; 0]);
    assert_eq!(world.metric("plugin_info", &trimtab_contract::digest(&module)), 1.0);
}

#[test]
fn a_broken_file_leaves_the_last_good_one_running() {
    let world = World::new();
    let module = std::fs::read(plugin("probe")).unwrap();
    world.write("plugin.wasm", &module);
    world.run("probe", "{plugin.file: plugin.wasm, plugin.config: one}");
    world.add("Probe/parent", "spec.steps: [config]");
    let still_runs = |complaint: &str| {
        world.await_log(complaint, 1);
        world.reconcile_again("Probe/parent");
        world.expect("Probe/parent", "{status.seen: [one], metadata.finalizers: [finalizer.trimtab.dev/$ns]}");
    };
    still_runs("running plugin");

    world.write("reconciler.yaml", "");
    still_runs("holds no Reconciler; the last good version runs on");
    world.write("reconciler.yaml", "apiVersion: trimtab.dev/v1\nkind: Reconciler\nspec: {resource: {");
    still_runs("line 3");
    std::fs::remove_file(world.path("reconciler.yaml")).unwrap();
    still_runs("cannot read reconciler.yaml");
    world.configure(&[
        world.reconciler("probe", "{plugin.config: two, 'dependents[kind=ConfigMap].ignoreFields': [dta]}")
    ]);
    still_runs("did you mean `data`?; the last good one runs on");
    world.configure(&[world.reconciler("bundle", "{}")]);
    still_runs("spec.resource cannot change");

    world.write("plugin.wasm", &module[..module.len() / 2]);
    world.configure(&[world.reconciler("probe", "{plugin.file: plugin.wasm, plugin.config: two}")]);
    still_runs("cannot load the plugin plugin.wasm");
    world.write("plugin.wasm", &module);
    world.expect("Probe/parent", "status.seen: [two]");
}

#[test]
fn reconcilers_share_watches_and_a_removed_one_frees_them_and_its_parents() {
    let world = World::new();
    let bundles = world.renamed(world.reconciler("bundle", "{}"), "bundles");
    world.configure(&[world.reconciler("probe", "{}"), bundles.clone()]);
    world.start();
    world.add("Probe/parent", &format!("spec.objects: [{CONF}]"));
    world.expect_reason("Probe/parent", "Synced", &[]);
    world.await_log("running plugin", 2);
    assert_eq!(world.relay.open_watches(), 3);

    world.configure(&[bundles]);
    world.expect("Probe/parent", "metadata.finalizers: null");
    world.until(|| require(world.relay.open_watches() == 2, || "the watch on Probes is open".into()));
    assert!(!world.get("ConfigMap/conf").is_null());
}

#[test]
fn supersedes_renames_a_reconciler() {
    let world = World::new();
    world.run("bundle", "{}");
    world.add("Bundle/parent", &format!("spec.objects: [{}]", CONF.replace("}}", "}, data: {a: x, b: x}}")));
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.kill();
    world.set("Bundle/parent", &format!("spec.objects: [{}]", CONF.replace("}}", "}, data: {a: x}}")));
    world.configure(&[
        world.renamed(world.reconciler("bundle", "'dependents[kind=ConfigMap].supersedes': [trimtab/$ns]"), "new")
    ]);
    world.start();
    world.expect("ConfigMap/conf", r#"{data: {a: x}, 'metadata.labels["trimtab.dev/reconciler"]': $ns-new}"#);
    world.expect_reason("Bundle/parent", "Synced", &[]);
    world.reconcile_again("Bundle/parent");
}
