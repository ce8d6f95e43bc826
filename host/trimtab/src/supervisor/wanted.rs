//! The desired state of a Reconciler, from a file or from the cluster.

use std::sync::Arc;

use serde_json::Value;
use trimtab_plan::Object;
use trimtab_spec::Reconciler;

#[derive(Clone, PartialEq)]
pub enum Wanted {
    FromFile(Arc<Reconciler>),
    /// The object with only `request` left in its status, so that the host's own status writes are not seen as changes.
    FromCluster(Arc<Value>),
    Removed,
    /// It no longer matches `--selector`, so another host may go on with it.
    Elsewhere,
}

impl Wanted {
    pub fn is_end(&self) -> bool {
        match self {
            Self::FromCluster(object) => object.is_terminating(),
            Self::FromFile(_) => false,
            Self::Removed | Self::Elsewhere => true,
        }
    }
}
