//! The task of one Reconciler: follows its spec, its source and its kinds, and reports how it is doing.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{error, info, warn};
use trimtab_cluster::{Claim, Term};
use trimtab_controller::{Metrics, RecentLosses};
use trimtab_plan::{Object, annotations};
use trimtab_plugins::SourceWatch;
use trimtab_spec::{HeldDeletions, Reconciler, Status};

use super::active_config::ActiveConfig;
use super::assess::assess;
use super::last_run::LastRun;
use super::module_keeper::ModuleKeeper;
use super::permissions::Permissions;
use super::readiness::{NotReady, ReadyReason, State};
use super::recorder::Recorder;
use super::rollout_driver::RolloutDriver;
use super::shared::{RETRIES, Shared};
use super::status_writer::StatusWriter;
use super::teardown::Teardown;
use super::wanted::Wanted;

/// How soon a watch that fails or recovers shows in the status. The check makes no request.
const HEALTH_CHECK: Duration = Duration::from_secs(1);

fn resume(name: &str, object: &Value) -> (Status, Option<Arc<Reconciler>>) {
    let status = Status::of(object)
        .inspect_err(|error| warn!(reconciler = name, "starting afresh: {error}"))
        .unwrap_or_default();
    (status, Reconciler::from_object(object, &Status::json_of(object)["acceptedSpec"]).ok().map(Arc::new))
}

pub struct ReconcilerTask {
    shared: Arc<Shared>,
    name: String,
    claim: Claim,
    /// Absent for a Reconciler from a file.
    status_writer: Option<StatusWriter>,
    keeper: Option<ModuleKeeper>,
    object: watch::Receiver<Arc<Value>>,
    driver: RolloutDriver,
    permissions: Permissions,
    state: watch::Sender<Option<State>>,
    quiet_start: bool,
}

// Short-lived steps are boxed, or the task would keep memory for the largest of them for as long as it lives.
impl ReconcilerTask {
    pub fn new(
        shared: &Arc<Shared>,
        (name, claim): (&str, Claim),
        in_cluster: Option<&Value>,
        object: watch::Receiver<Arc<Value>>,
        metrics: Arc<Metrics>,
        state: watch::Sender<Option<State>>,
        quiet_start: bool,
    ) -> Self {
        let resumed = in_cluster.map(|object| resume(name, object)).unwrap_or_default();
        let last_run = in_cluster.is_none().then(|| LastRun::of(shared, name));
        let shared = &shared.under(claim.leadership.clone());
        Self {
            shared: shared.clone(),
            name: name.to_owned(),
            claim,
            status_writer: in_cluster.map(|object| StatusWriter::new(shared, object)),
            keeper: in_cluster.and_then(|object| ModuleKeeper::new(shared, object)),
            object,
            driver: RolloutDriver::new(shared.clone(), metrics, resumed, last_run, Recorder::new(shared, name)),
            permissions: Permissions::new(),
            state,
            quiet_start,
        }
    }

    pub fn share_active(&self) -> Weak<Mutex<Option<ActiveConfig>>> {
        self.driver.share_active()
    }

