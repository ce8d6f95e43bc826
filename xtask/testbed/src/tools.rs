//! Finds the programs that the demo and the tests need, and installs those that are missing.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{build_binary, target_dir};
use crate::run;

const KUBERNETES: &[&str] = &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"];
const REGISTRY: &[&str] = &["cosign=3.0.4", "crane=0.21.6", "oras=1.2.3"];
const SHELL: &[&str] = &["jq=1.8.2", "shellcheck=0.11.0"];
const GO: &[&str] = &["go-nocgo=1.26.3"];
const PYTHON: &[&str] = &["python=3.11", "pip", "ruff=0.16.9", "mypy=2.3.0"];
const MOTO: &[&str] = &["moto=5.1.22", "flask", "flask-cors"];
const WASM_TOOLCHAIN: &[&str] = &["rust=1.96.0", "rust-std-wasm32-unknown-unknown=1.96.0"];

/// The path of `etcd`, `kube-apiserver`, `kube-controller-manager` or `kubectl`.
pub fn kubernetes_tool(name: &str) -> Result<PathBuf> {
    let supplied = env::var_os("KUBEBUILDER_ASSETS").map(|folder| PathBuf::from(folder).join(name));
    match supplied.filter(|tool| tool.is_file()) {
        Some(tool) => Ok(tool),
        None => Ok(installed(KUBERNETES)?.join(name)),
    }
}

/// The path of `cosign`, `crane` or `oras`.
pub fn registry_tool(name: &str) -> Result<PathBuf> {
    Ok(installed(REGISTRY)?.join(name))
}

/// A stand-in for AWS.
pub fn moto_server() -> Result<PathBuf> {
    Ok(installed(MOTO)?.join("moto_server"))
}

/// A `PATH` that starts with the toolchains and linters of the other languages.
pub fn language_path() -> Result<OsString> {
    let mut folders = [SHELL, GO, PYTHON].into_iter().map(installed).collect::<Result<Vec<_>>>()?;
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    Ok(env::join_paths(folders)?)
}

/// A program from [`language_path`], with that as its own `PATH`.
pub fn language_tool(name: &str) -> Result<Command> {
    let mut command = Command::new(name);
    command
        .env("PATH", language_path()?)
        .env_remove("GOROOT")
        .env("GOTOOLCHAIN", "local")
        .env("PYTHONDONTWRITEBYTECODE", "1");
    Ok(command)
}

/// The folder with a `cargo` and a `rustc` that can build for WebAssembly.
pub(crate) fn wasm_toolchain() -> Result<PathBuf> {
    installed(WASM_TOOLCHAIN)
}

fn tools_dir() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.context("set HOME or XDG_CACHE_HOME")?.join("trimtab-tools"))
}

fn installed(packages: &[&str]) -> Result<PathBuf> {
    let tools = tools_dir()?;
    fs::create_dir_all(&tools).with_context(|| format!("cannot create {}", tools.display()))?;
    let lock = File::create(tools.join("lock"))?;
    lock.lock()?;

    let prefix = tools.join(packages[0].replace('=', "-"));
    // Written last, so that an interrupted installation starts over.
    let receipt = prefix.join("installed");
    let wanted = packages.join(" ");
    if fs::read_to_string(&receipt).ok().as_ref() != Some(&wanted) {
        eprintln!("Installing {wanted} into {}", prefix.display());
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let installer = build_binary("trimtab-installer", &target_dir()?)?;
        run(Command::new(installer).arg(&prefix).args(packages))?;
        fs::write(receipt, wanted)?;
    }
    Ok(prefix.join("bin"))
}
