//! Decides what one Reconciler runs: the wanted spec and module if they are good, and else the last ones that were.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tracing::{error, info};
use trimtab_controller::{Baseline, BindError, BoundSpec, Controller, Metrics, Plugin, SkipFinalize, trial};
use trimtab_plugins::{Module, is_outage};
use trimtab_spec::{Action, Phase, PluginSpec, Reconciler, Record, Request, Status, dependents_fault};

use super::active_config::ActiveConfig;
use super::readiness::{NotReady, ReadyReason};
use super::release::release_parents;
use super::shared::Shared;

const PROMOTE: &str = "trimtab.dev/promote";

pub struct RolloutDriver {
    shared: Arc<Shared>,
    pub controller: Controller,
    metrics: Arc<Metrics>,
    active: Arc<Mutex<Option<ActiveConfig>>>,
    pub status: Status,
    /// The last good Reconciler.
    pub accepted: Option<Arc<Reconciler>>,
    /// Keeps the module loaded while the parent kind is not served, since a module from a file is not cached.
    stable: Option<Module>,
    pub fault: Option<NotReady>,
    /// Why the source is unreachable, while the module that it last offered is used.
    pub outage: Option<String>,
    /// Why the last good Reconciler cannot run either.
    pub stalled: Option<NotReady>,
    /// The wanted spec, while a watch that its trial needs is failing. Holding it keeps that watch retrying.
    pub awaiting_watches: Option<Arc<BoundSpec>>,
    /// The digest that was just promoted. The promotion also accepts the spec that was held with that module.
    promoted: Option<String>,
}

impl RolloutDriver {
    pub fn new(shared: Arc<Shared>, metrics: Arc<Metrics>, status: Status, accepted: Option<Arc<Reconciler>>) -> Self {
        Self {
            controller: Controller::start(metrics.clone(), shared.options.summarizes),
            shared,
            metrics,
            active: Arc::default(),
            status,
            accepted,
            stable: None,
            fault: None,
            outage: None,
            stalled: None,
            awaiting_watches: None,
            promoted: None,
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
        self.metrics.set_plugins(active.iter().flat_map(ActiveConfig::digests));
        self.controller.install(active.as_ref().map(ActiveConfig::for_controller));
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
            Action::Promote => status.promote(&request.digest),
            Action::Rollback => status.roll_back(&request.digest),
        }
        // Switch only if the other module can be loaded, or no module would be left running.
        match self.check_usable(status.plugin.as_ref()).await {
            Ok(()) => {
                self.promoted = (request.action == Action::Promote).then(|| request.digest.clone());
                self.status = status;
            }
            Err(fault) => error!("cannot switch to {}: {}", request.digest, fault.message),
        }
        self.status.handled_request = Some(request.id.clone());
    }

    /// Checks that an earlier module can be loaded, and passes the signature check that the spec now requires.
    async fn check_usable(&self, record: Option<&Record>) -> Result<(), NotReady> {
        let demanded = self.accepted.as_ref().and_then(|accepted| accepted.spec.plugin.verify.as_ref());
        // A candidate has been checked against the wanted spec, which is newer than the accepted one.
        let is_candidate = record == self.status.candidate.as_ref().map(|candidate| &candidate.module);
        match record.filter(|record| demanded.is_some() && record.source.verify.as_ref() != demanded && !is_candidate) {
            None => self.recall(record).await.map(drop),
            Some(record) if record.source.oci.is_none() => Err(NotReady::invalid("it is not signed".into())),
            Some(record) => {
                let source = PluginSpec { verify: demanded.cloned(), ..record.source.clone() };
                self.shared.loader.offered(&source).await.map(drop).map_err(|error| NotReady::unavailable(&error))
            }
        }
    }

    /// Runs what another host has decided.
    pub async fn adopt(&mut self, status: Status, accepted: Option<Arc<Reconciler>>) {
        (self.status, self.accepted, self.outage, self.stalled, self.awaiting_watches) =
            (status, accepted, None, None, None);
        self.fault = self.keep_accepted().await.err();
    }

