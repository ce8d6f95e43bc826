//! The spec and the modules that a Reconciler runs now.

use std::sync::Arc;

use trimtab_controller::{BoundSpec, ControllerConfig, NoPlugin, OnlyFinalizers, Plugin};
use trimtab_plugins::Module;

#[derive(Clone)]
pub struct ActiveConfig {
    pub bound: Arc<BoundSpec>,
    /// Absent if the only module is held or cannot be loaded.
    pub stable: Option<Module>,
    /// For the parents that the spec's `rollout.canary` covers.
    pub canary: Option<Module>,
    /// Whether the stable module has a `finalize` hook. This is known even if the module is not loaded.
    pub finalizes: bool,
    /// Its preview gate is off, so parents are finalized and not synced.
    pub only_finalizers: bool,
}

impl ActiveConfig {
    pub fn for_controller(&self) -> ControllerConfig {
        let stable: Arc<dyn Plugin> = match self.stable.clone() {
            Some(module) if self.only_finalizers => Arc::new(OnlyFinalizers(module)),
            Some(module) => Arc::new(module),
            None => Arc::new(NoPlugin { finalizes: self.finalizes }),
        };
        ControllerConfig {
            bound: self.bound.clone(),
            stable,
            canary: self.canary.clone().map(|one| Arc::new(one) as _),
        }
    }

    pub fn digests(&self) -> impl Iterator<Item = &str> {
        self.stable.iter().chain(&self.canary).map(Module::digest)
    }
}
