//! Runs each language's own tools. What they print goes to stderr.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::process::Command;
use trimtab_local::find_program;
use trimtab_plan::Object;

use super::language::Language;
use super::{embedded, hooks};

const RUST_TARGET: &str = "wasm32-unknown-unknown";
const GET_RUST: &str = "install Rust 1.95 or later with rustup, and run `rustup target add wasm32-unknown-unknown`";
const GET_PYTHON: &str = "install Python 3.10 or later with its venv module, as `apt install python3-venv` does";
const GET_NODE: &str = "install Node.js 20.19 or later, with npm";
const GET_GO: &str = "install Go 1.21 or later";

/// Returns the module, which may be in `scratch`.
pub async fn compile(folder: &Path, language: Language, scratch: &Path) -> Result<PathBuf> {
    let build = Build { folder, language, scratch, module: scratch.join("built.wasm") };
    match language {
        Language::Rust => return build.rust().await,
        Language::Python => build.python().await?,
        Language::Typescript => build.typescript().await?,
        Language::Go => build.go().await?,
    }
    Ok(build.module)
}

/// The one that came with the binary, as in an archive, the image or a checkout. Otherwise it is built in `scratch`.
pub async fn helm_plugin(scratch: &Path) -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    let shipped = program.ancestors().nth(2).unwrap_or(&program).join("plugins/helm.wasm");
    if shipped.is_file() {
        return Ok(shipped);
    }
    embedded::write_all(scratch, embedded::helm_plugin())?;
    let (folder, module) = (scratch.join("plugins/helm"), scratch.join("built.wasm"));
    let build = Build { folder: &folder, language: Language::Go, scratch, module };
    let advice = format!("install Go 1.26 or later, or put the helm.wasm of a release at {}", shipped.display());
    let mut go = build.go_build(&advice)?;
    eprintln!("Building helm.wasm with Go; the first time takes a minute or two");
    run(go.args(["-buildmode=c-shared", "-ldflags=-s -w -checklinkname=0"])).await.context(advice)?;
    Ok(build.module)
}

struct Build<'b> {
    folder: &'b Path,
    language: Language,
    scratch: &'b Path,
    module: PathBuf,
}

