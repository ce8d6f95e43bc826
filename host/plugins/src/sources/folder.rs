//! A folder as one file: a tar archive that depends on nothing but the names and contents in it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use trimtab_sandbox::MAX_MODULE_BYTES;
use walkdir::{DirEntry, WalkDir};

use super::file::read_module;

const MAX_ENTRIES: usize = 20_000;

/// Leaves out a repository's history, and the hidden copies in a mounted ConfigMap.
pub fn entries(folder: &Path) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    let counts =
        |entry: &DirEntry| entry.file_name() != ".git" && !entry.file_name().as_encoded_bytes().starts_with(b"..");
    let all = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    all.into_iter().filter_entry(counts).take(MAX_ENTRIES + 1)
}

/// No link may lead out of `within`, which comes with its name. `is_wanted` gets each path in the folder.
pub fn archive(folder: &Path, within: Option<(&Path, &str)>, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (count, entry) in entries(folder).enumerate() {
        ensure!(count < MAX_ENTRIES, "it has more than {MAX_ENTRIES} files and folders");
        let entry = entry?;
        let name = entry.path().strip_prefix(folder)?;
        if !is_wanted(name) {
            continue;
        }
        if let Some((within, shown)) = within {
            let is_inside = entry.path().canonicalize().is_ok_and(|target| target.starts_with(within));
            ensure!(is_inside, "{} is not under {shown}", name.display());
        }
        if !entry.file_type().is_dir() {
            let contents = read_module(entry.path()).with_context(|| name.display().to_string())?;
            let mut header = tar::Header::new_gnu();
            header.set_size(contents.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, name, &*contents)?;
        }
        ensure!(archive.get_ref().len() as u64 <= MAX_MODULE_BYTES, "it is larger than {}Mi", MAX_MODULE_BYTES >> 20);
    }
    ensure!(!archive.get_ref().is_empty(), "the folder has no files");
    Ok(archive.into_inner()?)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Another digest would be a swap, so an upgrade of the host must not change it.
    #[test]
    fn the_digest_of_a_folder_is_pinned_and_no_link_leads_out_of_bounds() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().canonicalize().unwrap().join("chart");
        fs::create_dir_all(folder.join("templates/.git")).unwrap();
        for (name, text) in
            [("templates/a.yaml", "a"), ("Chart.yaml", "b"), ("templates/.git/HEAD", "c"), ("../x", "d")]
        {
            fs::write(folder.join(name), text).unwrap();
        }
        let digest = trimtab_contract::digest(&archive(&folder, Some((&folder, "--plugin-dir")), |_| true).unwrap());
        assert_eq!(digest, "sha256:5cc55fab6e032315f40fab73ac7f6100b5030eeb4bec0f6d70bd8ba34402f3d8");
        std::os::unix::fs::symlink("../x", folder.join("link")).unwrap();
        assert!(archive(&folder, None, |_| true).is_ok());
        assert_eq!(
            archive(&folder, Some((&folder, "--plugin-dir")), |_| true).unwrap_err().to_string(),
            "link is not under --plugin-dir"
        );
    }
}
