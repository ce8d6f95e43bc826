//! Decides whether the wanted spec and module may take over.

use std::sync::Arc;

use trimtab_cluster::{Cached, Cluster};
use trimtab_controller::{Baseline, BindError, BoundSpec, Plugin, Revision, Trust, Uncalled, trial};
use trimtab_plugins::Module;
use trimtab_spec::{PROMOTE, Reconciler, Record, Spec, TrialResult};

use super::RolloutDriver;
use super::across_runs::plugin_digest;
use crate::supervisor::conversion_trial::try_conversion;
use crate::supervisor::readiness::{NotReady, ReadyReason};
use crate::supervisor::wave_driver::for_all_shards;

impl RolloutDriver {
    pub async fn converge(&mut self, wanted: Result<Arc<Reconciler>, NotReady>) {
        (self.modules.outage, self.stalled) = (None, None);
        let _keeps_its_watches = self.awaiting_watches.take();
        let keeps_more = wanted.as_ref().is_ok_and(|wanted| self.accept_retention(wanted));
        // Start the last good Reconciler first, since a download or a trial may take long.
        if (keeps_more || self.active().is_none()) && self.status.plugin.is_some() {
            // That is not yet the spec that was promoted.
            let trust = self.trust.take();
            let _ = self.keep_accepted().await;
            self.trust = trust;
        }
        self.fault = async { self.try_wanted(wanted?).await }.await.err();
        self.promoted = None;
        if self.fault.is_some() {
            self.stalled = self.keep_accepted().await.err().filter(|stalled| Some(stalled) != self.fault.as_ref());
        }
    }

    /// Accepts at once any change that keeps more dependents, even if the rest of the spec is refused.
    /// Returns whether there was one.
    fn accept_retention(&mut self, wanted: &Reconciler) -> bool {
        let Some(accepted) = &self.accepted else { return false };
        let mut retaining = Reconciler::clone(accepted);
        let in_rollout = self.status.rollout.iter_mut().flat_map(|progress| &mut progress.spec.dependents);
        for entry in retaining.spec.dependents.iter_mut().chain(in_rollout) {
            wanted.spec.dependents.iter().for_each(|wanted| entry.keep_as_much_as(wanted));
        }
        let has_changed = retaining.spec != accepted.spec;
        if has_changed {
            (self.status.accepted_spec, self.accepted) = (Some(retaining.spec.clone()), Some(retaining.into()));
        }
        has_changed
    }

    async fn try_wanted(&mut self, wanted: Arc<Reconciler>) -> Result<(), NotReady> {
        let (spec, accepted) = (&wanted.spec, self.accepted.as_ref().map(|accepted| &accepted.spec));
        self.check_spec(&wanted)?;
        let may_have_resources = accepted.into_iter().chain([spec]).any(Spec::suits_external_resource);
        let (running, cluster) = (accepted == Some(spec), self.shared.cluster.clone());
        let (offered, bound) = tokio::join!(
            self.modules.offered(&spec.plugin, &self.status),
            BoundSpec::bind(wanted.clone(), &cluster, running)
        );
        let ((record, module), bound) = (offered?, bound?);

        if may_have_resources && module.external().is_none() {
            Box::pin(require_no_resources(&bound, &cluster)).await?;
        }
        let module = module.fitted_to(&bound).map_err(NotReady::invalid)?;
        let abandonment = Box::pin(self.check_start(&bound)).await?;
        let is_restart = self.status.plugin.is_none()
            && abandonment.is_none()
            && self.last_run.as_ref().is_some_and(|last_run| last_run.was(&record.approval_under(spec)));
        let is_promoted = !is_restart && self.is_promoted(&bound, &record, &module, abandonment.is_some()).await?;
        let mut status = self.status.clone();
        let new = Revision { bound: bound.clone(), plugin: Arc::new(module.clone()) };
        if status.offer(&record, spec, is_promoted || is_restart || self.shared.options.developing) {
            let is_new_module = !status.plugin.as_ref().is_some_and(|running| running.is_same(&record));
            let running = self.status.plugin.as_ref().zip(self.accepted.as_ref());
            let before =
                running.map_or_else(|| self.recorder.current().plugin, |(old, of)| plugin_digest(old, &of.spec));
            let is_known_to_differ = !before.is_empty() && before != plugin_digest(&record, spec);
            let held = match (abandonment, self.active()) {
                // The objects may go, or another host may take them on.
                (Some(why), _) => Some(TrialResult::Held { why, may_pass: true }),
                (None, Some(active)) => Box::pin(try_conversion(&self.shared.cluster, &active, &module, &bound)).await,
                (None, None) => None,
            };
            let result = match held {
                Some(held) => held,
                None => self.run_trial(&new, Baseline { old: None, is_new_module, is_known_to_differ }).await?,
            };
            let is_untried = self.status.plugin.is_none() || !new.can_be_tried() || new.may_hide_output();
            if is_untried && (self.status.plugin.is_none() || matches!(result, TrialResult::AtOnce)) {
                self.trust = Some(Trust::Untried);
            }
            status.tried(&record, spec, result);
        } else if is_promoted && status.candidate.is_none() && self.promoted.is_none() {
            let is_news = self.accepted.as_ref() != Some(&wanted) || status.plugin != self.status.plugin;
            self.trust = is_news.then_some(Trust::Promoted);
        }
        let is_set_aside = status.candidate.as_ref().is_some_and(|candidate| candidate.is_set_aside());
        if is_set_aside && !running && !is_promoted {
            self.try_spec_alone(&bound, &record).await?;
        }
        self.status = status;
        // Until all parents have it, the accepted spec stays too, since the new one may only work with its module.
        if self.status.candidate.is_some() && self.status.plugin.is_some() && !is_set_aside {
            let accepted = self.accepted.clone().unwrap_or(wanted);
            let bound = self.bind_accepted(accepted).await?;
            return self.install(bound, Some(module)).await;
        }
        (self.status.accepted_spec, self.accepted) = (Some(spec.clone()), Some(wanted));
        self.install(bound, Some(module)).await
    }

