//! Decides what one Reconciler runs: the wanted spec and module if they are good, and else the last ones that were.

use std::sync::Arc;

use tracing::{error, info};

use super::Host;
use super::departure::let_go;
use crate::controller::{Baseline, BindError, Controller, Revision, Setup, trial};
use crate::modules::{Module, is_outage};
use crate::spec::{Action, Phase, PluginSpec, Reconciler, Record, Request, Status, dependents_fault};

const PROMOTE: &str = "trimtab.dev/promote";

/// Why a Reconciler is not ready. The reason is that of its `Ready` condition.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub reason: &'static str,
    pub message: String,
}

impl Fault {
    pub fn invalid(message: String) -> Self {
        Self { reason: "InvalidSpec", message }
    }

    fn unavailable(error: &anyhow::Error) -> Self {
        Self { reason: "PluginUnavailable", message: format!("{error:#}") }
    }

    /// Whether the spec or its module is to blame, and not the cluster.
    pub fn is_refusal(&self) -> bool {
        matches!(self.reason, "InvalidSpec" | "PreviewRequired" | "PluginUnavailable")
    }
}

impl From<BindError> for Fault {
    fn from(error: BindError) -> Self {
        let reason = match error {
            BindError::Invalid(_) => "InvalidSpec",
            BindError::NotServed { .. } => "KindNotServed",
            BindError::Api(_) => "WatchFailed",
        };
        Self { reason, message: error.to_string() }
    }
}

pub struct Deployment {
    host: Arc<Host>,
    pub controller: Controller,
    pub status: Status,
    /// The last good Reconciler.
    pub accepted: Option<Arc<Reconciler>>,
    /// Keeps the module of a file, which no cache has, while its kind is not served.
    stable: Option<Module>,
    pub fault: Option<Fault>,
    /// Why the source could not be asked, while its last offer stands in.
    pub outage: Option<String>,
    /// Why the last good one does not run either.
    pub stalled: Option<Fault>,
    /// The wanted spec, while a watch that its trial needs is failing. Keeping it keeps the watch trying.
    pub blind: Option<Arc<Revision>>,
    /// A promotion covers the spec that was held with the module.
    promoted: Option<String>,
}

impl Deployment {
    pub fn new(host: Arc<Host>, controller: Controller, status: Status, accepted: Option<Arc<Reconciler>>) -> Self {
        Self {
            host,
            controller,
            status,
            accepted,
            stable: None,
            fault: None,
            outage: None,
            stalled: None,
            blind: None,
            promoted: None,
        }
    }

    pub async fn obey(&mut self, request: &Request) {
        let mut status = self.status.clone();
        match request.action {
            Action::Promote => status.promote(&request.digest),
            Action::Rollback => status.roll_back(&request.digest),
        }
        // Giving up a module that runs for one that cannot be had would leave none.
        match self.vouch_for(status.plugin.as_ref()).await {
            Ok(()) => {
                self.promoted = (request.action == Action::Promote).then(|| request.digest.clone());
                self.status = status;
            }
            Err(fault) => error!("cannot switch to {}: {}", request.digest, fault.message),
        }
        self.status.handled_request = Some(request.id.clone());
    }

    /// An earlier module must meet today's demand for a signature.
    async fn vouch_for(&self, record: Option<&Record>) -> Result<(), Fault> {
        let demanded = self.accepted.as_ref().and_then(|accepted| accepted.spec.plugin.verify.as_ref());
        // A candidate has been checked against the wanted spec, which is newer than the accepted one.
        let is_candidate = record == self.status.candidate.as_ref().map(|candidate| &candidate.module);
        match record.filter(|record| demanded.is_some() && record.source.verify.as_ref() != demanded && !is_candidate) {
            None => self.recall(record).await.map(drop),
            Some(record) if record.source.oci.is_none() => Err(Fault::invalid("it is not signed".into())),
            Some(record) => {
                let source = PluginSpec { verify: demanded.cloned(), ..record.source.clone() };
                self.host.modules.offered(&source).await.map(drop).map_err(|error| Fault::unavailable(&error))
            }
        }
    }

    /// Runs what another host has decided.
    pub async fn adopt(&mut self, status: Status, accepted: Option<Arc<Reconciler>>) {
        (self.status, self.accepted, self.outage, self.stalled, self.blind) = (status, accepted, None, None, None);
        self.fault = self.keep_accepted().await.err();
    }

    pub async fn converge(&mut self, wanted: Result<Arc<Reconciler>, Fault>) {
        (self.outage, self.stalled) = (None, None);
        let _keeps_its_watches = self.blind.take();
        let keeps_more = wanted.as_ref().is_ok_and(|wanted| self.accept_retention(wanted));
        // The last good one goes first, since a fetch or a trial may take long.
        if (keeps_more || self.controller.setup().is_none()) && self.status.plugin.is_some() {
            let _ = self.keep_accepted().await;
        }
        self.fault = async { self.try_wanted(wanted?).await }.await.err();
        self.promoted = None;
        if self.fault.is_some() {
            self.stalled = self.keep_accepted().await.err().filter(|stalled| Some(stalled) != self.fault.as_ref());
        }
    }

