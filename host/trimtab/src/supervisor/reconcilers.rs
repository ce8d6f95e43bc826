//! The Reconcilers that a host runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::warn;
use trimtab_cluster::{Claims, Cluster};
use trimtab_plugins::Loader;

use super::active_config::ActiveConfig;
use super::handle::ReconcilerHandle;
use super::shared::{Options, Shared};

/// Within the 30 seconds that Kubernetes gives a pod by default.
const DRAIN_TIME: Duration = Duration::from_secs(25);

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

    /// Lets the reconciles in flight finish, and then gives up the claims. Returns whether they did finish.
    pub async fn stop(&self, interrupted: impl Future<Output = ()>) -> bool {
        let drained = tokio::select! {
            () = self.drain() => true,
            () = tokio::time::sleep(DRAIN_TIME) => {
                warn!("some reconciles are left to the next start");
                false
            }
            () = interrupted => false,
        };
        if drained {
            self.shared.claims.released().await;
        }
        drained
    }

    async fn drain(&self) {
        self.shared.stop.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
        self.shared.cluster.events.flush().await;
    }
}
