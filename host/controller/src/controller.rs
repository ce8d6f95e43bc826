//! Takes parents from the queue and reconciles them, a bounded number at a time.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use trimtab_cluster::{Key, Listener, Term};
use trimtab_contract::Cause;
use trimtab_plan::{Need, ObjectId, Reason, need};

use crate::config::ControllerConfig;
use crate::departed::Departed;
use crate::memory::ParentMemory;
use crate::metrics::Metrics;
use crate::queue::{LONGEST_RETRY, Requeue, Trigger};
use crate::reconcile::{Reconciling, reconcile};
use crate::reporter::Audience;
use crate::routing::Router;
use crate::writer::Live;

/// The longest pause between reads of an object that no watch sees.
const LONGEST_UNWATCHED: Duration = Duration::from_secs(30);

pub struct Controller {
    shared: Arc<Shared>,
    listeners: Vec<Arc<Listener>>,
    stop: CancellationToken,
    dispatcher: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Shared {
    config: Mutex<Option<ControllerConfig>>,
    /// Parents are reconciled only within it.
    term: Mutex<Option<Term>>,
    router: Arc<Router>,
    memories: Mutex<HashMap<Key, ParentMemory>>,
    metrics: Arc<Metrics>,
    summarizes: bool,
}

impl Controller {
    /// It does nothing until it has a config and a term. `summarizes` is as in [`Audience::Users`].
    pub fn start(metrics: Arc<Metrics>, summarizes: bool) -> Self {
        let (shared, stop) = (Arc::new(Shared { metrics, summarizes, ..Shared::default() }), CancellationToken::new());
        let dispatcher = AbortOnDropHandle::new(tokio::spawn(dispatch(shared.clone(), stop.clone())));
        Self { shared, listeners: Vec::new(), stop, dispatcher }
    }

    /// Reconciles in flight end on the old config, and every parent is queued for the new one.
    pub fn install(&mut self, config: Option<ControllerConfig>) {
        *self.shared.config.lock() = config;
        self.requeue_all();
    }

    pub fn requeue_all(&mut self) {
        let config = self.shared.config.lock().clone().filter(|_| self.is_active());
        // The new listeners start before the old ones stop, so that no change is missed.
        self.listeners = config.iter().flat_map(|config| self.shared.router.listen(&config.bound)).collect();
        self.shared.memories.lock().values_mut().for_each(ParentMemory::forget_loops);
        let remembered: Vec<Key> = self.shared.memories.lock().keys().cloned().collect();
        let parents = config.iter().flat_map(|config| config.bound.parents.list(None)).map(|parent| parent.key.clone());
        parents.chain(remembered).for_each(|key| self.shared.router.trigger(&key, Trigger::Routine));
    }

