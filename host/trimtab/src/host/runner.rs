//! The task of one Reconciler: follows its spec, its source and its kinds, and reports how it is doing.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{error, info, warn};
use trimtab_plan::{Object, text};

use super::Host;
use super::departure::let_go;
use super::deployment::{Deployment, Fault};
use super::stored::Stored;
use crate::controller::{Controller, Setup};
use crate::metrics::Metrics;
use crate::modules::SourceWatch;
use crate::spec::{Phase, Reconciler, Status};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// How soon a watch that fails or recovers shows in the status. The check makes no request.
const HEALTH_CHECK: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
pub enum Wanted {
    FromFile(Arc<Reconciler>),
    /// The object, with nothing in its status but the request, so that the host's own writes are no news.
    FromCluster(Arc<Value>),
    Removed,
}

/// The `Ready` condition.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub ready: bool,
    pub told: Fault,
}

pub struct Runner {
    pub wanted: watch::Sender<Wanted>,
    /// `None` while it starts.
    pub state: watch::Receiver<Option<State>>,
    pub metrics: Arc<Metrics>,
    pub setup: Box<dyn Fn() -> Option<Setup> + Send + Sync>,
}

impl Runner {
    /// `stored` is the object as the cluster has it, if that is where the Reconciler is from.
    /// With `quiet_start`, a first refusal is the caller's to report.
    pub fn start(host: &Arc<Host>, name: &str, wanted: Wanted, stored: Option<&Value>, quiet_start: bool) -> Self {
        let metrics = Arc::new(Metrics::default());
        let ((wanted, specs), (state, states)) = (watch::channel(wanted), watch::channel(None));
        let (status, accepted) = stored.map(|object| resume(name, object)).unwrap_or_default();
        let task = Task {
            host: host.clone(),
            name: name.to_owned(),
            stored: stored.map(|object| Stored::new(host, object)),
            deployment: Deployment::new(host.clone(), Controller::start(metrics.clone()), status, accepted),
            state,
            quiet_start,
        };
        let setup = Box::new(task.deployment.controller.setups());
        host.tasks.spawn(task.run(specs));
        Self { wanted, state: states, metrics, setup }
    }

    pub fn want(&self, wanted: Wanted) {
        self.wanted.send_if_modified(|known| std::mem::replace(known, wanted.clone()) != wanted);
    }
}

fn resume(name: &str, object: &Value) -> (Status, Option<Arc<Reconciler>>) {
    let status = Status::of(object)
        .inspect_err(|error| warn!(reconciler = name, "starting afresh: {error}"))
        .unwrap_or_default();
    (status, Reconciler::from_object(object, &object["status"]["acceptedSpec"]).ok().map(Arc::new))
}

struct Task {
    host: Arc<Host>,
    name: String,
    stored: Option<Stored>,
    deployment: Deployment,
    state: watch::Sender<Option<State>>,
    quiet_start: bool,
}

