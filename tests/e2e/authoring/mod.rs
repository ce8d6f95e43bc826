//! The author's loop, in folders outside the checkout.

mod conformance;
mod dev;
mod examples;
mod languages;
mod projects;
mod record;
mod render;
mod steps;

use std::path::{Path, PathBuf};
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

/// With the language's usual runner.
#[track_caller]
fn unit_test(world: &World, project: &str, language: &str) {
    let (line, passed) = match language {
        "rust" => ("cargo test", "test result: ok"),
        "python" => (".venv/bin/pytest", " passed"),
        "typescript" => ("npm test", "fail 0"),
        _ => ("go test ./...", "ok  \t"),
    };
    let output = equip(Command::new("sh").args(["-c", line]).current_dir(world.path(project))).finish();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && stdout.contains(passed) && !stdout.contains("pass 0"), "{stdout}{stderr}");
}

/// The contents of one folder into another.
fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    trimtab_testbed::run(Command::new("cp").arg("-r").args([&from.join("."), to])).unwrap();
}

fn text(world: &World, file: &str) -> String {
    std::fs::read_to_string(world.path(file)).unwrap()
}

fn edit(world: &World, file: &str, old: &str, new: &str) {
    let text = text(world, file);
    assert!(text.contains(old), "{file} lacks {old}");
    world.write(file, text.replace(old, new));
}
