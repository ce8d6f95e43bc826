//! The brake's count of recent deletions, as it outlives the process. Every later release must read this form.

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

/// By kind, as in `Job.batch`.
pub type RecentLosses = BTreeMap<String, KindLosses>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct KindLosses {
    /// How many objects were to remain. Any more have made up for a loss since, so creations need no write.
    pub left: usize,
    /// Seconds since 1970, and how many objects were let go up to then.
    pub deleted: Vec<(i64, usize)>,
}

pub trait LossStore: Send + Sync {
    /// Returns false if it should be tried again.
    fn store(&self, losses: RecentLosses) -> BoxFuture<'_, bool>;
}