impl Task {
    async fn run(mut self, mut specs: watch::Receiver<Wanted>) {
        let stop = self.host.stop.clone();
        let mut ends = specs.clone();
        let is_end = |wanted: &Wanted| {
            matches!(wanted, Wanted::FromCluster(object) if object.is_terminating()) || *wanted == Wanted::Removed
        };
        // A removal does not wait for a download or a trial.
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            _ = ends.wait_for(is_end) => {}
            () = self.follow(&mut specs) => {}
        }
        let Self { host, name, stored, deployment, .. } = self;
        deployment.controller.drain().await;
        let last = specs.borrow().clone();
        let leave = async {
            match (&last, stored, &deployment.accepted) {
                (Wanted::FromCluster(object), Some(stored), _) => stored.depart(object, &deployment.status).await,
                (_, _, Some(accepted)) => {
                    let released = let_go(&host, accepted, &[]).await;
                    released.unwrap_or_else(|error| error!(reconciler = name, "cannot release its parents: {error:#}"));
                }
                _ => {}
            }
            info!(reconciler = name, "removed; its dependents stay");
        };
        stop.run_until_cancelled(leave).await;
    }

    async fn follow(&mut self, specs: &mut watch::Receiver<Wanted>) {
        let mut kinds = self.host.cluster.catalog.changes();
        let mut pause = FIRST_RETRY;
        // It outlasts each turn, so that the next one finds its watch open.
        let mut source;
        loop {
            let wanted = specs.borrow_and_update().clone();
            kinds.mark_unchanged();
            let reconciler = self.read(&wanted).await;
            source = match &reconciler {
                Ok(reconciler) => self.host.modules.watch(&reconciler.spec.plugin).await,
                Err(_) => SourceWatch::Never,
            };
            self.deployment.converge(reconciler).await;

            let Deployment { fault, outage, stalled, blind, .. } = &self.deployment;
            let blind = blind.clone();
            let is_file = matches!(source, SourceWatch::File(_));
            let may_pass =
                |fault: &Fault| fault.reason == "WatchFailed" || (fault.reason == "PluginUnavailable" && !is_file);
            let retry = (outage.is_some() || stalled.is_some() || fault.as_ref().is_some_and(may_pass))
                .then(|| Instant::now() + pause);
            pause = if retry.is_some() { LONGEST_RETRY.min(pause * 2) } else { FIRST_RETRY };
            let report = async {
                loop {
                    self.report().await;
                    tokio::time::sleep(HEALTH_CHECK).await;
                    if blind.as_ref().is_some_and(|revision| revision.blindness().is_none()) {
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

    async fn read(&mut self, wanted: &Wanted) -> Result<Arc<Reconciler>, Fault> {
        match (wanted, &self.stored) {
            (Wanted::FromCluster(object), Some(stored)) => {
                self.deployment.status.observed_generation = object.metadata()["generation"].as_i64();
                let request = Status::of(object).ok().and_then(|status| status.request);
                if let Some(request) =
                    request.filter(|request| self.deployment.status.handled_request.as_ref() != Some(&request.id))
                {
                    self.deployment.obey(&request).await;
                }
                let held = stored.set_finalizer(true).await;
                held.map_err(|error| Fault {
                    reason: "WatchFailed",
                    message: format!("cannot add its finalizer: {error}"),
                })?;
                Reconciler::from_object(object, &object["spec"])
                    .map(Arc::new)
                    .map_err(|error| Fault::invalid(format!("{error:#}")))
            }
            (Wanted::FromFile(reconciler), _) => Ok(reconciler.clone()),
            _ => Err(Fault::invalid("it has been removed".into())),
        }
    }

    async fn report(&mut self) {
        let state = self.assess();
        let before = self.state.send_replace(Some(state.clone()));
        let (reconciler, Fault { reason, message }) = (&self.name, &state.told);
        let logged_by_watch = self.deployment.fault.is_none() || self.deployment.blind.is_some();
        match before {
            Some(before) if before == state => {}
            None if self.quiet_start && state.told.is_refusal() && self.deployment.controller.setup().is_none() => {}
            _ if state.told.is_refusal() => error!(reconciler, "{reason}: {message}"),
            // Each watch logs its own failure.
            _ if message.is_empty() || (*reason == "WatchFailed" && logged_by_watch) => {}
            _ if state.ready && self.deployment.outage.is_none() => info!(reconciler, "{reason}: {message}"),
            _ => warn!(reconciler, "{reason}: {message}"),
        }
        if let Some(stored) = &mut self.stored {
            stored.publish(&self.deployment.status, &state).await;
        }
    }

    fn assess(&self) -> State {
        let Deployment { status, fault, outage, stalled, controller, .. } = &self.deployment;
        let setup = controller.setup();
        let runs_on = match &setup {
            Some(Setup { only_deletions: true, .. }) => "; only deletions are seen to",
            Some(Setup { stable: Some(_), .. }) => "; the last good one runs on",
            _ => "",
        };
        let revision = setup.as_ref().map(|setup| &setup.revision);
        let blind = revision.iter().flat_map(|revision| revision.watches()).find_map(|watches| watches.failure(None));
        let candidate =
            status.candidate.as_ref().map(|candidate| (candidate.phase, &candidate.module.digest, &candidate.message));
        let promote = |digest: &str| match self.stored {
            Some(_) => format!("`trimtab promote {}` lets it take over", self.name),
            None => format!("the annotation trimtab.dev/promote: {digest} lets it take over"),
        };
        let (ready, reason, mut parts) = match (fault, candidate, blind) {
            (Some(fault), ..) => (false, fault.reason, vec![format!("{}{runs_on}", fault.message)]),
            (_, Some((Phase::Held, digest, why)), _) => {
                (false, "Held", vec![format!("{digest} is held: {why}{runs_on}"), promote(digest)])
            }
            (_, _, Some(error)) => (false, "WatchFailed", vec![error.to_string()]),
            (_, Some((Phase::Canary, digest, _)), _) => {
                (true, "Canary", vec![format!("{digest} runs for the canary's parents"), promote(digest)])
            }
            (_, Some((Phase::RolledBack, digest, _)), _) => {
                (true, "RolledBack", vec![format!("{digest} is set aside"), promote(digest)])
            }
            (None, None, None) => (true, "Running", Vec::new()),
        };
        parts.extend(stalled.iter().map(|stalled| format!("the last good one cannot run: {}", stalled.message)));
        parts.extend(outage.iter().map(|outage| format!("running from the cache: {outage}")));
        let unserved =
            revision.iter().flat_map(|revision| &revision.policy.dependents).filter(|kind| kind.info.is_none());
        parts.extend(unserved.map(|kind| format!("{} is not served yet", kind.kind)));
        State { ready, told: Fault { reason, message: text::line(&parts.join("; "), 4096) } }
    }
}