    /// With no term it stands by. It forgets what it knew of its parents, since another host may have changed them.
    pub fn work_during(&mut self, term: Option<Term>) {
        *self.shared.term.lock() = term;
        self.shared.memories.lock().clear();
        self.requeue_all();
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

async fn dispatch(shared: Arc<Shared>, stop: CancellationToken) {
    let mut running = JoinSet::new();
    while !stop.is_cancelled() {
        while running.try_join_next().is_some() {}
        let (next, timer) = {
            let (config, term) = (shared.config.lock(), *shared.term.lock());
            let mut queue = shared.router.queue.lock();
            let room =
                config.as_ref().filter(|config| term.is_some() && running.len() < config.bound.spec().concurrency());
            let next = room.and_then(|config| queue.pop(Instant::now()).map(|key| (config.clone(), key, term)));
            shared.metrics.queue_depth.set(queue.depth().try_into().unwrap_or(i64::MAX));
            (next, room.and(queue.next_timer()))
        };
        if let Some((config, key, term)) = next {
            running.spawn(work(shared.clone(), config, key, term));
            // A reconcile with nothing to write never waits, so a resync would otherwise starve the watches.
            tokio::task::yield_now().await;
            continue;
        }
        tokio::select! {
            () = stop.cancelled() => {}
            () = shared.router.wake.notified() => {}
            Some(_) = running.join_next() => {}
            () = tokio::time::sleep_until(timer.unwrap_or_else(Instant::now).into()), if timer.is_some() => {}
        }
    }
    running.join_all().await;
}

async fn work(shared: Arc<Shared>, config: ControllerConfig, key: Key, term: Option<Term>) {
    // A bug that one object sets off must not leave its parent marked as running for ever.
    let reconciled = AssertUnwindSafe(reconcile_key(&shared, &config, &key)).catch_unwind();
    let requeue = config.bound.cluster.leadership.during(term, reconciled).await.and_then(Result::ok);
    let requeue = requeue.unwrap_or_else(|| Requeue { retry: Some(LONGEST_RETRY), ..Requeue::default() });
    shared.router.queue.lock().done(&key, &requeue, Instant::now(), fastrand::f64());
}

async fn reconcile_key(shared: &Shared, config: &ControllerConfig, key: &Key) -> Requeue {
    let (bound, policy, interests) = (&config.bound, &config.bound.policy, &shared.router.interests);
    let mut missed = shared.router.missed.lock().remove(key).unwrap_or_default();
    let remembered = shared.memories.lock().remove(key);
    interests.lock().forget(key);
    let (parents_version, cached) = (bound.parents.version(), bound.parents.get(key));
    let writer = &Live { bound, metrics: &shared.metrics };
    let audience = Audience::Users { metrics: &shared.metrics, summarizes: shared.summarizes };
    let departed = Departed { config, router: &shared.router, writer, audience };
    let for_departed = departed.settle(key, &mut missed, cached.as_deref()).await;
    let Some(known) = cached.as_ref().or(missed.deleted.as_ref()) else { return for_departed };
    let with = Reconciling {
        bound,
        plugin: config.plugin_for(known),
        writer,
        audience,
        interests: Some(interests),
        parents_version,
    };

    if let Some(last) = missed.deleted.and_then(|last| last.value()).filter(|last| policy.selection.selects(last)) {
        reconcile(with, last, Need::Observe(Cause::Deleted), &mut ParentMemory::default()).await;
        interests.lock().forget(key);
    }
    let Some(cached) = cached else { return Requeue::default() };
    let Some(parent) = cached.value() else {
        tracing::error!(reconciler = bound.name(), parent = %key, "skipped: it is nested more than 128 levels deep");
        return Requeue::default();
    };
    let has_dependents = || {
        let mark = ObjectId::of(&parent).mark();
        bound.dependents.iter().any(|watches| !watches.of_parent(&mark).is_empty())
    };
    let is_selected = policy.selection.selects(&parent);
    if !is_selected && remembered.is_none() && !policy.holds(&parent) && !has_dependents() {
        return Requeue::default();
    }
    let fresh = || ParentMemory { uid: cached.uid.clone(), ..ParentMemory::default() };
    let mut memory = remembered.filter(|memory| memory.uid == cached.uid).unwrap_or_else(fresh);
    memory.unwatched.extend(missed.vanished);
    let need = need(policy, &parent, with.plugin.abilities(), std::mem::replace(&mut memory.was_selected, is_selected));

    let report = reconcile(with, parent, need, &mut memory).await;
    let mut requeue = report.requeue;
    let Some(reason) = report.reason else { return requeue };
    if !memory.unwatched.is_empty() {
        requeue.retry = Some(LONGEST_UNWATCHED);
    }
    // A service that has refused for good is not asked the same again.
    let is_refused = policy.external.is_some() && reason == Reason::PluginError && requeue.retry.is_none();
    requeue.resync = bound.spec().resync_period().filter(|_| !is_refused);
    shared.memories.lock().insert(key.clone(), memory);
    requeue
}
