//! Cleans up after a Reconciler that is removed.

use std::sync::Arc;

use tokio::sync::watch;
use tracing::{error, info};
use trimtab_spec::{Reconciler, Status};

use super::module_keeper::ModuleKeeper;
use super::recorder::Recorder;
use super::release::release_parents;
use super::shared::Shared;
use super::status_writer::StatusWriter;
use super::wanted::Wanted;

/// What is left of a Reconciler that no longer reconciles.
pub struct Teardown<'d> {
    pub shared: &'d Shared,
    pub name: &'d str,
    pub status_writer: Option<StatusWriter>,
    pub keeper: Option<ModuleKeeper>,
    pub recorder: Arc<Recorder>,
    pub status: Status,
    pub accepted: Option<Arc<Reconciler>>,
}

impl Teardown<'_> {
    pub async fn carry_out(mut self, mut specs: watch::Receiver<Wanted>) {
        let leadership = &self.shared.cluster.leadership;
        loop {
            let (last, term) = (specs.borrow().clone(), leadership.term());
            match (&last, term) {
                (Wanted::Elsewhere, _) => {
                    return info!(reconciler = self.name, "left to another host, since --selector no longer matches");
                }
                // A standby waits, and takes over if the leader dies before the clean-up is done.
                (Wanted::FromCluster(_), None) => tokio::select! {
                    _ = leadership.next_term() => {}
                    _ = specs.wait_for(|wanted| !matches!(wanted, Wanted::FromCluster(_))) => return,
                },
                (_, None) => return,
                _ if leadership.during(term, self.release(&last)).await.is_some() => {
                    return info!(reconciler = self.name, "removed; its dependents stay");
                }
                _ => {}
            }
        }
    }

    async fn release(&mut self, last: &Wanted) {
        self.recorder.remove().await;
        match (last, self.status_writer.as_mut().filter(|_| self.shared.cluster.shard.is_first()), &self.accepted) {
            (Wanted::FromCluster(object), Some(status_writer), _) => {
                if let Some(keeper) = &self.keeper {
                    keeper.remove_all().await;
                }
                status_writer.tear_down(object, &self.status).await
            }
            (_, _, Some(accepted)) => {
                let released = release_parents(self.shared, accepted, &[]).await;
                released
                    .unwrap_or_else(|error| error!(reconciler = self.name, "cannot release its parents: {error:#}"));
            }
            _ => {}
        }
    }
}
