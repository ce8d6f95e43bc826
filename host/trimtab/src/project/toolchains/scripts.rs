//! Builds Python and TypeScript: installs the project's packages, and runs the script in `plugin-sdk/build/`.

use std::fs;

use anyhow::{Context, Result};
use tokio::process::Command;
use trimtab_local::find_program;
use trimtab_plugins::read_module;

use super::{Build, Built, run};
use crate::project::embedded::{files, write_all};

const GET_PYTHON: &str = "install Python 3.10 or later with its venv module, as `apt install python3-venv` does";
const GET_NODE: &str = "install Node.js 20.19 or later, with npm; jco and tsc then come from `npm install`";

pub async fn python(build: &Build<'_>) -> Result<Built> {
    let how = "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt";
    let advice = format!("{GET_PYTHON}; componentize-py then comes from `{how}`");
    let wanted = fs::read_to_string(build.path("requirements.txt")).unwrap_or_default();
    let has_packages = wanted.lines().any(|line| {
        !["#", "componentize-py"].iter().any(|start| line.trim().starts_with(start)) && !line.trim().is_empty()
    });
    let receipt = build.path(".venv/trimtab-requirements.txt");
    let is_current = fs::read_to_string(&receipt).is_ok_and(|installed| installed == wanted);
    if !is_current && (has_packages || find_program("componentize-py", &[]).is_none()) {
        let mut python = build.tool("python3", &advice)?;
        run("making .venv", python.args(["-m", "venv", ".venv"])).await.context(GET_PYTHON)?;
        let install = ["install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt"];
        let installed = run("installing requirements.txt", build.tool("pip", GET_PYTHON)?.args(install)).await;
        installed.with_context(|| format!("componentize-py needs `{how}`"))?;
        fs::write(receipt, wanted)?;
    }
    let mut python = build.tool("python3", &advice)?;
    if build.path(".venv").is_dir() {
        python.env("VIRTUAL_ENV", build.path(".venv"));
    }
    script(build, python, "python", "build.py").await
}

pub async fn typescript(build: &Build<'_>) -> Result<Built> {
    let node = build.tool("node", GET_NODE)?;
    let changed = |name| fs::metadata(build.path(name)).and_then(|file| file.modified()).ok();
    if changed("package.json") > changed("node_modules/.package-lock.json") {
        let install = ["install", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error"];
        let installed = run("running npm install", build.tool("npm", GET_NODE)?.args(install)).await;
        installed.context("jco and tsc need `npm install`")?;
    }
    script(build, node, "typescript", "build.mjs").await
}

async fn script(build: &Build<'_>, mut interpreter: Command, language: &str, entry: &str) -> Result<Built> {
    write_all(build.scratch, files(&format!("plugin-sdk/build/{language}/"), "tools/"))?;
    interpreter
        .arg(build.scratch.join("tools").join(entry))
        .arg(build.scratch)
        .args(build.derives.then_some("--schema"));
    run("making a component", &mut interpreter).await?;
    Ok(Built { wasm: read_module(&build.module())?, derived: build.read_schema()? })
}
