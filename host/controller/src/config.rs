//! What a controller runs. A reconcile keeps the one that it started with, so a swap never changes it midway.

use std::sync::Arc;

use crate::bound_spec::BoundSpec;
use crate::rollout::{Revision, Split};

#[derive(Clone)]
pub struct ControllerConfig {
    pub stable: Revision,
    pub split: Option<Split>,
    /// Without the brake, every deletion goes ahead at once.
    pub brakes: bool,
}

impl ControllerConfig {
    /// The newest first.
    pub(crate) fn bounds(&self) -> impl Iterator<Item = &Arc<BoundSpec>> {
        self.split.iter().map(|split| &split.new.bound).chain([&self.stable.bound])
    }

    pub(crate) fn newest(&self) -> &Arc<BoundSpec> {
        self.split.as_ref().map_or(&self.stable.bound, |split| &split.new.bound)
    }
}
