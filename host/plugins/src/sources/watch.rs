//! Notices when a source may offer something new.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::select_all;
use tokio::sync::Notify;
use tokio::time::Instant;
use trimtab_cluster::{Listener, WatchSet};

const POLL: Duration = Duration::from_millis(200);

pub enum SourceWatch {
    File(FileWatch),
    ConfigMap {
        changed: Arc<Notify>,
        _watches: WatchSet,
        _listener: Arc<Listener>,
    },
    Until(Instant),
    /// Whichever changes first, if any.
    Any(Vec<SourceWatch>),
}

impl SourceWatch {
    /// Whether it sees at once when a fault is mended.
    pub fn is_of_files(&self) -> bool {
        match self {
            Self::Any(watches) => !watches.is_empty() && watches.iter().all(Self::is_of_files),
            other => matches!(other, Self::File(_)),
        }
    }

    pub async fn changed(&mut self) {
        match self {
            Self::File(file) => file.changed().await,
            Self::ConfigMap { changed, .. } => changed.notified().await,
            Self::Until(due) => tokio::time::sleep_until(*due).await,
            Self::Any(watches) if watches.is_empty() => std::future::pending().await,
            Self::Any(watches) => _ = select_all(watches.iter_mut().map(|watch| Box::pin(watch.changed()))).await,
        }
    }
}

/// Polling works alike on every file system, and follows the symlinks of a mounted ConfigMap.
pub struct FileWatch {
    paths: Vec<PathBuf>,
    seen: Vec<Version>,
}

type Version = Option<(u64, u64, i64, i64)>;

impl FileWatch {
    /// Create it before reading the files, so that no change is missed.
    pub fn new(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let paths: Vec<PathBuf> = paths.into_iter().collect();
        Self { seen: paths.iter().map(|path| version(path)).collect(), paths }
    }

    /// Waits until a file has changed and then stopped changing. Safe to cancel.
    pub async fn changed(&mut self) {
        let mut last = self.seen.clone();
        while !self.paths.is_empty() {
            tokio::time::sleep(POLL).await;
            let current: Vec<Version> = self.paths.iter().map(|path| version(path)).collect();
            if current != self.seen && current == last {
                self.seen = current;
                return;
            }
            last = current;
        }
        std::future::pending().await
    }

    pub fn has_changed(&self) -> bool {
        !self.paths.iter().map(|path| version(path)).eq(self.seen.iter().copied())
    }

    /// The inode and the length of each file, as last seen.
    pub fn sizes(&self) -> Vec<Option<(u64, u64)>> {
        self.seen.iter().map(|version| version.map(|(inode, length, ..)| (inode, length))).collect()
    }
}

/// That of a folder has a hash of its entries' in place of the inode.
fn version(path: &Path) -> Version {
    let of = |metadata: std::fs::Metadata| (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
    let metadata = std::fs::metadata(path).ok()?;
    if !metadata.is_dir() {
        return metadata.is_file().then(|| of(metadata));
    }
    let mut hasher = DefaultHasher::new();
    for entry in super::folder::entries(path).flatten() {
        (entry.path(), entry.metadata().ok().map(of)).hash(&mut hasher);
    }
    Some((hasher.finish(), 0, 0, 0))
}
