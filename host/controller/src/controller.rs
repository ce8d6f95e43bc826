//! Takes parents from the queue and reconciles them, a bounded number at a time.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use trimtab_cluster::{Key, Listener, Term};
use trimtab_spec::HeldDeletions;

use crate::bound_spec::BoundSpec;
use crate::brake::{LossStore, RecentLosses, Trust};
use crate::config::ControllerConfig;
use crate::metrics::Metrics;
use crate::queue::Trigger;
use crate::rollout::Outcomes;
use crate::throttle::RECONCILES;
use crate::worker::{Shared, Turn, work};

pub struct Controller {
    shared: Arc<Shared>,
    listeners: Vec<Arc<Listener>>,
    catalog_follower: Option<AbortOnDropHandle<()>>,
    stop: CancellationToken,
    dispatcher: AbortOnDropHandle<()>,
}

impl Controller {
    /// It does nothing until it has a config and a term. `summarizes` is as in [`Audience::Users`].
    pub fn start(metrics: Arc<Metrics>, summarizes: bool, losses: Arc<dyn LossStore>) -> Self {
        let shared = Shared { metrics, summarizes, losses: Some(losses).into(), ..Shared::default() };
        let (shared, stop) = (Arc::new(shared), CancellationToken::new());
        let dispatcher = AbortOnDropHandle::new(tokio::spawn(dispatch(shared.clone(), stop.clone())));
        Self { shared, listeners: Vec::new(), catalog_follower: None, stop, dispatcher }
    }

    /// Reconciles in flight end on the old config, and every parent is queued for the new one. `trust` is given
    /// with a change of module or spec.
    pub fn install(&mut self, config: Option<ControllerConfig>, trust: Option<Trust>) {
        {
            let mut installed = self.shared.config.lock();
            trust.inspect(|trust| self.shared.brake.lock().set_trust(*trust));
            self.shared.outcomes.follow(config.as_ref().and_then(|config| config.split.as_ref()));
            *installed = config;
        }
        self.requeue_all();
    }

    pub fn requeue_all(&mut self) {
        let config = self.shared.config.lock().clone().filter(|_| self.is_active());
        let bounds = || config.iter().flat_map(ControllerConfig::bounds);
        // The new listeners start before the old ones stop, so that no change is missed.
        self.listeners = bounds().flat_map(|bound| self.shared.router.listen(bound)).collect();
        self.catalog_follower = bounds().next().map(|bound| self.shared.router.follow_catalog(bound));
        self.shared.memories.lock().values_mut().for_each(|memory| memory.forget_loops());
        let mut keys = Vec::from_iter(bounds().flat_map(|bound| latest_first(bound)));
        keys.extend(self.shared.memories.lock().keys().cloned());
        self.shared.brake.lock().begin_round(HashSet::from_iter(keys.iter().cloned()));
        self.shared.requeue(&keys);
        // A wave has a deadline, and a rollback is urgent, so neither waits for the rest of a large fleet.
        for split in config.iter().flat_map(|config| &config.split) {
            for parent in split.new.bound.parents.list(None).iter().filter(|parent| split.awaits(parent)) {
                self.shared.router.trigger(&parent.key, Trigger::Change { stamp: parent.stamp, read: false });
            }
        }
        self.shared.router.wake.notify_one();
    }

    /// Returns whether that is a change. Deleted parents are still finalized, and dependents retained.
    pub fn set_paused(&mut self, is_paused: bool) -> bool {
        let is_change = self.shared.is_paused.swap(is_paused, Ordering::Relaxed) != is_paused;
        if is_change && !is_paused {
            self.requeue_all();
        }
        is_change
    }

    pub fn is_paused(&self) -> bool {
        self.shared.is_paused.load(Ordering::Relaxed)
    }

    pub fn outcomes(&self) -> &Outcomes {
        &self.shared.outcomes
    }

    /// What the brake holds. `None` until all parents have been heard.
    pub fn held_deletions(&self) -> Option<Option<HeldDeletions>> {
        self.shared.brake.lock().held()
    }

    /// Lets the deletions go that one of these approvals names, now or once they are held.
    pub fn approve_deletions(&self, approvals: Vec<String>) {
        let released = self.shared.brake.lock().approve(approvals);
        self.shared.requeue(&released);
    }

    /// With no term it stands by. It forgets what it knew of its parents, since another host may have changed them.
    pub fn work_during(&mut self, term: Option<Term>, losses: RecentLosses) {
        self.shared.memories.lock().clear();
        self.shared.router.resting.lock().clear();
        self.shared.outcomes.clear();
        self.shared.brake.lock().reset(losses);
        *self.shared.term.lock() = term;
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
    // The permit comes first, so that no turn waits with a config that has been replaced.
    while let Some(permit) = stop.run_until_cancelled(RECONCILES.acquire()).await {
        while running.try_join_next().is_some() {}
        let (next, timer) = {
            let (config, term) = (shared.config.lock(), *shared.term.lock());
            let config = config.as_ref().filter(|_| term.is_some());
            let (due, round, trust) = {
                let mut brake = shared.brake.lock();
                let (due, round) = config.map(|config| brake.tick(config.newest())).unwrap_or_default();
                (due, round, brake.trust())
            };
            shared.requeue(&due);
            let mut queue = shared.router.queue.lock();
            let busy = running.len().saturating_sub(shared.slow_lane.taken());
            let room = config.filter(|config| busy < config.newest().spec().concurrency());
            let next = room.and_then(|config| {
                queue.pop(Instant::now()).map(|key| Turn { config: config.clone(), trust, key, term })
            });
            shared.metrics.queue_depth.set(queue.depth().try_into().unwrap_or(i64::MAX));
            (next, room.and(queue.next_timer()).into_iter().chain(round).min())
        };
        if let Some(turn) = next {
            running.spawn(permit.run(Box::pin(work(shared.clone(), turn))));
            // A reconcile with nothing to write never waits, so a resync would otherwise starve the watches.
            tokio::task::yield_now().await;
            continue;
        }
        drop(permit);
        tokio::select! {
            () = stop.cancelled() => {}
            () = shared.router.wake.notified() => {}
            () = shared.slow_lane.stepped_aside.notified() => {}
            Some(_) = running.join_next() => {}
            () = tokio::time::sleep_until(timer.unwrap_or_else(Instant::now).into()), if timer.is_some() => {}
        }
    }
    running.join_all().await;
}

/// What has changed last most likely changed while no host was there to see it.
fn latest_first(bound: &BoundSpec) -> Vec<Key> {
    let mut parents = bound.parents.list(None);
    parents.sort_by_cached_key(|parent| {
        let mark = parent.key.id(&bound.parents.info).mark();
        let dependents = bound.dependents.iter().flat_map(|watches| watches.of_parent(&mark));
        // Those without any keep their order.
        std::cmp::Reverse(dependents.map(|dependent| dependent.version.max(parent.version)).max())
    });
    parents.iter().map(|parent| parent.key.clone()).collect()
}
