//! The task of one Reconciler: follows its spec, its source and its kinds, and reports how it is doing.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{error, info, warn};
use trimtab_plan::Object;

use super::Host;
use super::departure::Departure;
use super::deployment::{Deployment, Fault};
use super::permissions::Permissions;
use super::state::{State, assess};
use super::stored::Stored;
use crate::cluster::Term;
use crate::controller::{Controller, Setup};
use crate::metrics::Metrics;
use crate::modules::SourceWatch;
use crate::spec::{Reconciler, Status};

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
    /// It no longer matches `--selector`, so another host may go on with it.
    Elsewhere,
}

impl Wanted {
    fn is_end(&self) -> bool {
        match self {
            Self::FromCluster(object) => object.is_terminating(),
            Self::FromFile(_) => false,
            Self::Removed | Self::Elsewhere => true,
        }
    }
}

pub struct Runner {
    pub wanted: watch::Sender<Wanted>,
    /// `None` while it starts.
    pub state: watch::Receiver<Option<State>>,
    /// The whole object in the cluster, for a host that follows what another decides.
    pub object: watch::Sender<Arc<Value>>,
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
        let object = watch::Sender::new(Arc::new(stored.cloned().unwrap_or_default()));
        let task = Task {
            object: object.subscribe(),
            permissions: Permissions::new(),
            host: host.clone(),
            name: name.to_owned(),
            stored: stored.map(|object| Stored::new(host, object)),
            deployment: Deployment::new(host.clone(), Controller::start(metrics.clone()), status, accepted),
            state,
            quiet_start,
        };
        let setup = Box::new(task.deployment.controller.setups());
        host.tasks.spawn(task.run(specs));
        Self { wanted, state: states, object, metrics, setup }
    }

    /// Its task has ended although it is still wanted.
    pub fn has_died(&self) -> bool {
        self.wanted.is_closed() && !self.wanted.borrow().is_end()
    }

    pub fn want(&self, wanted: Wanted) {
        self.wanted.send_if_modified(|known| std::mem::replace(known, wanted.clone()) != wanted);
    }
}

fn resume(name: &str, object: &Value) -> (Status, Option<Arc<Reconciler>>) {
    let status = Status::of(object)
        .inspect_err(|error| warn!(reconciler = name, "starting afresh: {error}"))
        .unwrap_or_default();
    (status, Reconciler::from_object(object, &Status::json_of(object)["acceptedSpec"]).ok().map(Arc::new))
}

struct Task {
    host: Arc<Host>,
    name: String,
    stored: Option<Stored>,
    object: watch::Receiver<Arc<Value>>,
    deployment: Deployment,
    permissions: Permissions,
    state: watch::Sender<Option<State>>,
    quiet_start: bool,
}

// Passing steps are boxed, since a task otherwise keeps room for its largest one for as long as it lives.
impl Task {
    async fn run(mut self, mut specs: watch::Receiver<Wanted>) {
        let stop = self.host.stop.clone();
        let mut ends = specs.clone();
        // A removal does not wait for a download or a trial.
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            _ = ends.wait_for(Wanted::is_end) => {}
            () = self.serve(&mut specs) => {}
        }
        let Self { host, name, stored, deployment, .. } = self;
        deployment.controller.drain().await;
        let departure =
            Departure { host: &host, name: &name, stored, status: deployment.status, accepted: deployment.accepted };
        Box::pin(stop.run_until_cancelled(departure.carry_out(specs))).await;
    }

    /// Starts over whenever the host gains or loses the lead.
    async fn serve(&mut self, specs: &mut watch::Receiver<Wanted>) {
        let (cluster, mut is_fresh) = (self.host.cluster.clone(), true);
        loop {
            let term = cluster.fence.term();
            let serve = async {
                self.deployment.controller.work_during(None);
                if let Some(term) = term.filter(|_| !is_fresh) {
                    Box::pin(self.catch_up(term)).await;
                }
                self.deployment.controller.work_during(term);
                match self.stored.is_some() && !(term.is_some() && cluster.shard.is_first()) {
                    true => Box::pin(self.mirror()).await,
                    false => self.follow(specs).await,
                }
            };
            cluster.fence.during(term, serve).await;
            is_fresh = false;
        }
    }

    /// A new leader must know all that the last one did.
    async fn catch_up(&mut self, Term(since): Term) {
        if let Some(stored) = &mut self.stored {
            let (status, accepted) = resume(&self.name, &stored.reload().await);
            self.deployment.adopt(status, accepted).await;
        }
        for setup in self.deployment.controller.setup().iter() {
            futures::future::join_all(setup.revision.caches().map(|watches| watches.catch_up(since))).await;
        }
    }

    /// Runs what the status says, which is for the leader of the first shard to decide.
    async fn mirror(&mut self) {
        let (mut objects, mut kinds) = (self.object.clone(), self.host.cluster.catalog.changes());
        let mut pause = FIRST_RETRY;
        loop {
            let (status, accepted) = resume(&self.name, &objects.borrow_and_update().clone());
            self.deployment.adopt(status, accepted).await;
            let failed = self.deployment.fault.is_some();
            pause = if failed { LONGEST_RETRY.min(pause * 2) } else { FIRST_RETRY };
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
                () = tokio::time::sleep(pause), if failed => {}
            }
        }
    }

    async fn follow(&mut self, specs: &mut watch::Receiver<Wanted>) {
        let mut kinds = self.host.cluster.catalog.changes();
        let mut pause = FIRST_RETRY;
        // It outlasts each turn, so that the next one finds its watch open.
        let mut source;
        loop {
            // The last leader may have seen a newer spec than our watch has.
            let seen =
                self.deployment.status.observed_generation.filter(|_| self.deployment.controller.setup().is_some());
            let is_behind = |wanted: &Wanted| matches!(wanted, Wanted::FromCluster(object) if object.metadata()["generation"].as_i64() < seen);
            let _ = tokio::time::timeout(LONGEST_RETRY, specs.wait_for(|wanted| !is_behind(wanted))).await;
            let wanted = specs.borrow_and_update().clone();
            kinds.mark_unchanged();
            let reconciler = Box::pin(self.read(&wanted)).await;
            source = match &reconciler {
                Ok(reconciler) => Box::pin(self.host.modules.watch(&reconciler.spec.plugin)).await,
                Err(_) => SourceWatch::Never,
            };
            Box::pin(self.deployment.converge(reconciler)).await;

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
                    Box::pin(self.report(true)).await;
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

    async fn review_permissions(&mut self) {
        let Deployment { controller, blind, .. } = &mut self.deployment;
        let setup = controller.setup();
        let Some(revision) =
            blind.as_ref().or(setup.as_ref().map(|setup| &setup.revision)).filter(|_| controller.is_active())
        else {
            return self.permissions.missing.clear();
        };
        let finalizes = setup.as_ref().is_some_and(|setup| setup.has_finalize_hook);
        // A file has no status to keep true, so its rights are doubted only after a denial.
        if self.permissions.review(&self.host.cluster.api, revision, finalizes, self.stored.is_some()).await {
            controller.install(setup);
        }
    }

    async fn report(&mut self, publishes: bool) {
        self.review_permissions().await;
        let state = assess(&self.deployment, self.stored.as_ref().map(|_| &*self.name), &self.permissions.missing);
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
        if let Some(stored) = self.stored.as_mut().filter(|_| publishes) {
            stored.publish(&self.deployment.status, &state).await;
        }
    }
}
