//! Runs each language's own tools. What they print goes to stderr.

mod go;
mod rust;
mod scripts;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;
use trimtab_local::find_program;

pub use self::go::helm_plugin;
use super::crd::Derived;
use super::language::Language;
use super::progress::step;

pub struct Build<'b> {
    pub folder: &'b Path,
    /// For intermediate files.
    pub scratch: &'b Path,
    /// Whether the parent's type is wanted for `crd.yaml`.
    pub derives: bool,
}

pub struct Built {
    pub wasm: Vec<u8>,
    pub derived: Option<Derived>,
}

impl Build<'_> {
    pub async fn run(&self, language: Language) -> Result<Built> {
        match language {
            Language::Rust => rust::build(self).await,
            Language::Python => scripts::python(self).await,
            Language::Typescript => scripts::typescript(self).await,
            Language::Go => go::build(self).await,
        }
    }

    /// Where a tool is to leave the module.
    fn module(&self) -> PathBuf {
        self.scratch.join("built.wasm")
    }

    /// Where a tool is to leave the schemas of `spec` and `status`, if the parent has a type.
    fn schema(&self) -> PathBuf {
        self.scratch.join("schema.json")
    }

    fn read_schema(&self) -> Result<Option<Derived>> {
        let Ok(json) = fs::read(self.schema()) else { return Ok(None) };
        Ok(Some(Derived::Schemas(serde_json::from_slice(&json).context("cannot read the parent's schema")?)))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// The project's own programs come first, for it and for those that it runs.
    fn tool(&self, name: &str, advice: &str) -> Result<Command> {
        let own = [self.path(".venv/bin"), self.path("node_modules/.bin")];
        let mut command =
            Command::new(find_program(name, &own).with_context(|| format!("{name} is not installed; {advice}"))?);
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        command.env("PATH", std::env::join_paths(own.into_iter().chain(std::env::split_paths(&inherited)))?);
        command.current_dir(self.folder).stdin(Stdio::null()).kill_on_drop(true);
        Ok(command)
    }
}

async fn run(doing: &str, command: &mut Command) -> Result<()> {
    output_of(doing, command.stdout(std::io::stderr())).await.map(drop)
}

/// What the command has printed, if its stdout is piped.
async fn output_of(doing: &str, command: &mut Command) -> Result<Vec<u8>> {
    let name = Path::new(command.as_std().get_program()).file_name().unwrap_or_default().display().to_string();
    let child = command.spawn().with_context(|| format!("cannot run {name}"))?;
    let output = step(doing, child.wait_with_output()).await?;
    ensure!(output.status.success(), "{name} failed ({})", output.status);
    Ok(output.stdout)
}
