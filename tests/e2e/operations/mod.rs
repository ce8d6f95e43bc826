//! What cluster operators rely on.

mod availability;
mod day_two;
pub mod install;
mod kept_modules;
mod manners;
mod observability;
mod one_writer;
mod page;
mod pinned;
mod recovery;
mod shards;
mod strict;
mod volumes;

use crate::harness::World;

/// A Bundle with one ConfigMap of the same name.
fn set_bundle(world: &World, name: &str, value: &str) {
    let edits = format!(
        "spec.objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{value: '{value}'}}}}]"
    );
    let bundle = format!("Bundle/{name}");
    if world.get(&bundle).is_null() { world.add(&bundle, &edits) } else { world.set(&bundle, &edits) }
}

#[track_caller]
fn converge(world: &World, name: &str, value: &str) {
    set_bundle(world, name, value);
    world.expect(&format!("ConfigMap/{name}"), &format!("data.value: '{value}'"));
    world.expect_reason(&format!("Bundle/{name}"), "Synced", &[]);
}

fn start_with(world: &World, flags: &[&str]) {
    world.spawn(&mut world.command(&[&["run", "-f", "reconciler.yaml", "--listen=127.0.0.1:0"], flags].concat()));
}

#[track_caller]
fn await_probe(world: &World, path: &str, words: &str) {
    world.until(|| Some(world.http(path)).filter(|answer| !answer.contains(words)).map_or(Ok(()), Err));
}
