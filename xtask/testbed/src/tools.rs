//! Finds the programs that the demo and the tests need, and installs those that are missing.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use trimtab_local::{ControlPlane, KUBERNETES, Programs, Scratch, find_program, tools_prefix};

use crate::cargo::build_binary;
use crate::run;

/// The oldest release that the README and the chart promise.
const OLDEST_KUBERNETES: &[&str] = &["kubernetes-server=1.30.3", "kubernetes-client=1.30.3", "etcd=3.4.16"];
const REGISTRY: &[&str] = &["cosign=3.0.4", "crane=0.21.6", "oras=1.2.3"];
const SHELL: &[&str] = &["jq=1.8.2", "shellcheck=0.11.0"];
const GO: &[&str] = &["go-nocgo=1.26.3"];
const PYTHON: &[&str] = &["python=3.11", "pip", "ruff=0.16.9", "mypy=2.3.0", "pytest=9"];
const NODE: &[&str] = &["nodejs=24.16.0"];
const HELM: &[&str] = &["kubernetes-helm=4.2.0"];
const PROMETHEUS: &[&str] = &["prometheus=2.34.0"];
const KWOK: &str = "v0.7.0";
const MOTO: &[&str] = &["moto=5.1.22", "flask", "flask-cors"];
const VAULT: &[&str] = &["vault=2.0.1"];
const VALKEY: &[&str] = &["valkey-server=9.1.0"];
const WASM_TOOLCHAIN: &[&str] = &["rust=1.96.0", "rust-std-wasm32-unknown-unknown=1.96.0"];

pub fn programs() -> Result<Programs> {
    if let Some(packages) = chosen_kubernetes()? {
        installed(packages)?;
        return Programs::installed_in(&tools_prefix(packages)?);
    }
    let supplied = env::var_os("KUBEBUILDER_ASSETS").and_then(|_| Programs::find().ok());
    supplied
        .filter(|programs| programs.controllers.is_some())
        .map_or_else(|| installed(KUBERNETES).and_then(|_| Programs::find()), Ok)
}

/// The release that `KUBERNETES` names, such as `1.30`.
fn chosen_kubernetes() -> Result<Option<&'static [&'static str]>> {
    let Some(wanted) = env::var_os("KUBERNETES").filter(|wanted| !wanted.is_empty()) else { return Ok(None) };
    let known = [OLDEST_KUBERNETES, KUBERNETES];
    let releases = known.map(|packages| packages[0].split(['=', '.']).skip(1).take(2).collect::<Vec<_>>().join("."));
    let index = releases.iter().position(|release| wanted == **release);
    Ok(Some(known[index.with_context(|| format!("KUBERNETES must be {}", releases.join(" or ")))?]))
}

/// An API server with no controllers.
pub fn control_plane(server_flags: &[&str]) -> Result<ControlPlane> {
    ControlPlane::start(&programs()?, server_flags)
}

pub fn helm() -> Result<PathBuf> {
    Ok(installed(HELM)?.join("helm"))
}

pub fn prometheus() -> Result<PathBuf> {
    Ok(installed(PROMETHEUS)?.join("prometheus"))
}

/// Plays the kubelet. conda-forge lacks it.
pub fn kwok() -> Result<PathBuf> {
    go_program("kwok", "sigs.k8s.io/kwok", KWOK)
}

/// Unless the program is in `PATH`, builds it from the module's `cmd` folder, with no optimisation to save time.
fn go_program(name: &str, module: &str, version: &str) -> Result<PathBuf> {
    let prefix = tools_prefix(&[&format!("{name}={version}")])?;
    fs::create_dir_all(&prefix).with_context(|| format!("cannot create {}", prefix.display()))?;
    let lock = File::create(prefix.join("lock"))?;
    lock.lock()?;
    if let Some(found) = find_program(name, std::slice::from_ref(&prefix)) {
        return Ok(found);
    }
    eprintln!("Building {name} into {}", prefix.display());
    let source = Scratch::new()?;
    fs::write(source.join("go.mod"), format!("module tools\nrequire {module} {version}\n"))?;
    // Renamed last, so that an interrupted build starts over.
    let staged = prefix.join("staged");
    let mut go = language_tool("go")?;
    go.args(["build", "-mod=mod", "-gcflags=all=-N -l", "-o"]).arg(&staged);
    run(go.arg(format!("{module}/cmd/{name}")).env("GOGC", "400").current_dir(source.join("")))?;
    fs::rename(staged, prefix.join(name))?;
    Ok(prefix.join(name))
}

/// The path of `cosign`, `crane` or `oras`.
pub fn registry_tool(name: &str) -> Result<PathBuf> {
    Ok(installed(REGISTRY)?.join(name))
}

/// A stand-in for AWS.
pub fn moto_server() -> Result<PathBuf> {
    Ok(installed(MOTO)?.join("moto_server"))
}

pub fn vault() -> Result<PathBuf> {
    Ok(installed(VAULT)?.join("vault"))
}

pub fn valkey_server() -> Result<PathBuf> {
    Ok(installed(VALKEY)?.join("valkey-server"))
}

/// A `PATH` that starts with the toolchains and linters of the other languages.
pub fn language_path() -> Result<OsString> {
    let mut folders = [SHELL, GO, PYTHON, NODE].into_iter().map(installed).collect::<Result<Vec<_>>>()?;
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

/// Without the other languages' tools.
pub fn go() -> Result<Command> {
    let mut command = Command::new(installed(GO)?.join("go"));
    command.env_remove("GOROOT").env("GOTOOLCHAIN", "local");
    Ok(command)
}

/// The folder with a `cargo` and a `rustc` that can build for WebAssembly.
pub(crate) fn wasm_toolchain() -> Result<PathBuf> {
    installed(WASM_TOOLCHAIN)
}

/// The folder with every Kubernetes binary. envtest's assets have no scheduler.
pub fn kubernetes_folder() -> Result<PathBuf> {
    installed(chosen_kubernetes()?.unwrap_or(KUBERNETES))
}

fn installed(packages: &[&str]) -> Result<PathBuf> {
    let prefix = tools_prefix(packages)?;
    let tools = prefix.parent().context("the tools have no folder")?;
    fs::create_dir_all(tools).with_context(|| format!("cannot create {}", tools.display()))?;
    let lock = File::create(tools.join("lock"))?;
    lock.lock()?;

    // Written last, so that an interrupted installation starts over.
    let receipt = prefix.join("installed");
    let wanted = packages.join(" ");
    if fs::read_to_string(&receipt).ok().as_ref() != Some(&wanted) {
        eprintln!("Installing {wanted} into {}", prefix.display());
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let installer = build_binary("trimtab-installer", "dev")?;
        run(Command::new(installer).arg(&prefix).args(packages))?;
        fs::write(receipt, wanted)?;
    }
    Ok(prefix.join("bin"))
}
