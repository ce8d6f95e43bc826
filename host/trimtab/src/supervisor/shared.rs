//! What all Reconcilers of a host share.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use trimtab_cluster::{Claims, Cluster, Election, Leadership};
use trimtab_plan::{Backoff, Selector};
use trimtab_plugins::Loader;
use trimtab_spec::Gates;

/// The back-off for all of the supervisor's retries.
pub const RETRIES: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };

#[derive(Clone)]
pub struct Shared {
    pub cluster: Arc<Cluster>,
    pub claims: Arc<Claims>,
    pub loader: Arc<Loader>,
    pub options: Arc<Options>,
    pub tasks: TaskTracker,
    pub stop: CancellationToken,
}

impl Shared {
    /// As one Reconciler sees it, whose every write depends on its own claim.
    pub fn under(&self, leadership: Leadership) -> Arc<Self> {
        Arc::new(Self { cluster: self.cluster.under(leadership), ..self.clone() })
    }
}

pub struct Options {
    pub gates: Gates,
    /// Every change takes effect at once, with no trial, waves or brake, so that its author sees what it does.
    pub developing: bool,
    /// The log has one line for each reconcile, in place of one for each write.
    pub summarizes: bool,
    /// Which Reconcilers are this host's, by their labels.
    pub selector: Selector,
    pub election: Option<Election>,
}

impl Options {
    pub fn new(gates: Gates) -> Self {
        Self { gates, developing: false, summarizes: false, selector: Selector::default(), election: None }
    }
}
