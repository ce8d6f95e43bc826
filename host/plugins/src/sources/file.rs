//! A module in a file.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use trimtab_sandbox::MAX_MODULE_BYTES;

pub fn read_module(path: &Path) -> Result<Vec<u8>> {
    let metadata = std::fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= MAX_MODULE_BYTES, "it is larger than {}Mi", MAX_MODULE_BYTES >> 20);
    let mut wasm = Vec::new();
    std::fs::File::open(path)?.take(MAX_MODULE_BYTES).read_to_end(&mut wasm)?;
    Ok(wasm)
}
