//! The copies of modules that a host keeps in the cluster.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::harness::{World, edited, probe_version, require};

/// Starts a host as a new pod would, with a cache of this name that is empty.
fn start_pod(world: &World, cache: &str, flags: &[&str]) {
    let mut command = world.command(&[&["run", "--plugin-dir=."], flags].concat());
    world.spawn(command.env("TRIMTAB_CACHE_DIR", world.path(cache)));
}

/// Puts a version of the probe into `plugin.wasm`, grown by a custom section, and returns its digest.
fn offer_file(world: &World, version: char, padding: u32) -> String {
    let mut module = probe_version(version);
    let size = (0..5).map(|index| ((padding + 1) >> (7 * index)) as u8 & 0x7f | if index < 4 { 0x80 } else { 0 });
    module.extend([0].into_iter().chain(size).chain([0]));
    // Noise does not compress, and takes long to make.
    module.extend(std::iter::repeat_with(|| fastrand::u8(..)).take(padding.min(2 << 20) as usize));
    module.resize(module.len() + padding.saturating_sub(2 << 20) as usize, 0);
    world.write("next", &module);
    std::fs::rename(world.path("next"), world.path("plugin.wasm")).unwrap();
    trimtab_contract::digest(&module)
}

fn pieces(world: &World) -> Vec<Value> {
    world.get("ControllerRevision/")["items"].items().to_vec()
}

/// Waits until all the pieces of these modules are kept, and no others.
#[track_caller]
fn expect_kept(world: &World, digests: &[&str]) {
    world.until(|| {
        let pieces = pieces(world);
        let names = BTreeSet::from_iter(pieces.iter().map(|piece| piece.metadata()["name"].text().to_owned()));
        let of = |digest: &&str| {
            let name = |index| format!("trimtab-module-{}-{index}", &digest[7..]);
            let first = pieces.iter().find(|piece| piece.metadata()["name"] == name(0));
            let count = first.and_then(|first| first.annotation("state.trimtab.dev/module-v1")?.parse().ok());
            Vec::from_iter((0..count.unwrap_or(1)).map(name))
        };
        require(names == digests.iter().flat_map(of).collect(), || format!("the pieces are {names:?}"))
    });
}

#[test]
fn a_new_pod_runs_the_last_good_module_and_can_roll_back() {
    let world = World::new();
    let first = offer_file(&world, 'a', 2 << 20);
    world.store(&world.reconciler("probe", "plugin.file: plugin.wasm"));
    world.add("Probe/p", "spec.steps: [version]");
    world.start_in_cluster(&["--plugin-dir=."]);
    world.expect_version("Probe/p", 'a');
    let second = offer_file(&world, 'b', 0);
    world.expect_version("Probe/p", 'b');
    let held = offer_file(&world, 'x', 0);
    world.expect_state("$ns", "Held", &[]);
    expect_kept(&world, &[&first, &second, &held]);

    // A standby has nothing but the cluster: not even the file.
    let standby = world.twin();
    start_pod(&standby, "empty", &[]);
    standby.await_log(&format!("running plugin {second}"), 1);
    standby.kill();

    start_pod(&world, "empty", &[]);
    world.expect_version("Probe/p", 'b');
    world.ask(&["rollback", "$ns"]);
    world.expect_version("Probe/p", 'a');

    let last = offer_file(&world, 'c', 0);
    world.expect_version("Probe/p", 'c');
    expect_kept(&world, &[&first, &last]);
    world.delete("Reconciler/$ns");
    world.expect("Reconciler/$ns", "null");
    expect_kept(&world, &[]);
}

#[test]
fn a_copy_with_other_contents_is_not_run() {
    let world = World::new();
    let good = world.offer('a');
    world.store(&world.stored_probe("{}"));
    world.start_in_cluster(&[]);
    expect_kept(&world, &[&good]);
    world.kill();
    world.delete("ConfigMap/module");
    let piece = pieces(&world).remove(0);
    world.delete(&format!("ControllerRevision/{}", piece.metadata()["name"].text()));
    let blank = json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata.resourceVersion": null});
    world.create(&edited(&edited(&piece, &blank), &json!({"data.deflate": "Y0gszgUA"})));
    start_pod(&world, "empty", &[]);
    world.expect_state("$ns", "PluginUnavailable", &["nor its copy in the namespace $ns: its digest is"]);
}

#[test]
fn reconcilers_share_a_copy_until_the_last_is_deleted() {
    let world = World::new();
    let digest = world.offer('a');
    let names = ["one", "two"];
    names.iter().for_each(|name| world.store(&world.renamed(world.stored_probe("{}"), name)));
    world.start_in_cluster(&[]);
    let owners = |piece: &Value| piece.metadata()["ownerReferences"].items().len();
    for (name, count) in names.into_iter().zip([2, 1]) {
        expect_kept(&world, &[&digest]);
        world.until(|| require(pieces(&world).iter().all(|piece| owners(piece) == count), || "other owners".into()));
        world.delete(&format!("Reconciler/$ns-{name}"));
        world.expect(&format!("Reconciler/$ns-{name}"), "null");
    }
    expect_kept(&world, &[]);
}

#[test]
fn a_module_that_cannot_be_kept_runs_and_the_status_says_why() {
    let world = World::new();
    let small = offer_file(&world, 'a', 0);
    world.store(&world.reconciler("probe", "plugin.file: plugin.wasm"));
    world.add("Probe/p", "spec.steps: [version]");
    world.start_in_cluster(&["--plugin-dir=.", "--host-namespace=$ns-late"]);
    world.expect_state("$ns", "Running", &[&small, "is not kept in $ns-late", "not found"]);
    world.expect_version("Probe/p", 'a');
    world.api.create_namespace(&format!("{}-late", world.namespace));
    world.expect("Reconciler/$ns", "'status.conditions[type=Ready].message': ''");

    start_pod(&world, "own", &["--host-namespace=$ns-late"]);
    let large = offer_file(&world, 'b', 64 << 20);
    world.expect_state("$ns", "Running", &[&large, "larger than 64Mi"]);
    world.expect_version("Probe/p", 'b');
}
