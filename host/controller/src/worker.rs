//! Gives one parent from the queue its reconcile, with the revision that it runs and what is remembered of it.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tracing::{Instrument, field, trace_span};
use trimtab_cluster::{Key, Term};
use trimtab_contract::Cause;
use trimtab_plan::{Need, Object, ObjectId, Reason, marks, need};

use crate::brake::{Brake, Braking, LossStore, Postponement, Step, Trust};
use crate::config::ControllerConfig;
use crate::departed::Departed;
use crate::memory::ParentMemory;
use crate::metrics::Metrics;
use crate::queue::{LONGEST_RETRY, Requeue, Trigger};
use crate::reconcile::{Reconciling, reconcile};
use crate::report::Report;
use crate::reporter::{Audience, EventReason};
use crate::rollout::{Outcomes, Side};
use crate::routing::Router;
use crate::slow_lane::{SlowLane, Ticket};
use crate::writer::Live;

/// The longest pause between reads of an object that no watch sees.
const LONGEST_UNWATCHED: Duration = Duration::from_secs(30);

/// The longest pause before a slow parent asks for a seat again.
const LONGEST_UNSEATED: Duration = Duration::from_secs(2);

/// What a controller and its workers share.
#[derive(Default)]
pub struct Shared {
    pub config: Mutex<Option<ControllerConfig>>,
    /// Parents are reconciled only within it.
    pub term: Mutex<Option<Term>>,
    /// The whole Reconciler is paused.
    pub is_paused: AtomicBool,
    pub router: Arc<Router>,
    pub memories: Mutex<HashMap<Key, ParentMemory>>,
    pub brake: Mutex<Brake>,
    pub slow_lane: SlowLane,
    /// The lock lets one worker write for all that wait.
    pub losses: tokio::sync::Mutex<Option<Arc<dyn LossStore>>>,
    pub outcomes: Outcomes,
    pub metrics: Arc<Metrics>,
    pub summarizes: bool,
}

impl Shared {
    pub fn requeue(&self, parents: &[Key]) {
        parents.iter().for_each(|key| self.router.trigger(key, Trigger::Routine));
    }

    /// Returns whether a later run would know of the deletions that the brake has just let this parent make.
    async fn store_losses(&self, parent: &Key) -> bool {
        let unstored = || self.brake.lock().unstored_for(parent);
        if unstored().is_none() {
            return true;
        }
        let store = self.losses.lock().await;
        let Some((store, losses)) = store.as_ref().zip(unstored()) else { return true };
        let is_stored = store.store(losses.clone()).await;
        if is_stored {
            self.brake.lock().stored(&losses);
        }
        is_stored
    }
}

pub async fn work(shared: Arc<Shared>, config: ControllerConfig, trust: (Trust, u64), key: Key, term: Option<Term>) {
    let (started, ticket) = (Instant::now(), shared.slow_lane.ticket(config.newest().spec().concurrency()));
    let was_slow = shared.memories.lock().get(&key).is_some_and(|memory| memory.was_slow);
    if was_slow && !ticket.take_seat() {
        let later = Requeue { retry: Some(LONGEST_UNSEATED), ..Requeue::default() };
        return shared.router.queue.lock().done(&key, &later, started, fastrand::f64());
    }
    // A bug that one object sets off must not leave its parent marked as running for ever.
    let reconciled = AssertUnwindSafe(reconcile_key(&shared, &config, trust, &key, &ticket)).catch_unwind();
    let requeue = config.stable.bound.cluster.leadership.during(term, reconciled).await.and_then(Result::ok);
    let mut brake = shared.brake.lock();
    if matches!(requeue, Some((_, false))) {
        brake.forget(&key);
    }
    brake.heard(&key, started);
    drop(brake);
    let requeue = requeue.map_or_else(|| Requeue { retry: Some(LONGEST_RETRY), ..Requeue::default() }, |done| done.0);
    shared.router.queue.lock().done(&key, &requeue, Instant::now(), fastrand::f64());
}