    pub async fn run(mut self, mut specs: watch::Receiver<Wanted>) {
        let stop = self.shared.stop.clone();
        let mut ends = specs.clone();
        // A removal does not wait for a download or a trial.
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            _ = ends.wait_for(Wanted::is_end) => {}
            () = self.serve(&mut specs) => {}
        }
        let Self { shared, name, claim: _held_to_the_end, status_writer, keeper, driver, .. } = self;
        let recorder = driver.recorder.clone();
        let (status, accepted) = driver.stop().await;
        // The handle also goes when the host exits, which is no reason to release the parents.
        if !specs.borrow().is_end() {
            return;
        }
        let teardown = Teardown { shared: &shared, name: &name, status_writer, keeper, recorder, status, accepted };
        Box::pin(stop.run_until_cancelled(teardown.carry_out(specs))).await;
    }

    /// Starts over whenever the host becomes or stops being its writer.
    async fn serve(&mut self, specs: &mut watch::Receiver<Wanted>) {
        let (cluster, mut is_fresh) = (self.shared.cluster.clone(), true);
        // Starting as a standby would mean listing everything twice.
        let _ = self.claim.answered().await;
        loop {
            let term = cluster.leadership.term();
            let serve = async {
                self.driver.controller.work_during(None, RecentLosses::new());
                if let Some(term) = term.filter(|_| !is_fresh) {
                    Box::pin(self.catch_up(term)).await;
                }
                let losses = if term.is_some() { Box::pin(self.load_record(specs)).await } else { RecentLosses::new() };
                self.driver.set_paused(specs.borrow().is_paused());
                self.driver.controller.work_during(term, losses);
                match self.status_writer.is_some() && !(term.is_some() && cluster.shard.is_first()) {
                    true => Box::pin(self.mirror()).await,
                    false => self.lead(specs).await,
                }
            };
            cluster.leadership.during(term, serve).await;
            is_fresh = false;
        }
    }

    /// Nothing is written before that, since the brake would count from zero.
    async fn load_record(&mut self, specs: &watch::Receiver<Wanted>) -> RecentLosses {
        let (territory, mut failures) = (specs.borrow().territory(&self.name, self.driver.accepted.as_deref()), 0);
        loop {
            match self.driver.recorder.load(territory.clone()).await {
                Ok(record) => {
                    self.driver.catch_up_with(&record.plugin).await;
                    return record.losses;
                }
                Err(error) => warn!(reconciler = self.name, "waiting, since it cannot read its record: {error}"),
            }
            tokio::time::sleep(RETRIES.pause(failures)).await;
            failures += 1;
        }
    }

    /// Keeps the modules meanwhile, so that no upload holds up a rollout.
    async fn lead(&mut self, specs: &mut watch::Receiver<Wanted>) {
        let keep = OptionFuture::from(self.keeper.clone().map(|keeper| keeper.follow(self.object.clone())));
        tokio::join!(self.follow(specs), keep);
    }

    /// Reloads the status and the caches, so that a new leader sees every write of the previous one.
    async fn catch_up(&mut self, Term(since): Term) {
        if let Some(status_writer) = &mut self.status_writer {
            let (status, accepted) = resume(&self.name, &status_writer.reload().await);
            self.driver.adopt(status, accepted).await;
        }
        for active in self.driver.active().iter() {
            futures::future::join_all(
                active.bounds().flat_map(|bound| bound.caches()).map(|watches| watches.catch_up(since)),
            )
            .await;
        }
    }

    /// Runs what the status says. Only the leader of the first shard decides that.
    async fn mirror(&mut self) {
        let (mut objects, mut kinds) = (self.object.clone(), self.shared.cluster.discovery.changes());
        let mut failures = 0;
        loop {
            let object = objects.borrow_and_update().clone();
            let (status, accepted) = resume(&self.name, &object);
            self.driver.set_paused(annotations::is_paused(&object));
            self.driver.adopt(status, accepted).await;
            self.pass_approvals(None);
            let failed = self.driver.fault.is_some();
            failures = if failed { failures + 1 } else { 0 };
            let report = async {
                loop {
                    self.report(false).await;
                    tokio::time::sleep(HEALTH_CHECK).await;
                }
            };
            tokio::select! {
                biased;
                () = report => {}
                Ok(()) = objects.changed() => {}
                _ = kinds.changed() => {}
                () = tokio::time::sleep(RETRIES.pause(failures)), if failed => {}
            }
        }
    }

    async fn follow(&mut self, specs: &mut watch::Receiver<Wanted>) {
        let mut kinds = self.shared.cluster.discovery.changes();
        let mut failures = 0;
        // Declared outside the loop, so that the source's watch stays open between iterations.
        let mut source;
        loop {
            // The last leader may have seen a newer spec than our watch has.
            let seen = self.driver.status.observed_generation.filter(|_| self.driver.active().is_some());
            let is_behind = |wanted: &Wanted| matches!(wanted, Wanted::FromCluster(object) if object.metadata()["generation"].as_i64() < seen);
            let _ = tokio::time::timeout(RETRIES.longest, specs.wait_for(|wanted| !is_behind(wanted))).await;
            let wanted = specs.borrow_and_update().clone();
            self.driver.set_paused(wanted.is_paused());
            kinds.mark_unchanged();
            let reconciler = Box::pin(self.read(&wanted)).await;
            source = match &reconciler {
                Ok(reconciler) => Box::pin(self.shared.loader.watch(&reconciler.spec.plugin)).await,
                Err(_) => SourceWatch::Any(Vec::new()),
            };
            Box::pin(self.driver.converge(reconciler)).await;
            self.pass_approvals(Some(&wanted));
            self.claim.shrink_to(wanted.territory(&self.name, self.driver.accepted.as_deref()));

            let RolloutDriver { fault, modules, stalled, awaiting_watches, .. } = &self.driver;
            let awaiting_watches = awaiting_watches.clone();
            let is_file = source.is_of_files();
            let may_pass = |fault: &NotReady| {
                matches!(fault.reason, ReadyReason::WatchFailed | ReadyReason::ClaimRefused)
                    || (fault.reason == ReadyReason::PluginUnavailable && !is_file)
            };
            let is_retried = self.driver.status.candidate.as_ref().is_some_and(|candidate| candidate.retried);
            let retry =
                (is_retried || modules.outage.is_some() || stalled.is_some() || fault.as_ref().is_some_and(may_pass))
                    .then(|| Instant::now() + RETRIES.pause(failures));
            failures = if retry.is_some() { failures + 1 } else { 0 };
            let report = async {
                loop {
                    Box::pin(self.driver.step()).await;
                    // A wave is stored before it starts, so that a new leader waits for the same parents.
                    if Box::pin(self.report(true)).await {
                        Box::pin(self.driver.follow_status()).await;
                    }
                    tokio::time::sleep(HEALTH_CHECK).await;
                    if awaiting_watches.as_ref().is_some_and(|bound| bound.watch_error().is_none()) {
                        return;
                    }
                }
            };
            tokio::select! {
                biased;
                () = report => {}
                _ = specs.changed() => {}
                _ = kinds.changed() => {}
                () = source.changed() => {}
                () = tokio::time::sleep_until(retry.unwrap_or_else(Instant::now)), if retry.is_some() => {}
            }
        }
    }

    async fn read(&mut self, wanted: &Wanted) -> Result<Arc<Reconciler>, NotReady> {
        match (wanted, &self.status_writer) {
            (Wanted::FromCluster(object), Some(status_writer)) => {
                self.driver.status.observed_generation = object.metadata()["generation"].as_i64();
                let request = Status::of(object).ok().and_then(|status| status.request);
                if let Some(request) =
                    request.filter(|request| self.driver.status.handled_request.as_ref() != Some(&request.id))
                {
                    self.driver.apply_request(&request).await;
                }
                let held = status_writer.set_finalizer(true).await;
                held.map_err(|error| NotReady {
                    reason: ReadyReason::WatchFailed,
                    message: format!("cannot add its finalizer: {error}"),
                })?;
                Reconciler::from_object(object, &object["spec"])
                    .map(Arc::new)
                    .map_err(|error| NotReady::invalid(format!("{error:#}")))
            }
            (Wanted::FromFile(reconciler), _) => {
                let claimed = self.claim.change_to(wanted.territory(&self.name, self.driver.accepted.as_deref())).await;
                claimed.map(|()| reconciler.clone()).map_err(|why| NotReady {
                    reason: ReadyReason::ClaimRefused,
                    message: format!("it cannot take on more parents: {why}"),
                })
            }
            _ => Err(NotReady::invalid("it has been removed".into())),
        }
    }

    async fn review_permissions(&mut self) {
        let active = self.driver.active();
        let RolloutDriver { controller, awaiting_watches, .. } = &mut self.driver;
        let Some(bound) = awaiting_watches
            .as_ref()
            .or(active.as_ref().and_then(|active| active.bounds().last()))
            .filter(|_| controller.is_active())
        else {
            return self.permissions.missing.clear();
        };
        let finalizes = active.as_ref().is_some_and(|active| active.finalizes);
        // A Reconciler from a file has no status to keep current, so its rights are checked only after a denial.
        if self.permissions.review(&self.shared.cluster.api, bound, finalizes, self.status_writer.is_some()).await {
            controller.requeue_all();
        }
    }

    /// Hands the brake what may name held deletions. With no `wanted`, that is read from the cluster's object.
    fn pass_approvals(&self, wanted: Option<&Wanted>) {
        let object = match wanted {
            Some(Wanted::FromFile(reconciler)) => {
                return self.driver.controller.approve_deletions(Vec::from_iter(reconciler.promoted()));
            }
            Some(Wanted::FromCluster(object)) => object.clone(),
            _ => self.object.borrow().clone(),
        };
        let annotated = Reconciler::from_object(&object, &object["spec"]).ok().and_then(|one| one.promoted());
        let requested = Status::of(&object).ok().and_then(|status| status.request).map(|request| request.deletions);
        self.driver.controller.approve_deletions(requested.into_iter().flatten().chain(annotated).collect());
    }

    /// Puts what this shard and the others hold into the status.
    async fn gather_held(&mut self, leads: bool) {
        let (shard, object) = (self.shared.cluster.shard, self.object.borrow().clone());
        let mut stored: BTreeMap<String, HeldDeletions> =
            serde_json::from_value(object["status"]["heldDeletions"].clone()).unwrap_or_default();
        let (name, controller) = (shard.to_string(), &self.driver.controller);
        let known = controller.held_deletions().filter(|_| controller.is_active());
        if let Some((held, status_writer)) = known.as_ref().zip(self.status_writer.as_mut())
            && !leads
            && held.as_ref() != stored.get(&name)
        {
            status_writer.publish_held(held.as_ref()).await;
        }
        let all = &mut self.driver.status.held_deletions;
        let own = known.unwrap_or_else(|| all.remove(&name));
        stored.retain(|other, _| shard.has_sibling(other));
        stored.extend(own.map(|own| (name, own)));
        *all = stored;
    }

    /// Returns whether the status is stored, or has no place to be.
    async fn report(&mut self, publishes: bool) -> bool {
        self.review_permissions().await;
        self.gather_held(publishes).await;
        let state = assess(&self.driver, self.status_writer.as_ref().map(|_| &*self.name), &self.permissions.missing);
        let before = self.state.send_replace(Some(state.clone()));
        let (reconciler, State { reason, message }) = (&self.name, &state);
        let logged_by_watch = self.driver.fault.is_none() || self.driver.awaiting_watches.is_some();
        match before {
            Some(before) if before == state => {}
            None if self.quiet_start && reason.is_refusal() && self.driver.active().is_none() => {}
            _ if reason.is_refusal() => error!(reconciler, "{reason}: {message}"),
            // Each watch logs its own failure.
            _ if message.is_empty() || (*reason == ReadyReason::WatchFailed && logged_by_watch) => {}
            _ if reason.is_ready() && self.driver.modules.outage.is_none() => info!(reconciler, "{reason}: {message}"),
            _ => warn!(reconciler, "{reason}: {message}"),
        }
        let Some(status_writer) = self.status_writer.as_mut().filter(|_| publishes) else { return true };
        let state = state.noting(self.keeper.as_ref().and_then(ModuleKeeper::trouble));
        status_writer.publish(&self.driver.status, &state).await
    }
}