    pub async fn converge(&mut self, wanted: Result<Arc<Reconciler>, NotReady>) {
        (self.outage, self.stalled) = (None, None);
        let _keeps_its_watches = self.awaiting_watches.take();
        let keeps_more = wanted.as_ref().is_ok_and(|wanted| self.accept_retention(wanted));
        // Start the last good Reconciler first, since a download or a trial may take long.
        if (keeps_more || self.active().is_none()) && self.status.plugin.is_some() {
            let _ = self.keep_accepted().await;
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
        for entry in &mut retaining.spec.dependents {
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
        if spec.external.is_none() && accepted.is_some_and(|old| old.external.is_some()) {
            return Err(NotReady::invalid("spec.external cannot be taken out, which would abandon the resources; give the Reconciler another name".into()));
        }
        if let Err(message) = self.shared.options.gates.check(&wanted, accepted) {
            if spec.external.is_some() && accepted.is_none() {
                self.wind_down(wanted).await;
            }
            return Err(NotReady { reason: ReadyReason::PreviewRequired, message });
        }
        self.shared.loader.check(&spec.plugin).map_err(|error| NotReady::invalid(error.to_string()))?;
        let (running, cluster) = (accepted == Some(spec), self.shared.cluster.clone());
        let (offered, bound) =
            tokio::join!(self.offered(&spec.plugin), BoundSpec::bind(wanted.clone(), &cluster, running));
        let ((record, module), bound) = (offered?, bound?);

        let module = module.fitted_to(&bound).map_err(NotReady::invalid)?;
        let promoted = self.is_promoted(&bound, &record, &module).await?;
        let mut status = self.status.clone();
        if status.offer(&record, spec, promoted) {
            let objection = self.run_trial(&bound, &module, status.runs(&record)).await?;
            status.tried(&record, spec, objection);
        }
        self.status = status;
        if self.status.is_held() && self.status.plugin.is_some() {
            // Keep the accepted spec too, since the new one may only work with the held module.
            return self.keep_accepted().await;
        }
        (self.status.accepted_spec, self.accepted) = (Some(spec.clone()), Some(wanted));
        self.install(bound, Some(module)).await
    }

    async fn is_promoted(
        &mut self,
        bound: &Arc<BoundSpec>,
        record: &Record,
        module: &Module,
    ) -> Result<bool, NotReady> {
        let names = |reconciler: &Reconciler, digest: &str| {
            reconciler
                .annotation(PROMOTE)
                .is_some_and(|given| given.trim_start_matches("sha256:") == digest.trim_start_matches("sha256:"))
        };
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
        // After a restart that cannot be told, so it never covers what the selectors would delete.
        let uncalled = SkipFinalize { plugin: module, calls_reconcile: false };
        Ok(self.run_trial(bound, &uncalled, true).await?.is_none())
    }

    /// Finalizes the parents that still have external resources from when the preview gate was on.
    async fn wind_down(&mut self, wanted: Arc<Reconciler>) -> Option<()> {
        let bound = BoundSpec::bind(wanted, &self.shared.cluster, false).await.ok()?;
        bound
            .parents
            .list(None)
            .iter()
            .filter_map(|parent| parent.value())
            .find(|parent| bound.policy.holds(parent))?;
        self.shared.loader.check(&bound.spec().plugin).ok()?;
        let module = self.offered(&bound.spec().plugin).await.ok()?.1.fitted_to(&bound).ok()?;
        self.activate(Some(ActiveConfig {
            bound,
            stable: Some(module),
            canary: None,
            finalizes: true,
            only_finalizers: true,
        }));
        Some(())
    }

    async fn run_trial(
        &mut self,
        bound: &Arc<BoundSpec>,
        module: &dyn Plugin,
        is_running: bool,
    ) -> Result<Option<String>, NotReady> {
        // A trial would pass any module if its caches were empty for lack of rights.
        if let Some(error) = bound.watch_error() {
            self.awaiting_watches = Some(bound.clone());
            return Err(BindError::Api(error).into());
        }
        let old = self.active().filter(|old| !old.only_finalizers);
        let old = old.as_ref().and_then(|old| Some((&old.bound, old.stable.as_ref()? as &dyn Plugin)));
        let baseline = match old.filter(|(_, old)| !old.abilities().has_effects) {
            Some(old) if is_running || self.shared.options.developing => Baseline::SameModule(old),
            Some(old) => Baseline::Running(old),
            None if self.status.plugin.is_some() && !is_running => Baseline::Conditions,
            None => Baseline::None,
        };
        Ok(trial((bound, module), baseline).await)
    }

    async fn offered(&mut self, spec: &PluginSpec) -> Result<(Record, Module), NotReady> {
        let error = match self.shared.loader.offered(spec).await {
            Ok(offered) => return Ok(offered),
            Err(error) if is_outage(&error) => error,
            Err(error) => return Err(NotReady::unavailable(&error)),
        };
        // Prefer the status to the cache, which may be older than what another host has rolled out.
        let same_source =
            self.accepted.as_ref().is_some_and(|accepted| accepted.spec.plugin.demands() == spec.demands());
        let known = self.status.candidate.as_ref().map(|candidate| &candidate.module).or(self.status.plugin.as_ref());
        let last = known.filter(|_| same_source).cloned().or_else(|| self.shared.loader.last_offered(spec));
        let mut record = last.ok_or_else(|| NotReady::unavailable(&error))?;
        record.source.config.clone_from(&spec.config);
        let module = self.recall(Some(&record)).await.ok().flatten().ok_or_else(|| NotReady::unavailable(&error))?;
        self.outage = Some(format!("{error:#}"));
        Ok((record, module))
    }

    /// Keeps running the accepted spec, bound again in case its kinds have changed.
    async fn keep_accepted(&mut self) -> Result<(), NotReady> {
        let Some(accepted) = self.accepted.clone() else { return Ok(()) };
        let bound = BoundSpec::bind(accepted, &self.shared.cluster, true).await;
        if matches!(bound, Err(BindError::NotServed { .. })) {
            self.activate(None);
        }
        self.install(bound?, None).await
    }

    async fn recall(&self, record: Option<&Record>) -> Result<Option<Module>, NotReady> {
        let Some(record) = record else { return Ok(None) };
        let canary = self.active().and_then(|active| active.canary);
        match self.stable.iter().chain(&canary).find(|module| module.digest() == record.digest) {
            Some(loaded) => Ok(Some(loaded.with_settings_of(&record.source))),
            None => self.shared.loader.recall(record).await.map(Some).map_err(|error| NotReady::unavailable(&error)),
        }
    }

    /// Runs what the status says. If the module cannot be loaded, finalizers still run.
    async fn install(&mut self, bound: Arc<BoundSpec>, offered: Option<Module>) -> Result<(), NotReady> {
        let (status, offered) = (&self.status, offered.as_ref());
        let candidate = status.candidate.as_ref();
        let module = async |record: Option<&Record>| match offered
            .filter(|module| record.is_some_and(|record| record.digest == module.digest()))
        {
            Some(offered) => Ok(Some(offered.clone())),
            None => {
                let granted = |module: Module| module.with_endpoints_of(bound.spec()).map_err(NotReady::invalid);
                self.recall(record).await?.map(granted).transpose()
            }
        };
        let stable = module(status.plugin.as_ref()).await;
        let canary =
            module(candidate.filter(|candidate| candidate.phase == Phase::Canary).map(|candidate| &candidate.module))
                .await;
        let record = status.plugin.as_ref().or(candidate.map(|candidate| &candidate.module));
        let active = ActiveConfig {
            bound,
            stable: stable.clone().unwrap_or_default(),
            canary: canary.clone().unwrap_or_default(),
            finalizes: record.is_none_or(|record| record.finalizes),
            only_finalizers: false,
        };
        self.stable.clone_from(&active.stable);

        let old = self.active();
        if let Some(change) = describe_change(old.as_ref(), &active) {
            self.activate(Some(active.clone()));
            let reconciler = active.bound.name();
            info!(reconciler, "{change}");
            if let Some(fault) = dependents_fault(&active.bound.policy.dependents) {
                error!(reconciler, "{fault}; outputs with that kind are not written");
            }
        }
        let kept = active.bound.spec().resource.namespaces.as_ref();
        if let (Some(old), Some(kept), true) = (old, kept, self.controller.is_active())
            && old.bound.spec().resource.namespaces.as_ref() != Some(kept)
            && let Err(error) = release_parents(&self.shared, &old.bound.reconciler, kept).await
        {
            error!(reconciler = old.bound.name(), "cannot release the parents that it no longer watches: {error:#}");
        }
        stable.and(canary).map(drop)
    }
}

/// A log message about the main difference between two configurations, if there is one.
fn describe_change(old: Option<&ActiveConfig>, new: &ActiveConfig) -> Option<String> {
    let digest = |active: &ActiveConfig| active.stable.as_ref().map(|module| module.digest().to_owned());
    Some(match (old, old.filter(|old| !old.only_finalizers).and_then(digest), digest(new)) {
        (_, None, Some(new)) => format!("running plugin {new}"),
        (_, Some(old), Some(new)) if old != new => format!("swapped plugin {old} for {new}"),
        (None, ..) | (_, Some(_), None) => "running no plugin; only finalizers run".into(),
        (Some(old), ..) if old.bound.spec() != new.bound.spec() || old.stable != new.stable => "reloaded".into(),
        (Some(old), ..) if !old.bound.has_kinds_of(&new.bound) => "a kind that it uses has changed".into(),
        (Some(old), ..) if old.canary != new.canary => "its canary has changed".into(),
        _ => return None,
    })
}