    fn check_spec(&self, wanted: &Reconciler) -> Result<(), NotReady> {
        let (spec, accepted) = (&wanted.spec, self.accepted.as_ref().map(|accepted| &accepted.spec));
        if let Some(old) =
            accepted.map(|old| old.resource.group_kind()).filter(|old| *old != spec.resource.group_kind())
        {
            return Err(NotReady::invalid(format!(
                "spec.resource cannot change from {old}; give the Reconciler another name"
            )));
        }
        let gated = self.shared.options.gates.check(wanted, accepted);
        gated.map_err(|message| NotReady { reason: ReadyReason::PreviewRequired, message })?;
        self.shared.loader.check(&spec.plugin).map_err(|error| NotReady::invalid(error.to_string()))
    }

    /// While the offered module is set aside, a new spec is for the one that runs.
    async fn try_spec_alone(&mut self, bound: &Arc<BoundSpec>, offered: &Record) -> Result<(), NotReady> {
        let Some(active) = self.active() else { return Ok(()) };
        let new = Revision { bound: bound.clone(), ..active.stable_revision() };
        let TrialResult::Held { why, may_pass } = self.run_trial(&new, Baseline::default()).await? else {
            return Ok(());
        };
        let approval = offered.approval_under(bound.spec());
        let message = format!("the new spec is held: {why}; the annotation {PROMOTE}: {approval} lets it take over");
        Err(NotReady { reason: if may_pass { ReadyReason::WatchFailed } else { ReadyReason::Held }, message })
    }

    async fn is_promoted(
        &mut self,
        bound: &Arc<BoundSpec>,
        record: &Record,
        module: &Module,
        abandons: bool,
    ) -> Result<bool, NotReady> {
        let names = |reconciler: &Reconciler, digest: &str| reconciler.promoted().as_deref() == Some(digest);
        if self.promoted.as_ref() == Some(&record.digest)
            || names(&bound.reconciler, &record.approval_under(bound.spec()))
        {
            return Ok(true);
        }
        // A module's digest may stay in the annotation long after it took over, and says nothing of a later spec.
        let is_spent = self.status.runs(record) && self.accepted.as_ref().is_some_and(|old| names(old, &record.digest));
        if is_spent || abandons || !names(&bound.reconciler, &record.digest) {
            return Ok(false);
        }
        // After a restart that cannot be told, so it never covers what the spec would delete by itself.
        let uncalled = Revision { bound: bound.clone(), plugin: Arc::new(Uncalled(module.clone())) };
        Ok(!matches!(self.run_trial(&uncalled, Baseline::default()).await?, TrialResult::Held { .. }))
    }

    /// The running revision is added to the baseline.
    async fn run_trial(&mut self, new: &Revision, baseline: Baseline<'_>) -> Result<TrialResult, NotReady> {
        let (cluster, mut old) = (self.shared.cluster.clone(), None);
        let new = for_all_shards(new, &cluster).await?;
        // A trial would pass any module if its caches were empty for lack of rights.
        if let Some(error) = new.bound.watch_error() {
            self.awaiting_watches = Some(new.bound);
            return Err(BindError::Api(error).into());
        }
        if let Some(active) = self.active().filter(|_| self.status.plugin.is_some()) {
            old = Some(for_all_shards(&active.stable_revision(), &cluster).await?);
        }
        Ok(trial(&new, Baseline { old: old.as_ref(), ..baseline }).await)
    }
}

/// For a plugin that manages nothing outside the cluster.
async fn require_no_resources(bound: &Arc<BoundSpec>, cluster: &Arc<Cluster>) -> Result<(), NotReady> {
    let has_resource = |parent: &Arc<Cached>| {
        parent.claim.is_some() && parent.value_or_cut().is_some_and(|parent| bound.policy.holds(&parent))
    };
    if bound.for_all_shards(cluster).await?.parents.list(None).iter().any(has_resource) {
        return Err(NotReady::invalid(
            "the plugin manages no resource outside the cluster, so it would abandon those that the parents have; give the Reconciler another name".into(),
        ));
    }
    Ok(())
}
