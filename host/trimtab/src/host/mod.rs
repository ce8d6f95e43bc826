//! The host: starts, changes and stops Reconcilers.

mod departure;
mod deployment;
mod election;
mod files;
mod health;
mod in_cluster;
mod listen;
mod permissions;
mod rollout;
mod runner;
mod state;
mod stored;
mod writers;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use election::Election;
pub use files::Files;
pub use in_cluster::{NO_CRD, run_in_cluster};
pub use listen::{accept, serve};
use parking_lot::Mutex;
pub use stored::{reconciler_url, set_reconciler_finalizer};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use writers::Writers;

use trimtab_plan::Selector;

use self::runner::Runner;
use crate::cluster::Cluster;
use crate::controller::Setup;
use crate::modules::Modules;
use crate::spec::Gates;

pub struct Options {
    pub gates: Gates,
    /// A module that fails takes over all the same, so that its author sees the failure. Deletions still hold it.
    pub developing: bool,
    /// Which Reconcilers are this host's, by their labels.
    pub selector: Selector,
    pub election: Option<Election>,
}

pub struct Host {
    pub cluster: Arc<Cluster>,
    pub modules: Modules,
    pub options: Options,
    runners: Mutex<BTreeMap<String, Runner>>,
    /// Whether `runners` is known to be complete.
    has_reconcilers: Mutex<bool>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Options {
    pub fn new(gates: Gates) -> Self {
        Self { gates, developing: false, selector: Selector::default(), election: None }
    }
}

impl Host {
    pub fn new(cluster: Arc<Cluster>, modules: Modules, options: Options) -> Arc<Self> {
        let (tasks, stop) = (TaskTracker::new(), CancellationToken::new());
        Arc::new(Self {
            cluster,
            modules,
            options,
            runners: Mutex::default(),
            has_reconcilers: Mutex::default(),
            tasks,
            stop,
        })
    }

    /// `None` if there is no such Reconciler, and `Some(None)` while it cannot run.
    pub fn setup_of(&self, reconciler: &str) -> Option<Option<Setup>> {
        self.runners.lock().get(reconciler).map(|runner| (runner.setup)())
    }

    pub fn setups(&self) -> Vec<Setup> {
        self.runners.lock().values().filter_map(|runner| (runner.setup)()).collect()
    }

    /// Lets the reconciles in flight finish.
    pub async fn drain(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.cluster.events.flush().await;
    }
}
