//! Notices when a project's files are saved.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tokio::time::sleep;

use super::files::written_files;
use super::folder::{Project, RECONCILER};

const POLL: Duration = Duration::from_millis(200);

type Versions = Vec<(PathBuf, Option<SystemTime>)>;

#[derive(PartialEq)]
pub struct Saved {
    pub sources: Versions,
    pub manifests: Versions,
}

impl Saved {
    pub fn of(project: &Project) -> Result<Self> {
        let has = |file: &Path, endings: &str| {
            endings.split(' ').any(|ending| file.extension().is_some_and(|found| found == ending))
        };
        // Ignore lock files, which builds write, and logs.
        let counts = |file: &PathBuf| {
            let is_made = has(file, "wasm lock log out sum md") || file.ends_with("package-lock.json");
            !(is_made || file.starts_with(project.folder.join("tests")))
        };
        let version = |file: PathBuf| (file.clone(), fs::metadata(file).and_then(|file| file.modified()).ok());
        let files =
            written_files(&project.folder)?.into_iter().filter(counts).filter(|file| !is_our_output(file)).map(version);
        let (manifests, sources) = files.partition(|(file, _)| project.is_sample(file) || file.ends_with(RECONCILER));
        Ok(Self { sources: if project.has_code() { sources } else { Vec::new() }, manifests })
    }

    /// Waits until files have changed and then stopped changing.
    pub async fn next(&self, project: &Project) -> Result<Self> {
        let mut last = None;
        loop {
            sleep(POLL).await;
            let now = Self::of(project)?;
            if now != *self && last.as_ref() == Some(&now) {
                return Ok(now);
            }
            last = Some(now);
        }
    }
}

/// If our output is redirected into the project, each build would otherwise trigger the next.
fn is_our_output(file: &Path) -> bool {
    ["/proc/self/fd/1", "/proc/self/fd/2"].iter().any(|stream| fs::read_link(stream).is_ok_and(|target| target == file))
}
