//! Decides what one Reconciler runs: the wanted spec and module if they are good, and else the last ones that were.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tracing::{error, info};
use trimtab_cluster::Cached;
use trimtab_controller::{
    Baseline, BindError, BoundSpec, Controller, Metrics, Plugin, Revision, Trust, Uncalled, trial,
};
use trimtab_plugins::Module;
use trimtab_spec::{Action, PROMOTE, Phase, Reconciler, Record, Request, Spec, Status, TrialResult, dependents_fault};

use super::active_config::{ActiveCandidate, ActiveConfig};
use super::last_run::LastRun;
use super::modules::Modules;
use super::readiness::{NotReady, ReadyReason};
use super::release::release_parents;
use super::shared::Shared;
use super::wave_driver::{WaveDriver, for_all_shards};

pub struct RolloutDriver {
    shared: Arc<Shared>,
    pub controller: Controller,
    metrics: Arc<Metrics>,
    active: Arc<Mutex<Option<ActiveConfig>>>,
    pub status: Status,
    /// The last good Reconciler.
    pub accepted: Option<Arc<Reconciler>>,
    pub modules: Modules,
    pub fault: Option<NotReady>,
    /// Why the last good Reconciler cannot run either.
    pub stalled: Option<NotReady>,
    /// The wanted spec, while a watch that its trial needs is failing. Holding it keeps that watch retrying.
    pub awaiting_watches: Option<Arc<BoundSpec>>,
    /// The digest that was just promoted. The promotion also accepts the spec that was held with that module.
    promoted: Option<String>,
    /// For the change that is installed next.
    trust: Option<Trust>,
    pub waves: WaveDriver,
    /// A step has changed the status, and the parents do not follow it yet.
    is_behind_status: bool,
    /// Only for a Reconciler from a file.
    last_run: Option<LastRun>,
}

impl RolloutDriver {
    pub fn new(
        shared: Arc<Shared>,
        metrics: Arc<Metrics>,
        (status, accepted): (Status, Option<Arc<Reconciler>>),
        last_run: Option<LastRun>,
    ) -> Self {
        Self {
            controller: Controller::start(metrics.clone(), shared.options.summarizes),
            modules: Modules::new(shared.loader.clone()),
            shared,
            metrics,
            active: Arc::default(),
            status,
            accepted,
            fault: None,
            stalled: None,
            awaiting_watches: None,
            promoted: None,
            trust: None,
            waves: WaveDriver::default(),
            is_behind_status: false,
            last_run,
        }
    }

    pub fn active(&self) -> Option<ActiveConfig> {
        self.active.lock().clone()
    }

    /// A view of the active configuration, valid while the driver lives.
    pub fn share_active(&self) -> Weak<Mutex<Option<ActiveConfig>>> {
        Arc::downgrade(&self.active)
    }

    fn activate(&mut self, active: Option<ActiveConfig>) {
        self.metrics.set_plugins(active.iter().flat_map(ActiveConfig::modules).map(Module::digest));
        let brakes = !self.shared.options.developing;
        self.controller.install(active.as_ref().map(|active| active.for_controller(brakes)), self.trust.take());
        self.waves.config_changed(active.as_ref());
        *self.active.lock() = active;
    }

    /// Waits for the reconciles in flight, and returns the status and the last good Reconciler.
    pub async fn stop(self) -> (Status, Option<Arc<Reconciler>>) {
        self.controller.drain().await;
        (self.status, self.accepted)
    }

    pub async fn apply_request(&mut self, request: &Request) {
        let mut status = self.status.clone();
        match request.action {
            Action::Promote if !request.deletions.is_empty() => {}
            Action::Promote => status.promote(&request.digest),
            Action::Rollback => status.roll_back(&request.digest),
        }
        // Switch only if the other module can be loaded, or no module would be left running.
        match self.modules.check_usable(status.plugin.as_ref(), &self.status).await {
            Ok(()) => {
                let was_stopped = self.status.candidate.is_some() && !self.status.is_under_way();
                let is_promoted = request.action == Action::Promote && was_stopped && status.candidate.is_none();
                self.promoted = is_promoted.then(|| request.digest.clone());
                self.trust = (is_promoted && self.status.phase() == Some(Phase::Held)).then_some(Trust::Promoted);
                self.status = status;
                self.follow_accepted_spec();
            }
            Err(fault) => error!("cannot switch to {}: {}", request.digest, fault.message),
        }
        self.status.handled_request = Some(request.id.clone());
    }

    /// The end of a rollout accepts its spec.
    fn follow_accepted_spec(&mut self) {
        if let Some((accepted, spec)) = self.accepted.as_mut().zip(self.status.accepted_spec.as_ref()) {
            *accepted = with_spec(accepted, spec);
        }
    }

    /// Takes the next step of a rollout. Parents follow only with `follow_status`, so that the step can be stored first.
    pub async fn step(&mut self) {
        let Some(active) = self.active().filter(|_| !self.is_behind_status) else { return };
        let leads = self.controller.is_active();
        if self.waves.step(&self.shared.cluster, &active, &mut self.status, leads).await {
            self.follow_accepted_spec();
            self.is_behind_status = true;
        }
        if let (Some(last_run), Some(running), None, Some(None)) =
            (&mut self.last_run, &self.status.plugin, &self.status.candidate, self.controller.held_deletions())
            && !self.is_behind_status
        {
            last_run.note(running.approval_under(active.bound.spec()));
        }
    }

    pub async fn follow_status(&mut self) {
        if self.is_behind_status {
            // If that fails, the fault is known already, or the next attempt meets it.
            let _ = self.keep_accepted().await;
        }
    }

