//! Lists the files that `project/embedded.rs` makes part of the binary.

use std::path::Path;
use std::{env, fs};

use walkdir::{DirEntry, WalkDir};

const FOLDERS: [&str; 3] = ["plugin-sdk", "plugins/helm", "wit"];

fn is_source(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_made = ["target", "node_modules", "__pycache__"].contains(&&*name) || name.ends_with(".wasm");
    let is_test = name.ends_with("_test.go") && !entry.path().iter().any(|part| part == "templates");
    !is_made && !is_test && (!name.starts_with('.') || name.ends_with(".in"))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let mut entries = String::new();
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed={}", root.join(folder).display());
        for entry in WalkDir::new(root.join(folder)).sort_by_file_name().into_iter().filter_entry(is_source) {
            let file = entry?.into_path();
            if file.is_file() {
                entries += &format!("({:?}, include_str!({file:?})),\n", file.strip_prefix(&root)?);
            }
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("files.rs"), format!("&[{entries}]"))?)
}
