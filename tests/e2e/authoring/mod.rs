//! The author's loop, in folders outside the checkout.

mod conformance;
mod dev;
mod languages;
mod render;

use std::path::PathBuf;
use std::process::Command;

use trimtab_testbed::{language_path, wasm_environment};

use crate::harness::{Finish, World};

/// With every toolchain. Rust projects share a build cache.
fn equip(command: &mut Command) -> &mut Command {
    wasm_environment(command, &language_path().unwrap()).unwrap();
    command.env("CARGO_TARGET_DIR", PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("projects"));
    command.env_remove("GOROOT").env("GOTOOLCHAIN", "local")
}

#[track_caller]
fn build(world: &World, project: &str) {
    let output = equip(&mut world.command(&["plugin", "build", project])).finish();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn edit(world: &World, file: &str, old: &str, new: &str) {
    let text = std::fs::read_to_string(world.path(file)).unwrap();
    assert!(text.contains(old), "{file} lacks {old}");
    world.write(file, text.replace(old, new));
}
