//! Files of keys and certificates.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const MAX_BYTES: u64 = 4 << 20;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(text.len() as u64 <= MAX_BYTES, "{} is larger than {}Mi", path.display(), MAX_BYTES >> 20);
    Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec())
}