    /// A wish to keep dependents counts at once, whatever becomes of the rest of the spec. Returns whether it had one.
    fn accept_retention(&mut self, wanted: &Reconciler) -> bool {
        let Some(accepted) = &self.accepted else { return false };
        let mut careful = Reconciler::clone(accepted);
        for entry in &mut careful.spec.dependents {
            wanted.spec.dependents.iter().for_each(|wanted| entry.keep_as_much_as(wanted));
        }
        let has_changed = careful.spec != accepted.spec;
        if has_changed {
            (self.status.accepted_spec, self.accepted) = (Some(careful.spec.clone()), Some(careful.into()));
        }
        has_changed
    }

    async fn try_wanted(&mut self, wanted: Arc<Reconciler>) -> Result<(), Fault> {
        let (spec, accepted) = (&wanted.spec, self.accepted.as_ref().map(|accepted| &accepted.spec));
        if let Some(old) =
            accepted.map(|old| old.resource.group_kind()).filter(|old| *old != spec.resource.group_kind())
        {
            return Err(Fault::invalid(format!(
                "spec.resource cannot change from {old}; give the Reconciler another name"
            )));
        }
        if spec.external.is_none() && accepted.is_some_and(|old| old.external.is_some()) {
            return Err(Fault::invalid("spec.external cannot be taken out, which would abandon the resources; give the Reconciler another name".into()));
        }
        if let Err(message) = self.host.options.gates.check(&wanted, accepted) {
            if spec.external.is_some() && accepted.is_none() {
                self.wind_down(wanted).await;
            }
            return Err(Fault { reason: "PreviewRequired", message });
        }
        self.host.modules.check(&spec.plugin).map_err(|error| Fault::invalid(error.to_string()))?;
        let (running, cluster) = (accepted == Some(spec), self.host.cluster.clone());
        let (offered, revision) =
            tokio::join!(self.offered(&spec.plugin), Revision::bind(wanted.clone(), &cluster, running));
        let ((record, module), revision) = (offered?, revision?);

        module.fits(&revision.policy).map_err(Fault::invalid)?;
        let mut approvals = wanted.annotation(PROMOTE).into_iter().chain(self.promoted.as_deref());
        let promoted =
            approvals.any(|digest| record.digest.trim_start_matches("sha256:") == digest.trim_start_matches("sha256:"));
        let mut status = self.status.clone();
        if status.offer(&record, spec, promoted) {
            let objection = self.try_out(&revision, &module, status.runs(&record)).await?;
            status.tried(&record, spec, objection);
        }
        self.status = status;
        if self.status.is_held() && self.status.plugin.is_some() {
            // The spec may suit only the module that came with it.
            return self.keep_accepted().await;
        }
        (self.status.accepted_spec, self.accepted) = (Some(spec.clone()), Some(wanted));
        self.install(revision, Some(module)).await
    }

    /// Sees to the deletion of the parents that still hold resources from a time when the gate was on.
    async fn wind_down(&mut self, wanted: Arc<Reconciler>) -> Option<()> {
        let revision = Revision::bind(wanted, &self.host.cluster, false).await.ok()?;
        revision.parents.list(None).iter().filter_map(|parent| parent.value()).find(|parent| revision.holds(parent))?;
        self.host.modules.check(&revision.spec().plugin).ok()?;
        let (_, module) = self
            .offered(&revision.spec().plugin)
            .await
            .ok()
            .filter(|(_, module)| module.fits(&revision.policy).is_ok())?;
        self.controller.install(Some(Setup {
            revision,
            stable: Some(module),
            canary: None,
            has_finalize_hook: true,
            only_deletions: true,
        }));
        Some(())
    }

    async fn try_out(
        &mut self,
        revision: &Arc<Revision>,
        module: &Module,
        is_running: bool,
    ) -> Result<Option<String>, Fault> {
        // A trial over caches that are empty for lack of rights would pass anything.
        if let Some(error) = revision.blindness() {
            self.blind = Some(revision.clone());
            return Err(BindError::Api(error).into());
        }
        if module.source.is_unconfined() {
            return Ok(None);
        }
        let old = self.controller.setup().filter(|old| !old.only_deletions);
        let old = old.as_ref().and_then(|old| Some((&old.revision, old.stable.as_ref()?)));
        let baseline = match old.filter(|(_, old)| !old.source.is_unconfined()) {
            Some(old) if is_running || self.host.options.developing => Baseline::SameModule(old),
            Some(old) => Baseline::Running(old),
            None if self.status.plugin.is_some() && !is_running => Baseline::Conditions,
            None => Baseline::None,
        };
        Ok(trial((revision, module), baseline).await)
    }

