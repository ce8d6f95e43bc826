//! Lists, recognises and replaces a project's files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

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

/// Also in a file that an editor has given a BOM or CRLF.
pub fn starts_with_line(file: &Path, line: &str) -> bool {
    fs::read_to_string(file).is_ok_and(|text| text.trim_start_matches('\u{feff}').lines().next() == Some(line))
}

/// A reader sees the old file or the new one, whole.
pub fn replace(file: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let folder = file.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let beside = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
        fs::write(&beside, contents)?;
        anyhow::Ok(beside.persist(file).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", file.display()))
}
