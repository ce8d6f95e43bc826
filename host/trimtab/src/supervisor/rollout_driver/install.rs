//! Binds the specs that the status names, loads their modules, and hands both to the controller.

use std::sync::Arc;

use tracing::{error, info};
use trimtab_controller::{BindError, BoundSpec, Trust};
use trimtab_plugins::Module;
use trimtab_spec::{Reconciler, Record, Spec, dependents_fault};

use super::{RolloutDriver, with_spec};
use crate::supervisor::active_config::{ActiveCandidate, ActiveConfig};
use crate::supervisor::readiness::NotReady;
use crate::supervisor::release::release_parents;

impl RolloutDriver {
    /// Keeps running the accepted spec, bound again in case its kinds have changed.
    pub(super) async fn keep_accepted(&mut self) -> Result<(), NotReady> {
        let Some(accepted) = self.accepted.clone() else { return Ok(()) };
        let bound = self.bind_accepted(accepted).await?;
        self.install(bound, None).await
    }

    pub(super) async fn bind_accepted(&mut self, accepted: Arc<Reconciler>) -> Result<Arc<BoundSpec>, BindError> {
        let bound = BoundSpec::bind(accepted, &self.shared.cluster, true).await;
        if matches!(bound, Err(BindError::NotServed { .. })) {
            self.activate(None);
        }
        bound
    }

    /// Runs what the status says. If the module cannot be loaded, finalizers still run.
    pub(super) async fn install(&mut self, bound: Arc<BoundSpec>, offered: Option<Module>) -> Result<(), NotReady> {
        let (status, offered) = (&self.status, offered.as_ref());
        let module = async |record: Option<&Record>, spec: &Spec| {
            let module = match offered.zip(record).filter(|(module, record)| record.digest == module.digest()) {
                Some((offered, record)) => Some(offered.with_settings_of(&record.source)),
                None => self.modules.recall(record).await?,
            };
            module.map(|module| module.with_endpoints_of(spec).map_err(NotReady::invalid)).transpose()
        };
        let stable = module(status.plugin.as_ref(), bound.spec()).await;
        let (mut candidate, mut loaded) = (None, Ok(()));
        if let Some((offered, progress)) = status.candidate.as_ref().zip(status.rollout.as_ref()) {
            let module = module(Some(&offered.module), &progress.spec).await;
            loaded = module
                .as_ref()
                .map(drop)
                .map_err(Clone::clone)
                .or_else(|fault| if status.is_under_way() { Err(fault) } else { Ok(()) });
            candidate = Some(ActiveCandidate {
                bound: BoundSpec::bind(with_spec(&bound.reconciler, &progress.spec), &self.shared.cluster, true)
                    .await?,
                module: module.unwrap_or_default(),
                phase: offered.phase,
                progress: progress.clone().into(),
                approval: offered.approval(),
            });
        }
        let record = status.plugin.as_ref().or(status.candidate.as_ref().map(|candidate| &candidate.module));
        let active = ActiveConfig {
            bound,
            stable: stable.clone().unwrap_or_default(),
            candidate,
            finalizes: record.is_none_or(|record| record.finalizes),
        };
        self.modules.loaded = active.modules().cloned().collect();
        self.is_behind_status = false;

        let old = self.active();
        // At the end of its waves, or in a host that follows another's decisions, no trial has seen all of this output.
        let has_changed = |old: &ActiveConfig| {
            old.stable != active.stable || old.bound.spec().dependents != active.bound.spec().dependents
        };
        let revision = active.stable_revision();
        if old.as_ref().is_some_and(has_changed) && (!revision.can_be_tried() || revision.may_hide_output()) {
            self.trust.get_or_insert(Trust::Untried);
        }
        if let Some(change) = active.change_from(old.as_ref()).or(self.trust.map(|_| String::new())) {
            self.activate(Some(active.clone()));
            let reconciler = active.bound.name();
            if !change.is_empty() {
                info!(reconciler, "{change}");
                dependents_fault(&active.bound.policy.dependents)
                    .inspect(|fault| error!(reconciler, "{fault}; outputs with that kind are not written"));
            }
        }
        let kept = active.bound.spec().resource.namespaces.as_ref();
        if let (Some(old), Some(kept), true) = (old, kept, self.controller.is_active())
            && old.bound.spec().resource.namespaces.as_ref() != Some(kept)
            && let Err(error) = release_parents(&self.shared, &old.bound.reconciler, kept).await
        {
            error!(reconciler = old.bound.name(), "cannot release the parents that it no longer watches: {error:#}");
        }
        stable.and(loaded)
    }

    fn activate(&mut self, active: Option<ActiveConfig>) {
        self.metrics.set_plugins(active.iter().flat_map(ActiveConfig::modules).map(Module::digest));
        let brakes = !self.shared.options.developing;
        self.controller.install(active.as_ref().map(|active| active.for_controller(brakes)), self.trust.take());
        self.waves.config_changed(active.as_ref());
        *self.active.lock() = active;
    }
}
