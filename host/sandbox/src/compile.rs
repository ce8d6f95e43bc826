//! Turns a module into machine code. It runs in the child process that `compiler.rs` starts.

use std::io::{Read, Write};

use anyhow::{Result, anyhow, bail};
use wasmparser::{Parser, Payload};

use crate::{componentize, engine};

pub const MAX_MODULE_BYTES: u64 = 128 << 20;

/// Compiles the module on stdin to stdout.
pub fn compile_stdin() -> Result<()> {
    let mut wasm = Vec::new();
    std::io::stdin().take(MAX_MODULE_BYTES).read_to_end(&mut wasm)?;
    let engine = engine::for_compiling()?;
    let compiled = match is_preview1_command(&wasm) {
        true => engine.precompile_module(&wasm),
        false => engine.precompile_component(&as_component(wasm)?),
    };
    let compiled = compiled.map_err(|error| anyhow!("it is damaged or cut short: {}", error.root_cause()))?;

    Ok(std::io::stdout().write_all(&compiled).and_then(|()| std::io::stdout().flush())?)
}

/// Wraps a core module as a component. WASI commands and components are returned unchanged.
pub fn in_stable_form(wasm: Vec<u8>) -> Result<Vec<u8>> {
    if is_preview1_command(&wasm) { Ok(wasm) } else { as_component(wasm) }
}

fn is_preview1_command(wasm: &[u8]) -> bool {
    let starts = |payload| match payload {
        Payload::ExportSection(exports) => exports.into_iter().flatten().any(|export| export.name == "_start"),
        _ => false,
    };
    Parser::is_core_wasm(wasm) && Parser::new(0).parse_all(wasm).map_while(Result::ok).any(starts)
}

fn as_component(wasm: Vec<u8>) -> Result<Vec<u8>> {
    match wasm.strip_prefix(b"\0asm") {
        Some([1, 0, 0, 0, ..]) => {
            componentize::encode(wasm).map_err(|error| anyhow!("it is damaged, or not built for trimtab: {error:#}"))
        }
        Some(_) => Ok(wasm),
        None if wasm.is_empty() => bail!("it is empty"),
        None => bail!("it is not WebAssembly"),
    }
}
