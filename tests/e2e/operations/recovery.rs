//! Troubles that end with no restart.

use std::process::Command;

use serde_json::json;

use super::{converge, set_bundle};
use crate::harness::{Api, Fault, PATIENCE, World, probe_version, require};

fn swap_to(world: &World, version: char) {
    world.write("probe.wasm", probe_version(version));
    world.expect_version("Probe/p", version);
}

fn probe_from_file() -> World {
    let world = World::new();
    world.write("probe.wasm", probe_version('a'));
    world.configure(&[world.reconciler("probe", "plugin.file: probe.wasm")]);
    world.add("Probe/p", "spec.steps: [version]");
    world
}

#[test]
fn a_corrupt_or_deleted_cache_harms_neither_the_running_module_nor_the_next() {
    let world = probe_from_file();
    world.spawn(world.command(&["run", "-f", "reconciler.yaml"]).env("TRIMTAB_CACHE_DIR", world.path("cache")));
    world.expect_version("Probe/p", 'a');
    swap_to(&world, 'b');
    let compiled = || {
        let files = std::fs::read_dir(world.path("cache/modules")).unwrap().map(|entry| entry.unwrap().path());
        Vec::from_iter(files.filter(|file| file.extension().is_some_and(|extension| extension == "cwasm")))
    };
    assert_eq!(compiled().len(), 2);
    for file in compiled() {
        // The headers stay, so only a checksum can tell.
        let mut code = std::fs::read(&file).unwrap();
        code[8192..65536].fill(0xcc);
        std::fs::write(file, code).unwrap();
    }
    world.expect_version("Probe/p", 'b');
    swap_to(&world, 'a');
    std::fs::remove_dir_all(world.path("cache")).unwrap();
    swap_to(&world, 'c');
    assert_eq!(compiled().len(), 1);
}

#[test]
fn a_cache_with_no_room_is_done_without() {
    let world = probe_from_file();
    // A limit on the size of files stands in for a full disk, which only root could mount.
    let mut host = Command::new("bash");
    host.args([
        "-c",
        r#"trap '' XFSZ; ulimit -f 128; exec "$0" run -f reconciler.yaml"#,
        env!("CARGO_BIN_EXE_trimtab"),
    ]);
    host.envs(world.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    world.spawn(host.env("TRIMTAB_CACHE_DIR", world.path("cache")).current_dir(world.path("")));
    world.expect_version("Probe/p", 'a');
    swap_to(&world, 'b');
    assert_eq!(world.times_logged("cannot cache"), 2);
}

#[test]
fn a_terminating_namespace_holds_up_no_other_and_is_served_when_it_is_back() {
    let world = World::on(Api::collecting());
    world.run("bundle", "dependents: [{apiVersion: v1, kind: ConfigMap, namespaces: [$ns, $ns-other]}]");
    let both = |value| {
        let copy = |namespace| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "namespace": namespace}, "data": {"value": value}});
        json!({"spec.objects": [copy("$ns"), copy("$ns-other")]}).to_string()
    };
    world.add("ConfigMap/$ns-other/anchor", "metadata.finalizers: [example.com/hold]");
    world.add("Bundle/b", &both("1"));
    world.expect("ConfigMap/$ns-other/c", "{}");
    world.delete("Namespace/$ns-other");
    world.expect_reason("Bundle/b", "ApplyFailed", &["being terminated"]);
    world.set("Bundle/b", &both("2"));
    world.expect("ConfigMap/c", "data.value: '2'");

    world.set("ConfigMap/$ns-other/anchor", "metadata.finalizers: null");
    world.expect("Namespace/$ns-other", "null");
    world.api.create_namespace(&format!("{}-other", world.namespace));
    world.expect("ConfigMap/$ns-other/c", "data.value: '2'");
}

#[test]
fn nothing_is_pruned_on_the_word_of_a_stale_cache() {
    let world = World::new();
    world.run("bundle", "{}");
    converge(&world, "a", "1");
    let uid = world.get("ConfigMap/a")["metadata"]["uid"].clone();
    let (paused, resume) = std::sync::mpsc::channel::<()>();
    world.relay.ahead_of_next_write(move || _ = resume.recv_timeout(*PATIENCE));
    world.set("Bundle/a", "spec.objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: instead}}]");
    world.until(|| crate::harness::require(!world.relay.is_waiting_for_a_write(), || "no write".into()));
    let _never_lifted = world.relay.stall_watches();
    set_bundle(&world, "a", "2");
    drop(paused);
    world.expect("ConfigMap/a", &json!({"data.value": "2", "metadata.uid": uid}).to_string());
}

#[test]
fn a_creation_whose_answer_is_lost_does_not_outlive_its_parent() {
    let world = World::new();
    world.run("bundle", "dependents: [{apiVersion: v1, kind: ConfigMap, namespaces: [$ns, $ns-other]}]");
    let (go_on, held) = std::sync::mpsc::channel::<()>();
    world.relay.ahead_of_next_write(move || _ = held.recv_timeout(*PATIENCE));
    world.relay.inject(Fault::LoseResponse, "configmaps/far?", 1);
    world.add(
        "Bundle/a",
        "spec.objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: $ns-other}}]",
    );
    world.until(|| require(!world.relay.is_waiting_for_a_write(), || "it does not create".into()));
    let _never_lifted = world.relay.stall_watches();
    world.delete("Bundle/a");
    drop(go_on);
    world.expect("Bundle/a", "null");
    let far = world.api.url("ConfigMap", &format!("{}-other", world.namespace), "far");
    assert_eq!(world.api.get(&far), json!(null));
}
