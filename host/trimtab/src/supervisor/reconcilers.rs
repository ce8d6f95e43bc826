//! The Reconcilers that a host runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use trimtab_cluster::{Claims, Cluster};
use trimtab_plugins::Loader;

use super::active_config::ActiveConfig;
use super::handle::ReconcilerHandle;
use super::shared::{Options, Shared};

pub struct Supervisor {
    pub shared: Arc<Shared>,
    pub handles: Mutex<BTreeMap<String, ReconcilerHandle>>,
    /// Whether `handles` is known to be complete.
    pub has_reconcilers: Mutex<bool>,
}

impl Supervisor {
    pub fn new(cluster: Arc<Cluster>, claims: Arc<Claims>, loader: Loader, options: Options) -> Arc<Self> {
        let (loader, options) = (loader.into(), options.into());
        let shared =
            Arc::new(Shared { cluster, claims, loader, options, tasks: Default::default(), stop: Default::default() });
        Arc::new(Self { shared, handles: Mutex::default(), has_reconcilers: Mutex::default() })
    }

    /// `None` if there is no such Reconciler, and `Some(None)` while it cannot run.
    pub fn active_config(&self, reconciler: &str) -> Option<Option<ActiveConfig>> {
        self.handles.lock().get(reconciler).map(ReconcilerHandle::active)
    }

    pub fn active_configs(&self) -> Vec<ActiveConfig> {
        self.handles.lock().values().filter_map(ReconcilerHandle::active).collect()
    }

    /// Lets the reconciles in flight finish.
    pub async fn drain(&self) {
        self.shared.stop.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
        self.shared.cluster.events.flush().await;
    }
}
