//! Builds with cargo.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use trimtab_plan::Object;
use trimtab_plugins::read_module;

use super::{Build, Built, output_of};

const TARGET: &str = "wasm32-unknown-unknown";
const ADVICE: &str = "install Rust 1.95 or later with rustup, and run `rustup target add wasm32-unknown-unknown`";

pub async fn build(build: &Build<'_>) -> Result<Built> {
    let cargo = || build.tool("cargo", ADVICE);
    let mut compile = cargo()?;
    let libraries = build.tool("rustc", ADVICE)?.args(["--print=target-libdir", "--target", TARGET]).output().await?;
    ensure!(
        Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).is_dir(),
        "Rust cannot build for WebAssembly yet; run `rustup target add {TARGET}`, or without rustup use the \
         toolchain from `micromamba create -n wasm -c conda-forge rust rust-std-{TARGET}`"
    );
    // So that the folders to remap exist. If it fails, the build says why, or does without.
    cargo()?.args(["fetch", "--target", TARGET]).stderr(Stdio::null()).status().await?;
    compile.arg("--config").arg(format!("build.rustflags={}", Value::from_iter(trimtab_local::remapped_paths())));
    compile.args(["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    let printed = output_of("compiling with cargo", compile.stdout(Stdio::piped())).await?;
    let messages: Vec<Value> = printed.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice).collect();
    let mut files = messages.iter().flat_map(|message| message["filenames"].items()).map(Object::text);
    let module = files.rfind(|file| file.ends_with(".wasm"));
    let module = module.context(r#"cargo built no module; Cargo.toml needs crate-type = ["cdylib"] under [lib]"#)?;

    if build.derives {
        // The SDK's `crd!` makes this test, since only a native program can write a file.
        let mut test = cargo()?;
        test.args(["test", "--quiet", "--lib", "--", "trimtab_crd"]).env("TRIMTAB_SCHEMA", build.schema());
        output_of("reading the parent's type", test.stdout(Stdio::null())).await?;
    }
    Ok(Built { wasm: read_module(Path::new(module))?, derived: build.read_schema()? })
}
