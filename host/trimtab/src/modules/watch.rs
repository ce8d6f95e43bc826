//! Notices when a source may offer something new.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::Modules;
use crate::cluster::{Filter, Listener, WatchSet};
use crate::spec::{PluginSpec, Source};

const POLL: Duration = Duration::from_millis(200);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(300);

pub enum SourceWatch {
    File(FileWatch),
    ConfigMap { changed: Arc<Notify>, _watches: WatchSet, _listener: Arc<Listener> },
    Until(Instant),
    Never,
}

impl Modules {
    /// Call it before reading the source, so that no change falls between the two.
    pub async fn watch(&self, spec: &PluginSpec) -> SourceWatch {
        let interval = spec.interval.map_or(DEFAULT_INTERVAL, |interval| interval.0);
        let polled = SourceWatch::Until(Instant::now() + interval.mul_f64(0.9 + fastrand::f64() / 10.0));
        match self.check(spec).and_then(|()| spec.source()) {
            Ok(Source::File(_) | Source::Exec(_) | Source::Http(_)) => {
                let finalizer = spec.whitebox.as_ref().and_then(|habits| habits.finalizer.as_ref());
                let files = [spec].into_iter().chain(finalizer).filter_map(|spec| spec.file.as_ref());
                SourceWatch::File(FileWatch::new(files.map(|file| self.place(file))))
            }
            Ok(Source::Oci(reference)) if reference.digest.is_none() => polled,
            Ok(Source::Url(_)) if spec.pin().is_none() => polled,
            Ok(Source::ConfigMap(source)) => {
                let Ok(Some(info)) = self.cluster.catalog.kind_if_served("v1", "ConfigMap").await else {
                    return polled;
                };
                let watches = self.cluster.watches.open(
                    &info,
                    Some([source.namespace.clone()].into()),
                    Filter::Named(source.name.clone()),
                );
                watches.started().await;
                let changed = Arc::new(Notify::new());
                let notify = changed.clone();
                let listener: Arc<Listener> = Arc::new(move |_| notify.notify_one());
                watches.listen(&listener);
                SourceWatch::ConfigMap { changed, _watches: watches, _listener: listener }
            }
            _ => SourceWatch::Never,
        }
    }
}

impl SourceWatch {
    pub async fn changed(&mut self) {
        match self {
            Self::File(file) => file.changed().await,
            Self::ConfigMap { changed, .. } => changed.notified().await,
            Self::Until(due) => tokio::time::sleep_until(*due).await,
            Self::Never => std::future::pending().await,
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
    /// Make it before reading the file, so that no change falls between the two.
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

fn version(path: &Path) -> Version {
    let metadata = std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file)?;
    Some((metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
}