/// Also returns whether the parent is one that is synced.
async fn reconcile_key(
    shared: &Shared,
    config: &ControllerConfig,
    trust: (Trust, u64),
    key: &Key,
    ticket: &Ticket<'_>,
) -> (Requeue, bool) {
    let is_stored = shared.store_losses(key).await;
    let interests = &shared.router.interests;
    let mut missed = shared.router.missed.lock().remove(key).unwrap_or_default();
    let remembered = shared.memories.lock().remove(key);
    interests.lock().forget(key);
    let mut side = None;
    if let Some(split) = &config.split
        && let Some(parent) = config.bounds().find_map(|bound| bound.parents.get(key))
    {
        let known = remembered.as_ref().filter(|memory| memory.uid == parent.uid).and_then(|one| one.side.clone());
        let known = known.filter(|(id, _)| *id == split.id).map(|(_, side)| side);
        side = Some((split.id.clone(), Box::pin(split.side(&config.stable, &parent, known)).await));
    }
    let is_on = |wanted: Side| side.as_ref().is_some_and(|(_, side)| *side == wanted);
    let is_new = is_on(Side::New);
    let revision = config.split.as_ref().filter(|_| is_new).map_or(&config.stable, |split| &split.new);
    let (bound, policy, is_left_alone) = (&revision.bound, &revision.bound.policy, is_on(Side::Neither));
    let (parents_version, cached) = (bound.parents.version(), bound.parents.get(key));
    let with = Reconciling {
        bound,
        plugin: &*revision.plugin,
        writer: &Live { bound, metrics: &shared.metrics },
        audience: Audience::Users { metrics: &shared.metrics, summarizes: shared.summarizes },
        interests: Some(interests),
        braking: None,
        ticket: Some(ticket),
        parents_version,
    };

    let departed = Departed { with: Reconciling { interests: None, ..with }, router: &shared.router };
    let for_departed = departed.settle(key, &mut missed, cached.as_deref()).await;

    if let Some(last) = missed.deleted.and_then(|last| last.value()).filter(|last| policy.selection.selects(last)) {
        reconcile(with, last, Need::Observe(Cause::Deleted), &mut ParentMemory::default()).await;
        interests.lock().forget(key);
    }
    let Some(cached) = cached else { return (for_departed, false) };
    let Some(parent) = cached.value_or_cut() else { return Default::default() };
    let has_dependents = || {
        let mark = ObjectId::of(&parent).mark();
        bound.dependents.iter().any(|watches| !watches.of_parent(&mark).is_empty())
    };
    let is_selected = policy.selection.selects(&parent);
    if !is_selected && remembered.is_none() && !policy.holds(&parent) && !has_dependents() {
        return Default::default();
    }
    let fresh = || ParentMemory { uid: cached.uid.clone(), ..ParentMemory::default() };
    let mut memory = remembered.filter(|memory| memory.uid == cached.uid).unwrap_or_else(fresh);
    memory.unwatched.extend(missed.vanished);
    memory.side = side;
    let need = need(policy, &parent, with.plugin.abilities(), std::mem::replace(&mut memory.was_selected, is_selected));
    let (need, suspicion) =
        (if is_left_alone { Need::Nothing } else { need }, memory.edits.observe(&parent, trust, Instant::now()));
    let is_synced = matches!(need, Need::Sync | Need::Paused);
    // Its parents are not told, which would cost two writes for each.
    let rests = matches!(need, Need::Sync | Need::Observe(_)) && shared.is_paused.load(Ordering::Relaxed);
    let need = if rests { Need::Nothing } else { need };
    let request =
        parent.annotation(marks::RECONCILE).filter(|id| memory.answered.as_deref() != Some(id)).map(Box::from);
    if request.is_some() {
        memory.forget_loops();
    }
    let untried = config.split.as_ref().filter(|split| split.new.may_hide_output());
    let postponement = match untried {
        Some(_) if is_new => Some(Postponement::Waves),
        Some(split) if split.covers(&cached) => Some(Postponement::Return),
        _ => (!is_stored).then_some(Postponement::Unstored),
    };
    let braking = config.brakes.then_some(Braking { brake: &shared.brake, suspicion, postponement });

    let is_syncing = need == Need::Sync;
    let span = trace_span!("reconcile", reconciler = bound.name(), parent = %key, result = field::Empty);
    let report = reconcile(Reconciling { braking, ..with }, parent, need, &mut memory).instrument(span.clone()).await;
    let reason = report.reason.or(rests.then_some(Reason::Paused));
    span.record("result", reason.map(field::display));
    if let Some((id, reason)) = request.zip(reason) {
        answer(&id, reason, &report);
        memory.answered = Some(id);
    }
    memory.counted =
        reason.map(|reason| shared.metrics.count_parent(reason, report.progress.summary.is_ready() && !rests));
    memory.was_slow = ticket.is_slow();
    report.written_intent.inspect(|intent| memory.edits.wrote(*intent));
    if report.progress.summary.drift_is_known {
        memory.edits.had_output(trust.1, || step_of(&report), Instant::now());
    }
    if let Some(split) = untried.filter(|_| is_new) {
        shared.outcomes.note(split, key, &report);
    }
    if is_syncing && memory.unwatched.is_empty() && config.split.is_none() && is_at_rest(&report) {
        interests.lock().resting.insert(key.clone(), report.context.kinds_read.lock().iter().cloned().collect());
    }
    let mut requeue = report.requeue;
    let Some(reason) = reason else { return (requeue, false) };
    if !memory.unwatched.is_empty() || !is_stored {
        requeue.retry = Some(LONGEST_UNWATCHED);
    }
    // A service that has refused for good is not asked the same again.
    let is_refused = with.plugin.external().is_some() && reason == Reason::PluginError && requeue.retry.is_none();
    requeue.resync = bound.spec().resync_period().filter(|_| !is_refused);
    shared.memories.lock().insert(key.clone(), memory);
    (requeue, is_synced)
}

/// A plugin that sends requests may learn something new when a dependent reports.
fn is_at_rest(Report { reason, context, progress, requeue, .. }: &Report) -> bool {
    *reason == Some(Reason::Synced)
        && progress.summary.deferred.is_empty()
        && context.requests.sent().is_none()
        && !(requeue.retry.is_some() || requeue.damped.is_some() || requeue.read_own_write)
}

/// In an Event, since that works for every kind of parent and needs no further right.
fn answer(request: &str, reason: Reason, Report { context, progress, .. }: &Report) {
    let message = context.sanitize(&format!("{request} {reason} {}", progress.summary.message()));
    let event = EventReason::Reconciled.normal(message);
    context.bound.cluster.events.record(&context.policy().manager, &context.parent.object, &event);
}

fn step_of(Report { context, requeue, progress, reason, has_written_dependents, .. }: &Report) -> Step {
    let is_changing = (progress.summary.why_unready().is_some() && *reason != Some(Reason::DeletionHeld))
        || context.live.values().any(Object::is_terminating);
    Step {
        has_written: *has_written_dependents,
        may_go_on: requeue.read_own_write || (is_changing && !context.kinds_read.lock().is_empty()),
        references: context.reads.references(),
    }
}
