//! Runs Cargo on this workspace, also from inside another Cargo command.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::run;

/// Read at run time, because a build cache may outlive the clone that filled it.
pub fn workspace_root() -> Result<PathBuf> {
    let start = env::var_os("CARGO_MANIFEST_DIR").map_or_else(env::current_dir, |folder| Ok(folder.into()))?;
    let root = start.ancestors().find(|folder| folder.join("xtask/testbed").is_dir());
    root.map(Path::to_owned).context("run this inside the trimtab repository")
}

pub fn target_dir() -> Result<PathBuf> {
    Ok(workspace_root()?.join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into())))
}

/// The Cargo that started this process.
pub fn cargo() -> Result<Command> {
    cargo_at(env::var_os("CARGO").unwrap_or("cargo".into()))
}

pub(crate) fn cargo_at(program: impl AsRef<OsStr>) -> Result<Command> {
    let mut command = Command::new(program);
    command.current_dir(workspace_root()?);
    // Build scripts watch these, so inheriting them would rebuild what a plain `cargo` just built.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    Ok(command)
}

/// Builds the `trimtab` binary in a Cargo profile, and returns its path.
pub fn build_host(profile: &str) -> Result<PathBuf> {
    build_binary("trimtab", profile)
}

pub(crate) fn build_binary(package: &str, profile: &str) -> Result<PathBuf> {
    run(cargo()?
        .args(["build", "--locked", "--package", package, "--profile", profile, "--target-dir"])
        .arg(target_dir()?))?;
    Ok(target_dir()?.join(if profile == "dev" { "debug" } else { profile }).join(package))
}
