//! What its source says that a Reconciler should be.

use std::sync::Arc;

use serde_json::Value;
use trimtab_plan::Object;
use trimtab_spec::Reconciler;

#[derive(Clone, PartialEq)]
pub enum Wanted {
    FromFile(Arc<Reconciler>),
    /// The object, with nothing in its status but the request, so that the host's own writes are no news.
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
