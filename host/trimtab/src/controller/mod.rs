//! Runs one Reconciler: turns changes into reconciles, a bounded number at a time.

mod admission;
mod apply;
mod confirm;
mod delete;
mod doubts;
mod evaluate;
mod external;
mod finalize;
mod handler;
mod interests;
mod memory;
mod parent_writes;
mod preview;
mod queue;
mod read_log;
mod reads;
mod reconcile;
mod release;
mod replace;
mod report;
mod retain;
mod revision;
mod rights;
mod routing;
mod setup;
mod trial;
mod turn;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

pub use admission::ask_plugin;
use futures::FutureExt;
use parking_lot::Mutex;
pub use preview::{ASSUMED, Intent, Preview, PreviewedObject, preview};
pub use release::{held_parents, release};
pub use revision::{BindError, Revision, bind_policy};
pub use rights::{Right, Rights};
pub use setup::Setup;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
pub use trial::{Baseline, trial};

use self::interests::Interests;
use self::memory::{Memory, Sightings};
use self::queue::{LONGEST_RETRY, Next, Queue, Trigger};
use crate::cluster::{Key, Listener, Term};
use crate::metrics::Metrics;
use crate::modules::Module;

pub struct Controller {
    shared: Arc<Shared>,
    listeners: Vec<Arc<Listener>>,
    stop: CancellationToken,
    dispatcher: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Shared {
    setup: Mutex<Option<Setup>>,
    /// Parents are reconciled only within it.
    term: Mutex<Option<Term>>,
    queue: Mutex<Queue>,
    wake: Notify,
    interests: Arc<Mutex<Interests>>,
    memories: Mutex<HashMap<Key, Memory>>,
    sightings: Mutex<HashMap<Key, Sightings>>,
    metrics: Arc<Metrics>,
}

impl Controller {
    /// It does nothing until it has a setup and a term.
    pub fn start(metrics: Arc<Metrics>) -> Self {
        let (shared, stop) = (Arc::new(Shared { metrics, ..Shared::default() }), CancellationToken::new());
        let dispatcher = AbortOnDropHandle::new(tokio::spawn(dispatch(shared.clone(), stop.clone())));
        Self { shared, listeners: Vec::new(), stop, dispatcher }
    }

    /// Tells the setup of the moment, for as long as the controller runs.
    pub fn setups(&self) -> impl Fn() -> Option<Setup> + Send + Sync + use<> {
        let shared = Arc::downgrade(&self.shared);
        move || shared.upgrade()?.setup.lock().clone()
    }

    pub fn setup(&self) -> Option<Setup> {
        self.shared.setup.lock().clone()
    }

    /// Reconciles in flight end on the old setup, and every parent gets a turn on the new one.
    pub fn install(&mut self, setup: Option<Setup>) {
        self.shared.metrics.set_plugins(setup.iter().flat_map(Setup::digests));
        self.shared.setup.lock().clone_from(&setup);
        let setup = setup.filter(|_| self.is_active());
        // The new listeners start before the old ones stop, so that no change is missed.
        self.listeners = setup.iter().flat_map(|setup| routing::listen(&self.shared, &setup.revision)).collect();
        let remembered: Vec<Key> = self.shared.memories.lock().keys().cloned().collect();
        let parents = setup.iter().flat_map(|setup| setup.revision.parents.list(None)).map(|parent| parent.key.clone());
        parents.chain(remembered).for_each(|key| self.shared.trigger(&key, Trigger::Routine));
    }

    /// With none it stands by, and forgets what another host may overtake.
    pub fn work_during(&mut self, term: Option<Term>) {
        *self.shared.term.lock() = term;
        self.shared.memories.lock().clear();
        self.install(self.setup());
    }

    pub fn is_active(&self) -> bool {
        self.shared.term.lock().is_some()
    }

    /// Starts no more reconciles, and waits for those in flight.
    pub async fn drain(self) {
        self.stop.cancel();
        let _ = self.dispatcher.await;
    }
}

impl Shared {
    fn trigger(&self, key: &Key, trigger: Trigger) {
        self.queue.lock().trigger(key, trigger);
        self.wake.notify_one();
    }
}

async fn dispatch(shared: Arc<Shared>, stop: CancellationToken) {
    let mut running = JoinSet::new();
    while !stop.is_cancelled() {
        while running.try_join_next().is_some() {}
        let (next, timer) = {
            let (setup, term) = (shared.setup.lock(), *shared.term.lock());
            let mut queue = shared.queue.lock();
            let room =
                setup.as_ref().filter(|setup| term.is_some() && running.len() < setup.revision.spec().concurrency());
            let next = room.and_then(|setup| queue.pop(Instant::now()).map(|key| (setup.clone(), key, term)));
            shared.metrics.queue_depth.set(queue.depth().try_into().unwrap_or(i64::MAX));
            (next, room.and(queue.next_timer()))
        };
        if let Some((setup, key, term)) = next {
            running.spawn(work(shared.clone(), setup, key, term));
            // A reconcile at rest never waits, so a resync would otherwise keep the watches from being read.
            tokio::task::yield_now().await;
            continue;
        }
        tokio::select! {
            () = stop.cancelled() => {}
            () = shared.wake.notified() => {}
            Some(_) = running.join_next() => {}
            () = tokio::time::sleep_until(timer.unwrap_or_else(Instant::now).into()), if timer.is_some() => {}
        }
    }
    running.join_all().await;
}

async fn work(shared: Arc<Shared>, setup: Setup, key: Key, term: Option<Term>) {
    // A bug that one object sets off must not leave its parent marked as running for ever.
    let reconciled = AssertUnwindSafe(Box::pin(reconcile::reconcile(&shared, &setup, &key))).catch_unwind();
    let next = setup.revision.cluster.fence.during(term, reconciled).await.and_then(Result::ok);
    let next = next.unwrap_or_else(|| Next { retry: Some(LONGEST_RETRY), ..Next::default() });
    shared.queue.lock().done(&key, &next, Instant::now(), fastrand::f64());
}