    /// Runs what another host has decided.
    pub async fn adopt(&mut self, status: Status, accepted: Option<Arc<Reconciler>>) {
        if status.has_promoted(&self.status) {
            self.trust = Some(Trust::Promoted);
        }
        (self.status, self.accepted, self.modules.outage, self.stalled, self.awaiting_watches) =
            (status, accepted, None, None, None);
        self.fault = self.keep_accepted().await.err();
    }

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
        if let Some(old) =
            accepted.map(|old| old.resource.group_kind()).filter(|old| *old != spec.resource.group_kind())
        {
            return Err(NotReady::invalid(format!(
                "spec.resource cannot change from {old}; give the Reconciler another name"
            )));
        }
        let gated = self.shared.options.gates.check(&wanted, accepted);
        gated.map_err(|message| NotReady { reason: ReadyReason::PreviewRequired, message })?;
        self.shared.loader.check(&spec.plugin).map_err(|error| NotReady::invalid(error.to_string()))?;
        let may_have_resources = accepted.into_iter().chain([spec]).any(Spec::suits_external_resource);
        let (running, cluster) = (accepted == Some(spec), self.shared.cluster.clone());
        let (offered, bound) = tokio::join!(
            self.modules.offered(&spec.plugin, &self.status),
            BoundSpec::bind(wanted.clone(), &cluster, running)
        );
        let ((record, module), bound) = (offered?, bound?);

        let has_resource = |parent: &Arc<Cached>| {
            parent.claim.is_some() && parent.value_or_cut().is_some_and(|parent| bound.policy.holds(&parent))
        };
        if may_have_resources && module.external().is_none() && bound.parents.list(None).iter().any(has_resource) {
            return Err(NotReady::invalid(
                "the plugin manages no resource outside the cluster, so it would abandon those that the parents have; give the Reconciler another name".into(),
            ));
        }
        let module = module.fitted_to(&bound).map_err(NotReady::invalid)?;
        let is_restart = self.status.plugin.is_none()
            && self.last_run.as_ref().is_some_and(|last_run| last_run.was(&record.approval_under(spec)));
        let is_promoted = !is_restart && self.is_promoted(&bound, &record, &module).await?;
        let mut status = self.status.clone();
        let new = Revision { bound: bound.clone(), plugin: Arc::new(module.clone()) };
        if status.offer(&record, spec, is_promoted || is_restart || self.shared.options.developing) {
            let is_new_module = !status.plugin.as_ref().is_some_and(|running| running.is_same(&record));
            let result = self.run_trial(&new, is_new_module).await?;
            let is_untried = self.status.plugin.is_none() || !new.can_be_tried();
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

    /// While the offered module is set aside, a new spec is for the one that runs.
    async fn try_spec_alone(&mut self, bound: &Arc<BoundSpec>, offered: &Record) -> Result<(), NotReady> {
        let Some(active) = self.active() else { return Ok(()) };
        let new = Revision { bound: bound.clone(), ..active.stable_revision() };
        let TrialResult::Held { why, may_pass } = self.run_trial(&new, false).await? else { return Ok(()) };
        let approval = offered.approval_under(bound.spec());
        let message = format!("the new spec is held: {why}; the annotation {PROMOTE}: {approval} lets it take over");
        Err(NotReady { reason: if may_pass { ReadyReason::WatchFailed } else { ReadyReason::Held }, message })
    }

    async fn is_promoted(
        &mut self,
        bound: &Arc<BoundSpec>,
        record: &Record,
        module: &Module,
    ) -> Result<bool, NotReady> {
        let names = |reconciler: &Reconciler, digest: &str| reconciler.promoted().as_deref() == Some(digest);
        if self.promoted.as_ref() == Some(&record.digest)
            || names(&bound.reconciler, &record.approval_under(bound.spec()))
        {
            return Ok(true);
        }
        // A module's digest may stay in the annotation long after it took over, and says nothing of a later spec.
        let is_spent = self.status.runs(record) && self.accepted.as_ref().is_some_and(|old| names(old, &record.digest));
        if is_spent || !names(&bound.reconciler, &record.digest) {
            return Ok(false);
        }
        // After a restart that cannot be told, so it never covers what the spec would delete by itself.
        let uncalled = Revision { bound: bound.clone(), plugin: Arc::new(Uncalled(module.clone())) };
        Ok(!matches!(self.run_trial(&uncalled, false).await?, TrialResult::Held { .. }))
    }

    async fn run_trial(&mut self, new: &Revision, is_new_module: bool) -> Result<TrialResult, NotReady> {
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
        Ok(trial(&new, Baseline { old: old.as_ref(), is_new_module }).await)
    }

    /// Keeps running the accepted spec, bound again in case its kinds have changed.
    async fn keep_accepted(&mut self) -> Result<(), NotReady> {
        let Some(accepted) = self.accepted.clone() else { return Ok(()) };
        let bound = self.bind_accepted(accepted).await?;
        self.install(bound, None).await
    }

    async fn bind_accepted(&mut self, accepted: Arc<Reconciler>) -> Result<Arc<BoundSpec>, BindError> {
        let bound = BoundSpec::bind(accepted, &self.shared.cluster, true).await;
        if matches!(bound, Err(BindError::NotServed { .. })) {
            self.activate(None);
        }
        bound
    }

    /// Runs what the status says. If the module cannot be loaded, finalizers still run.
    async fn install(&mut self, bound: Arc<BoundSpec>, offered: Option<Module>) -> Result<(), NotReady> {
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
        // A host that follows another's decisions learns only here that no trial has called this handler.
        if old.as_ref().is_some_and(|old| old.stable != active.stable) && !active.stable_revision().can_be_tried() {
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
}

fn with_spec(reconciler: &Reconciler, spec: &Spec) -> Arc<Reconciler> {
    let mut changed = reconciler.clone();
    changed.spec.clone_from(spec);
    changed.into()
}
