//! Builds with the stock Go toolchain.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::process::Command;
use tracing::warn;
use trimtab_local::tools_prefix;
use trimtab_plugins::read_module;
use trimtab_spec::parse_values;

use super::{Build, Built, output_of, run};
use crate::project::crd::Derived;
use crate::project::embedded::{files, write_all};
use crate::project::progress::step;

const ADVICE: &str = "install Go 1.26 or later";
/// A program that imports it, or a package under it, is a component. Any other is a handler.
const SDK: &str = "trimtab.dev/sdk/plugin";
const AS_LIBRARY: [&str; 2] = ["-buildmode=c-shared", "-ldflags=-s -w -checklinkname=0"];
const TOOLS: &str = "sigs.k8s.io/controller-tools";

pub async fn build(build: &Build<'_>) -> Result<Built> {
    // With it, Go adds what is missing to go.mod and go.sum.
    let fetching = (!build.path("vendor").is_dir()).then_some("-mod=mod");
    let mut list = go_for_wasm(build, ADVICE)?;
    let imports =
        output_of("fetching Go modules", list.args(["list", "-deps"]).args(fetching).stdout(Stdio::piped())).await?;
    let is_component = String::from_utf8_lossy(&imports).lines().any(|package| package.starts_with(SDK));

    let mut compile = go_build(build, ADVICE)?;
    compile.args(fetching).args(["-tags", "timetzdata"]).args(if is_component {
        &AS_LIBRARY[..]
    } else {
        &["-ldflags=-s -w"]
    });
    run("compiling with Go", &mut compile).await?;
    let mut wasm = read_module(&build.module())?;
    if is_component {
        wasm = step("taking a snapshot", tokio::task::spawn_blocking(|| snapshot(wasm))).await??;
    }
    Ok(Built { wasm, derived: if build.derives { crds(build).await? } else { None } })
}

fn snapshot(wasm: Vec<u8>) -> Result<Vec<u8>> {
    let initialized = trimtab_sandbox::snapshot(&wasm).context("the plugin does not start")?;
    Ok(initialized.unwrap_or_else(|| {
        warn!("a package draws random bytes as it starts, so there is no snapshot, and each call is slower");
        wasm
    }))
}

async fn crds(build: &Build<'_>) -> Result<Option<Derived>> {
    let mut generate = build.tool(&controller_gen(build).await?.to_string_lossy(), ADVICE)?;
    generate
        .args(["crd:allowDangerousTypes=true", "paths=./...", "output:stdout"])
        .env("GOWORK", "off")
        .stdout(Stdio::piped());
    let crds = parse_values(&output_of("reading the parent's type", &mut generate).await?)?;
    Ok((!crds.is_empty()).then_some(Derived::Crds(crds)))
}

/// It has a module of its own, so that it raises none of the project's versions.
async fn controller_gen(build: &Build<'_>) -> Result<PathBuf> {
    let source = files("plugin-sdk/build/go/", "");
    let manifest = source.iter().find(|(path, _)| path == "go.mod").map_or("", |(_, text)| text);
    let version = manifest.split_whitespace().skip_while(|word| *word != TOOLS).nth(1).unwrap_or_default();
    let prefix = tools_prefix(&[&format!("controller-gen={version}")])?;
    let program = prefix.join("controller-gen");
    if !program.is_file() {
        fs::create_dir_all(&prefix).with_context(|| format!("cannot create {}", prefix.display()))?;
        let staged = tempfile::tempdir_in(&prefix)?;
        write_all(staged.path(), source)?;
        let mut go = build.tool("go", ADVICE)?;
        go.args(["build", "-o", "built", &format!("{TOOLS}/cmd/controller-gen")]).env("GOWORK", "off");
        run("building controller-gen, which happens once", go.current_dir(staged.path())).await?;
        fs::rename(staged.path().join("built"), &program)?;
    }
    Ok(program)
}

/// The one that came with the binary, as in an archive, the image or a checkout. Otherwise it is built in `scratch`.
pub async fn helm_plugin(scratch: &Path) -> Result<Vec<u8>> {
    let program = std::env::current_exe()?;
    let shipped = program.ancestors().nth(2).unwrap_or(&program).join("plugins/helm.wasm");
    if shipped.is_file() {
        return read_module(&shipped);
    }
    write_all(scratch, ["plugin-sdk/go/", "plugins/helm/"].map(|folder| files(folder, folder)).concat())?;
    let build = Build { folder: &scratch.join("plugins/helm"), scratch, derives: false };
    let advice = format!("{ADVICE}, or put the helm.wasm of a release at {}", shipped.display());
    run("building helm.wasm with Go", go_build(&build, &advice)?.args(AS_LIBRARY)).await.context(advice)?;
    read_module(&build.module())
}

fn go_build(build: &Build<'_>, advice: &str) -> Result<Command> {
    let mut go = go_for_wasm(build, advice)?;
    go.args(["build", "-trimpath", "-buildvcs=false", "-o"]).arg(build.module());
    Ok(go)
}

fn go_for_wasm(build: &Build<'_>, advice: &str) -> Result<Command> {
    let mut go = build.tool("go", advice)?;
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("GOWORK", "off")]);
    Ok(go)
}
