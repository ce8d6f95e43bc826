//! What a reconcile runs on. It takes a setup when it starts and keeps it, so a swap never reaches into it.

use std::sync::Arc;

use super::Revision;
use crate::cluster::Cached;
use crate::modules::Module;

#[derive(Clone)]
pub struct Setup {
    pub revision: Arc<Revision>,
    /// Absent if the only module is held or cannot be had.
    pub stable: Option<Module>,
    /// For the parents that the spec's `rollout.canary` covers.
    pub canary: Option<Module>,
    /// Whether the absent module would have something to say before a parent goes.
    pub has_finalize_hook: bool,
    /// Its preview gate is off, which never stands in the way of clean-up.
    pub only_deletions: bool,
}

impl Setup {
    pub fn module_for(&self, parent: &Cached) -> Option<&Module> {
        let covered =
            |_: &&Module| self.revision.spec().rollout.canary.as_ref().is_some_and(|canary| canary.covers(parent));
        self.canary.as_ref().filter(covered).or(self.stable.as_ref())
    }

    pub fn digests(&self) -> impl Iterator<Item = &str> {
        self.stable.iter().chain(&self.canary).map(|module| module.digest())
    }
}