    async fn offered(&mut self, spec: &PluginSpec) -> Result<(Record, Module), Fault> {
        let error = match self.host.modules.offered(spec).await {
            Ok(offered) => return Ok(offered),
            Err(error) if is_outage(&error) => error,
            Err(error) => return Err(Fault::unavailable(&error)),
        };
        // The status goes before the cache, which may be older than what another host has rolled out.
        let same_source =
            self.accepted.as_ref().is_some_and(|accepted| accepted.spec.plugin.demands() == spec.demands());
        let known = self.status.candidate.as_ref().map(|candidate| &candidate.module).or(self.status.plugin.as_ref());
        let last = known.filter(|_| same_source).cloned().or_else(|| self.host.modules.last_offered(spec));
        let mut record = last.ok_or_else(|| Fault::unavailable(&error))?;
        record.source.config.clone_from(&spec.config);
        let module = self.recall(Some(&record)).await.ok().flatten().ok_or_else(|| Fault::unavailable(&error))?;
        self.outage = Some(format!("{error:#}"));
        Ok((record, module))
    }

    /// The accepted spec still has to follow changes to its kinds.
    async fn keep_accepted(&mut self) -> Result<(), Fault> {
        let Some(accepted) = self.accepted.clone() else { return Ok(()) };
        let bound = Revision::bind(accepted, &self.host.cluster, true).await;
        if matches!(bound, Err(BindError::NotServed { .. })) {
            self.controller.install(None);
        }
        self.install(bound?, None).await
    }

    async fn recall(&self, record: Option<&Record>) -> Result<Option<Module>, Fault> {
        let Some(record) = record else { return Ok(None) };
        let canary = self.controller.setup().and_then(|setup| setup.canary);
        match self.stable.iter().chain(&canary).find(|module| module.digest() == record.digest) {
            Some(loaded) => Ok(Some(loaded.with_settings_of(&record.source))),
            None => self.host.modules.recall(record).await.map(Some).map_err(|error| Fault::unavailable(&error)),
        }
    }

    /// Runs what the status says. Without its module, deletions are still seen to.
    async fn install(&mut self, revision: Arc<Revision>, offered: Option<Module>) -> Result<(), Fault> {
        let (status, offered) = (&self.status, offered.as_ref());
        let candidate = status.candidate.as_ref();
        let module = async |record: Option<&Record>| match offered
            .filter(|module| record.is_some_and(|record| record.digest == module.digest()))
        {
            Some(offered) => Ok(Some(offered.clone())),
            None => self.recall(record).await,
        };
        let stable = module(status.plugin.as_ref()).await;
        let canary =
            module(candidate.filter(|candidate| candidate.phase == Phase::Canary).map(|candidate| &candidate.module))
                .await;
        let record = status.plugin.as_ref().or(candidate.map(|candidate| &candidate.module));
        let setup = Setup {
            revision,
            stable: stable.clone().unwrap_or_default(),
            canary: canary.clone().unwrap_or_default(),
            has_finalize_hook: record.is_none_or(|record| record.finalizes),
            only_deletions: false,
        };
        self.stable.clone_from(&setup.stable);

        let old = self.controller.setup();
        if let Some(news) = news(old.as_ref(), &setup) {
            self.controller.install(Some(setup.clone()));
            let reconciler = setup.revision.name();
            info!(reconciler, "{news}");
            if let Some(fault) = dependents_fault(&setup.revision.policy.dependents) {
                error!(reconciler, "{fault}; outputs with that kind are not written");
            }
        }
        let kept = setup.revision.spec().resource.namespaces.as_ref();
        if let (Some(old), Some(kept), true) = (old, kept, self.controller.is_active())
            && old.revision.spec().resource.namespaces.as_ref() != Some(kept)
            && let Err(error) = let_go(&self.host, &old.revision.reconciler, kept).await
        {
            error!(reconciler = old.revision.name(), "cannot release the parents that it no longer watches: {error:#}");
        }
        stable.and(canary).map(drop)
    }
}

/// The main difference between two setups, if they have one.
fn news(old: Option<&Setup>, new: &Setup) -> Option<String> {
    let digest = |setup: &Setup| setup.stable.as_ref().map(|module| module.digest().to_owned());
    Some(match (old, old.filter(|old| !old.only_deletions).and_then(digest), digest(new)) {
        (_, None, Some(new)) => format!("running plugin {new}"),
        (_, Some(old), Some(new)) if old != new => format!("swapped plugin {old} for {new}"),
        (None, ..) | (_, Some(_), None) => "running no plugin; only deletions are seen to".into(),
        (Some(old), ..) if old.revision.spec() != new.revision.spec() || old.stable != new.stable => "reloaded".into(),
        (Some(old), ..) if !old.revision.has_kinds_of(&new.revision) => "a kind that it uses has changed".into(),
        (Some(old), ..) if old.canary != new.canary => "its canary has changed".into(),
        _ => return None,
    })
}
