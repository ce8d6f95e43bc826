//! The supervisor's handle on the task of one Reconciler.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use trimtab_controller::Metrics;

use super::active_config::ActiveConfig;
use super::converters::Loaded;
use super::readiness::State;
use super::shared::Shared;
use super::task::ReconcilerTask;
use super::wanted::Wanted;

pub struct ReconcilerHandle {
    pub wanted: watch::Sender<Wanted>,
    /// `None` while it starts.
    pub state: watch::Receiver<Option<State>>,
    /// The whole object in the cluster, for a host that follows another host's rollout decisions.
    pub object: watch::Sender<Arc<Value>>,
    pub metrics: Arc<Metrics>,
    pub converter: Loaded,
    active: Weak<Mutex<Option<ActiveConfig>>>,
}

impl ReconcilerHandle {
    /// `in_cluster` is the object as the cluster has it, if that is where the Reconciler is from.
    /// With `quiet_start`, the caller reports it if the Reconciler is refused at the start.
    pub fn start(
        shared: &Arc<Shared>,
        name: &str,
        wanted: Wanted,
        in_cluster: Option<&Value>,
        quiet_start: bool,
    ) -> Self {
        let metrics = Arc::new(Metrics::default());
        let claim = shared.claims.claim(wanted.territory(name, None));
        let ((wanted, specs), (state, states)) = (watch::channel(wanted), watch::channel(None));
        let object = watch::Sender::new(Arc::new(in_cluster.cloned().unwrap_or_default()));
        let task = ReconcilerTask::new(
            shared,
            (name, claim),
            in_cluster,
            object.subscribe(),
            metrics.clone(),
            state,
            quiet_start,
        );
        let active = task.share_active();
        shared.tasks.spawn(task.run(specs));
        Self { wanted, state: states, object, metrics, converter: Loaded::default(), active }
    }

    pub fn active(&self) -> Option<ActiveConfig> {
        self.active.upgrade()?.lock().clone()
    }

    /// Its task has ended although it is still wanted.
    pub fn has_died(&self) -> bool {
        self.wanted.is_closed() && !self.wanted.borrow().is_end()
    }

    pub fn want(&self, wanted: Wanted) {
        self.wanted.send_if_modified(|known| std::mem::replace(known, wanted.clone()) != wanted);
    }
}
