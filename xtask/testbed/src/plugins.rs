//! Builds the plugins of this workspace.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::cargo::{cargo_at, target_dir, workspace_root};
use crate::run;
use crate::tools::{go, wasm_toolchain};

const TARGET: &str = "wasm32-unknown-unknown";
const PLUGINS: &[&str] = &[
    "webapp",
    "webapp-next",
    "webapp-broken",
    "bundle",
    "iam-role",
    "secret-sync",
    "service-per-pod",
    "database",
    "schedule",
    "vault-secret",
    "valkey",
    "rest-api",
    "probe",
    "command",
    "caller",
];

/// Leaves each plugin at `target/plugins/<name>.wasm`, where the examples look, and returns that folder.
pub fn build_plugins() -> Result<PathBuf> {
    // Another compiler may build these, so they get a folder of their own.
    let build_dir = target_dir()?.join("wasm");
    let mut build = wasm_cargo()?;
    build.arg("--config").arg(format!("build.rustflags={:?}", trimtab_local::remapped_paths()));
    build.args(["build", "--locked", "--profile", "plugin", "--target", TARGET, "--target-dir"]).arg(&build_dir);
    run(build.args(PLUGINS.iter().flat_map(|name| ["--package", name])))?;

    for name in PLUGINS {
        place(&build_dir.join(TARGET).join("plugin").join(name.replace('-', "_")).with_extension("wasm"), name)?;
    }
    Ok(workspace_root()?.join("target/plugins"))
}

/// The same for the one in Go, which the demos do without. Returns its file.
pub fn build_helm_plugin() -> Result<PathBuf> {
    let built = target_dir()?.join("wasm/helm.wasm");
    let mut build = go()?;
    build.current_dir(workspace_root()?.join("plugins/helm")).envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
    build.args([
        "build",
        "-trimpath",
        "-buildvcs=false",
        "-buildmode=c-shared",
        "-ldflags=-s -w -checklinkname=0",
        "-o",
    ]);
    run(build.arg(&built))?;
    place(&built, "helm")
}

fn place(built: &Path, name: &str) -> Result<PathBuf> {
    let plugins = workspace_root()?.join("target/plugins");
    fs::create_dir_all(&plugins)?;
    // A running host may be watching the destination, so it appears whole.
    let (staged, file) = (tempfile::NamedTempFile::new_in(&plugins)?, plugins.join(name).with_extension("wasm"));
    fs::copy(built, &staged)?;
    staged.persist(&file).with_context(|| format!("cannot write {name}.wasm"))?;
    Ok(file)
}

fn wasm_cargo() -> Result<Command> {
    let mut command = cargo_at("cargo")?;
    wasm_environment(&mut command, &env::var_os("PATH").unwrap_or_default())?;
    Ok(command)
}

/// Gives the command this `PATH`, and in it a `cargo` that can build for WebAssembly.
pub fn wasm_environment(command: &mut Command, path: &OsStr) -> Result<()> {
    command.env("PATH", path);
    if has_wasm_target() || rustup_adds_wasm_target() {
        return Ok(());
    }
    let toolchain = wasm_toolchain()?;
    // The outer Cargo's library path would load the wrong compiler's libraries.
    command.env("RUSTC", toolchain.join("rustc")).env_remove("LD_LIBRARY_PATH");
    command.env("PATH", env::join_paths([toolchain].into_iter().chain(env::split_paths(path)))?);
    // That toolchain defaults to a C compiler of its own; build scripts link with the machine's.
    command.env(format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_LINKER", env::consts::ARCH.to_uppercase()), "cc");
    Ok(())
}

fn has_wasm_target() -> bool {
    let printed = Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]).output();
    printed.is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
}

fn rustup_adds_wasm_target() -> bool {
    let mut rustup = Command::new("rustup");
    rustup.args(["target", "add", TARGET]).env("RUSTUP_MAX_RETRIES", "0").stderr(Stdio::null());
    rustup.status().is_ok_and(|status| status.success()) && has_wasm_target()
}
