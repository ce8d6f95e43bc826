//! What a controller runs. A reconcile keeps the one that it started with, so a swap never changes it midway.

use std::sync::Arc;

use trimtab_cluster::Cached;
use trimtab_contract::digest;
use trimtab_spec::Canary;

use crate::bound_spec::BoundSpec;
use crate::plugin::Plugin;

#[derive(Clone)]
pub struct ControllerConfig {
    pub bound: Arc<BoundSpec>,
    pub stable: Arc<dyn Plugin>,
    /// For the parents that the spec's `rollout.canary` covers.
    pub canary: Option<Arc<dyn Plugin>>,
}

impl ControllerConfig {
    pub fn plugin_for(&self, parent: &Cached) -> &dyn Plugin {
        let is_covered = || self.bound.spec().rollout.canary.as_ref().is_some_and(|canary| is_canary(canary, parent));
        &**self.canary.as_ref().filter(|_| is_covered()).unwrap_or(&self.stable)
    }
}

/// The same parents every time, on every host.
pub fn is_canary(canary: &Canary, parent: &Cached) -> bool {
    let digest = digest(parent.key.to_string().as_bytes());
    let bucket = u32::from_str_radix(&digest[digest.len() - 8..], 16).unwrap_or(0) % 100;
    canary.selector.matches(|key| parent.label(key)) && bucket < canary.percent.unwrap_or(100)
}