impl Build<'_> {
    async fn rust(&self) -> Result<PathBuf> {
        let mut cargo = self.tool("cargo", GET_RUST)?;
        let libraries =
            self.tool("rustc", GET_RUST)?.args(["--print=target-libdir", "--target", RUST_TARGET]).output().await?;
        ensure!(
            Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).is_dir(),
            "Rust cannot build for WebAssembly yet; run `rustup target add {RUST_TARGET}`, or without rustup use the \
             toolchain from `micromamba create -n wasm -c conda-forge rust rust-std-{RUST_TARGET}`"
        );
        // So that the folders to remap exist. If it fails, the build says why, or does without.
        self.tool("cargo", GET_RUST)?.args(["fetch", "--target", RUST_TARGET]).stderr(Stdio::null()).status().await?;
        cargo.arg("--config").arg(format!("build.rustflags={}", Value::from_iter(trimtab_local::remapped_paths())));
        cargo.args([
            "build",
            "--release",
            "--lib",
            "--target",
            RUST_TARGET,
            "--message-format=json-render-diagnostics",
        ]);
        let output = cargo.stdout(Stdio::piped()).spawn()?.wait_with_output().await?;
        ensure!(output.status.success(), "cargo failed ({})", output.status);
        let messages: Vec<Value> =
            output.stdout.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice).collect();
        let mut files = messages.iter().flat_map(|message| message["filenames"].items()).map(Object::text);
        let module = files.rfind(|file| file.ends_with(".wasm"));
        module
            .map(PathBuf::from)
            .context(r#"cargo built no module; Cargo.toml needs crate-type = ["cdylib"] under [lib]"#)
    }

    async fn python(&self) -> Result<()> {
        let environment = self.path(".venv");
        let wanted = fs::read_to_string(self.path("requirements.txt")).unwrap_or_default();
        let has_packages = wanted.lines().any(|line| {
            !["#", "componentize-py"].iter().any(|start| line.trim().starts_with(start)) && !line.trim().is_empty()
        });
        let receipt = environment.join("trimtab-requirements.txt");
        let is_current = fs::read_to_string(&receipt).is_ok_and(|installed| installed == wanted);
        if !is_current && (has_packages || find_program("componentize-py", &[]).is_none()) {
            let how = "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt";
            let mut python = self.tool("python3", &format!("{GET_PYTHON}; componentize-py then comes from `{how}`"))?;
            eprintln!("Running {how}");
            run(python.args(["-m", "venv", ".venv"])).await.context(GET_PYTHON)?;
            let install = ["install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt"];
            run(self.tool("pip", GET_PYTHON)?.args(install))
                .await
                .with_context(|| format!("componentize-py needs `{how}`"))?;
            fs::write(receipt, wanted)?;
        }
        let mut componentize = self.tool("componentize-py", "add componentize-py to requirements.txt")?;
        if environment.is_dir() {
            componentize.env("VIRTUAL_ENV", environment);
        }
        componentize.args(["--quiet", "-w", "project", "-d"]).arg(self.contract()?.0);
        run(componentize.args(["componentize", "trimtab.component", "-p", ".", "-p", "sdk", "-o"]).arg(&self.module))
            .await
    }

    async fn typescript(&self) -> Result<()> {
        let advice = format!("{GET_NODE}; jco and tsc then come from `npm install`");
        self.tool("node", &advice)?;
        let changed = |name| fs::metadata(self.path(name)).and_then(|file| file.modified()).ok();
        if changed("package.json") > changed("node_modules/.package-lock.json") {
            let mut npm = self.tool("npm", &advice)?;
            eprintln!("Running npm install");
            let install = ["install", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error"];
            run(npm.args(install)).await.context("jco and tsc need `npm install`")?;
        }
        run(&mut self.tool("tsc", "run `npm install --save-dev typescript`")?).await?;

        let (contract, hooks) = self.contract()?;
        let (names, interfaces): (Vec<_>, Vec<_>) = [("reconcile", "reconciler")].into_iter().chain(hooks).unzip();
        let entry = format!(
            "import {{ bind }} from '@trimtab/sdk/component';\nimport * as hooks from '../../plugin.ts';\n\
             export const {{ {} }} = bind(hooks, {names:?});\n",
            interfaces.join(", ")
        );
        fs::write(self.scratch.join("entry.ts"), entry)?;
        let mut jco = self.tool("jco", "run `npm install --save-dev @bytecodealliance/jco`")?;
        jco.arg("componentize").arg(self.scratch.join("entry.ts")).args(["-n", "project", "--wit"]).arg(contract);
        run(jco.args(["--disable", "http", "fetch-event", "-o"]).arg(&self.module)).await
    }

    async fn go(&self) -> Result<()> {
        run(self.go_build(GET_GO)?.arg("-ldflags=-s -w")).await
    }

    fn go_build(&self, advice: &str) -> Result<Command> {
        let mut go = self.tool("go", advice)?;
        go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("GOWORK", "off")]);
        go.args(["build", "-trimpath", "-buildvcs=false", "-o"]).arg(&self.module);
        Ok(go)
    }

    /// The project's copy of the contract, with a world of the hooks that it defines.
    fn contract(&self) -> Result<(PathBuf, Vec<(&'static str, &'static str)>)> {
        let read = |name| fs::read(self.path(name)).with_context(|| format!("cannot read {name}"));
        let hooks = hooks::defined(&String::from_utf8_lossy(&read(self.language.files().1)?));
        let exports = String::from_iter(hooks.iter().map(|(_, interface)| format!(" export {interface};")));
        let file = self.scratch.join("project.wit");
        fs::write(
            &file,
            [read("sdk/wit/plugin.wit")?, format!("world project {{ include plugin;{exports} }}\n").into()].concat(),
        )?;
        Ok((file, hooks))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn tool(&self, name: &str, advice: &str) -> Result<Command> {
        let program = find_program(name, &[self.path(".venv/bin"), self.path("node_modules/.bin")]);
        let mut command = Command::new(program.with_context(|| format!("{name} is not installed; {advice}"))?);
        command.current_dir(self.folder).stdin(Stdio::null()).kill_on_drop(true);
        Ok(command)
    }
}

async fn run(command: &mut Command) -> Result<()> {
    let name = Path::new(command.as_std().get_program()).file_name().unwrap_or_default().display().to_string();
    let status = command.stdout(std::io::stderr()).status().await.with_context(|| format!("cannot run {name}"))?;
    ensure!(status.success(), "{name} failed ({status})");
    Ok(())
}
