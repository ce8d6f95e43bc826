//! Decides what one Reconciler runs: the wanted spec and module if they are good, and else the last ones that were.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::json;
use tracing::{error, info};
use trimtab_cluster::{Cached, Cluster, Territory, now_rfc3339};
use trimtab_controller::{
    Baseline, BindError, BoundSpec, Controller, Metrics, Plugin, Revision, Trust, Uncalled, trial,
};
use trimtab_plugins::Module;
use trimtab_spec::{Action, PROMOTE, Phase, Reconciler, Record, Request, Spec, Status, TrialResult, dependents_fault};

use super::active_config::{ActiveCandidate, ActiveConfig};
use super::conversion_trial::try_conversion;
use super::last_run::LastRun;
use super::modules::Modules;
use super::readiness::{NotReady, ReadyReason};
use super::recorder::Recorder;
use super::release::{release_parents, release_parents_of};
use super::scope::{Scope, check_start};
use super::shared::Shared;
use super::wanted::Wanted;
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
    pub recorder: Arc<Recorder>,
    /// The scopes of an earlier run, whose parents in other namespaces may still have the finalizer.
    earlier: Vec<Scope>,
}

impl RolloutDriver {
    pub fn new(
        shared: Arc<Shared>,
        metrics: Arc<Metrics>,
        (status, accepted): (Status, Option<Arc<Reconciler>>),
        last_run: Option<LastRun>,
        recorder: Arc<Recorder>,
    ) -> Self {
        Self {
            controller: Controller::start(metrics.clone(), shared.options.summarizes, recorder.clone()),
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
            recorder,
            earlier: Vec::new(),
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

    /// A wave starts over after a pause, which would otherwise have used up its deadline.
    pub fn set_paused(&mut self, is_paused: bool) {
        if self.controller.set_paused(is_paused) && !is_paused {
            self.waves.start_over();
            let now = now_rfc3339();
            self.status.rollout.iter_mut().for_each(|progress| progress.started_at.clone_from(&now));
        }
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
        self.update_record(&active).await;
        if !self.controller.is_paused()
            && self.waves.step(&self.shared.cluster, &active, &mut self.status, &self.controller).await
        {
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

    fn territory(&self, wanted: &Arc<Reconciler>) -> Territory {
        Wanted::FromFile(wanted.clone()).territory(wanted.name(), self.accepted.as_deref())
    }

    /// Notes what a file's host runs. One that is held at its start leaves the record as it was.
    async fn update_record(&mut self, active: &ActiveConfig) {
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
        let change = |record: &mut super::record::Record| {
            (record.territory, record.scopes) = (territory, scopes);
            plugin.into_iter().for_each(|plugin| record.plugin = plugin);
        };
        self.recorder.update(change).await;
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

    /// Why a file's host may not start with this spec, since it would abandon what an earlier run made.
    async fn check_start(&mut self, new: &Arc<BoundSpec>) -> Result<Option<String>, NotReady> {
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

/// Stands for all that decides what a handler's parents get, as far as the host can know.
fn plugin_digest(module: &Record, spec: &Spec) -> String {
    trimtab_contract::digest(json!([module.digest, spec.dependents]).to_string().as_bytes())
}

fn with_spec(reconciler: &Reconciler, spec: &Spec) -> Arc<Reconciler> {
    let mut changed = reconciler.clone();
    changed.spec.clone_from(spec);
    changed.into()
}
