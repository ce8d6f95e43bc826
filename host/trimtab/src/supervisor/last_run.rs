//! Tells a file's host whether it starts with what it last ran, since it has no status to ask.

use std::path::PathBuf;

use trimtab_contract::digest;

use super::shared::Shared;

/// Holds only a digest. Without it a start counts as a change, which is the careful reading.
pub struct LastRun {
    path: PathBuf,
    noted: Option<String>,
}

/// In the cache, and with no extension yet.
pub fn path(shared: &Shared, reconciler: &str) -> PathBuf {
    let key = digest(format!("{} {} {reconciler}", shared.cluster.api.address(), shared.cluster.shard).as_bytes());
    shared.loader.cache_folder().join(key.trim_start_matches("sha256:"))
}

impl LastRun {
    pub fn of(shared: &Shared, reconciler: &str) -> Self {
        let path = path(shared, reconciler).with_extension("ran");
        Self { noted: std::fs::read_to_string(&path).ok(), path }
    }

    pub fn was(&self, approval: &str) -> bool {
        self.noted.as_deref() == Some(approval)
    }

    /// Call it once every parent has run with that module and spec.
    pub fn note(&mut self, approval: String) {
        if !self.was(&approval) {
            let _ = std::fs::write(&self.path, &approval);
            self.noted = Some(approval);
        }
    }
}
