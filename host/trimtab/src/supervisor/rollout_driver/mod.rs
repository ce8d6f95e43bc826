//! What one Reconciler runs: the wanted spec and module if they are good, and else the last ones that were.

mod across_runs;
mod decide;
mod install;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tracing::error;
use trimtab_cluster::now_rfc3339;
use trimtab_controller::{BoundSpec, Controller, Metrics, Trust};
use trimtab_spec::{Action, Phase, Reconciler, Request, Spec, Status};

use super::active_config::ActiveConfig;
use super::last_run::LastRun;
use super::modules::Modules;
use super::readiness::NotReady;
use super::recorder::Recorder;
use super::scope::Scope;
use super::shared::Shared;
use super::wave_driver::WaveDriver;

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
}

fn with_spec(reconciler: &Reconciler, spec: &Spec) -> Arc<Reconciler> {
    let mut changed = reconciler.clone();
    changed.spec.clone_from(spec);
    changed.into()
}
