//! The templates, the SDKs, their build scripts and the source of the `helm` plugin, which are part of the binary.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// By their paths in the repository.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

pub type Files = Vec<(String, String)>;

/// The files whose paths start with `from`, with `to` in its place. One that ends in `.in` replaces that of its name.
pub fn files(from: &str, to: &str) -> Files {
    let is_replaced = |path: &str| FILES.iter().any(|(other, _)| other.strip_suffix(".in") == Some(path));
    let kept = FILES.iter().filter(|(path, _)| !is_replaced(path));
    let moved = |(path, text): &(&str, &str)| {
        Some((format!("{to}{}", path.trim_end_matches(".in").strip_prefix(from)?), (*text).to_owned()))
    };
    kept.filter_map(moved).collect()
}

pub fn write_all(folder: &Path, files: impl IntoIterator<Item = (String, impl AsRef<[u8]>)>) -> Result<()> {
    for (path, contents) in files {
        let file = folder.join(path);
        let written = fs::create_dir_all(file.parent().unwrap_or(folder)).and_then(|()| fs::write(&file, contents));
        written.with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}
