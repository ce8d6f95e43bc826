//! What a file's host takes from the record of earlier runs, and leaves there for later ones.

use std::sync::Arc;

use serde_json::json;
use tracing::error;
use trimtab_cluster::Territory;
use trimtab_controller::{BindError, BoundSpec};
use trimtab_spec::{Reconciler, Record, Spec};

use super::RolloutDriver;
use crate::supervisor::active_config::ActiveConfig;
use crate::supervisor::readiness::NotReady;
use crate::supervisor::record;
use crate::supervisor::release::release_parents_of;
use crate::supervisor::scope::{Scope, check_start};
use crate::supervisor::wanted::Wanted;

impl RolloutDriver {
    /// Why a file's host may not start with this spec, since it would abandon what an earlier run made.
    pub(super) async fn check_start(&mut self, new: &Arc<BoundSpec>) -> Result<Option<String>, NotReady> {
        if self.last_run.is_none() || self.status.plugin.is_some() {
            return Ok(None);
        }
        let (cluster, territory) =
            (&self.shared.cluster, Wanted::FromFile(new.reconciler.clone()).territory(new.name(), None));
        let neighbours = self.shared.claims.neighbours(&territory);
        let earlier = self.recorder.load(territory.clone()).await.map_err(BindError::Api)?.scopes;
        let why = check_start(&earlier, new, cluster, &neighbours).await;
        self.earlier = earlier.into_iter().filter(|scope| scope.is_narrowed_by(new.spec())).collect();
        Ok(why)
    }

    /// A standby cannot follow a handler's waves. The record shows whether the last leader has ended them.
    pub async fn catch_up_with(&mut self, recorded: &str) {
        let Some((candidate, progress)) = self.status.candidate.as_ref().zip(self.status.rollout.as_ref()) else {
            return;
        };
        let is_done =
            progress.spec.plugin.is_unconfined() && plugin_digest(&candidate.module, &progress.spec) == recorded;
        if is_done && self.status.is_under_way() {
            self.status.finish();
            self.follow_accepted_spec();
            let _ = self.keep_accepted().await;
        }
    }

    /// Notes what a file's host runs. One that is held at its start leaves the record as it was.
    pub(super) async fn update_record(&mut self, active: &ActiveConfig) {
        let runs = self.status.plugin.is_some() || self.status.is_under_way();
        if self.last_run.is_none() || !runs || !self.controller.is_active() {
            return;
        }
        let newest = active.bounds().last().unwrap_or(&active.bound);
        let (territory, mut scopes) =
            (self.territory(&newest.reconciler), Vec::from_iter(active.bounds().map(|bound| Scope::of(bound))));
        scopes.dedup();
        if let Some(earlier) = self.earlier.last() {
            let (name, mut kept) = (newest.name(), Vec::from_iter(territory.namespaces.iter().cloned()));
            kept.extend(self.shared.claims.neighbours(&territory).into_iter().flat_map(|one| one.namespaces));
            if let Err(error) = release_parents_of(&self.shared, name, &earlier.to_spec(), &kept).await {
                error!(reconciler = name, "cannot release the parents that it no longer watches: {error:#}");
            }
            self.earlier.pop();
        }
        let plugin = self.status.plugin.as_ref().map(|running| plugin_digest(running, active.bound.spec()));
        let change = |record: &mut record::Record| {
            (record.territory, record.scopes) = (territory, scopes);
            plugin.into_iter().for_each(|plugin| record.plugin = plugin);
        };
        self.recorder.update(change).await;
    }

    fn territory(&self, wanted: &Arc<Reconciler>) -> Territory {
        Wanted::FromFile(wanted.clone()).territory(wanted.name(), self.accepted.as_deref())
    }
}

/// Stands for all that decides what a handler's parents get, as far as the host can know.
pub(super) fn plugin_digest(module: &Record, spec: &Spec) -> String {
    trimtab_contract::digest(json!([module.digest, spec.dependents]).to_string().as_bytes())
}
