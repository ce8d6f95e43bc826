//! Lists a project's source files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// Folders of downloads and build output.
const GENERATED: [&str; 3] = ["target", "node_modules", "__pycache__"];
const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 20_000;

/// The source files under a folder, sorted. Links to folders are not followed.
pub fn written_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![(folder.to_owned(), 0)]);
    while let Some((next, depth)) = folders.pop() {
        for entry in fs::read_dir(&next).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                _ if name.starts_with(['.', '#']) || name.ends_with('~') || GENERATED.contains(&name.as_str()) => {}
                true if depth < MAX_DEPTH => folders.push((entry.path(), depth + 1)),
                true => {}
                false => files.push(entry.path()),
            }
        }
        ensure!(files.len() + folders.len() <= MAX_FILES, "{} has more than {MAX_FILES} files", folder.display());
    }
    files.sort();
    Ok(files)
}
