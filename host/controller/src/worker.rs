//! Gives one parent from the queue its reconcile, with the revision that it runs and what is remembered of it.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tracing::{Instrument, field, trace_span};
use trimtab_cluster::{Key, Stamp, Term};
use trimtab_contract::Cause;
use trimtab_plan::{Need, Object, ObjectId, Reason, marks, need};

use crate::brake::{Brake, Braking, Edits, LossStore, Postponement, ReconcileEffects, Trust};
use crate::config::ControllerConfig;
use crate::departed::Departed;
use crate::memory::{ParentMemory, RolloutSide};
use crate::metrics::Metrics;
use crate::plugin::Plugin;
use crate::queue::{LONGEST_RETRY, Requeue, Trigger};
use crate::reconcile::{Reconciling, reconcile};
use crate::report::Report;
use crate::reporter::{Audience, EventReason};
use crate::resting::Resting;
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
    pub memories: Mutex<HashMap<Key, Box<ParentMemory>>>,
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

/// What the dispatcher gives to a worker.
pub struct Turn {
    pub config: ControllerConfig,
    /// With its epoch.
    pub trust: (Trust, u64),
    pub key: Key,
    pub term: Option<Term>,
}

#[derive(Default)]
struct Reconciled {
    requeue: Requeue,
    /// The brake counts only such parents.
    is_synced: bool,
}

pub async fn work(shared: Arc<Shared>, turn: Turn) {
    let Turn { config, key, term, .. } = &turn;
    let (leadership, queue) = (&config.stable.bound.cluster.leadership, &shared.router.queue);
    let is_for_readiness = queue.lock().is_for_readiness(key);
    if is_for_readiness {
        let written = AssertUnwindSafe(Box::pin(write_readiness(&shared, &turn))).catch_unwind();
        if let Some(Ok(Some(version))) = leadership.during(*term, written).await {
            return queue.lock().done_with_readiness(key, version);
        }
    }
    let (started, ticket) = (Instant::now(), shared.slow_lane.ticket(config.newest().spec().concurrency()));
    let was_slow = shared.memories.lock().get(key).is_some_and(|memory| memory.was_slow);
    if was_slow && !ticket.take_seat() {
        // The turn may have been for news that a write of `Ready` alone would gloss over.
        shared.router.resting.lock().remove(key);
        let later = Requeue { retry: Some(LONGEST_UNSEATED), ..Requeue::default() };
        return queue.lock().done(key, &later, started, fastrand::f64());
    }
    // A bug that one object sets off must not leave its parent marked as running for ever.
    let reconciled = AssertUnwindSafe(reconcile_key(&shared, &turn, &ticket)).catch_unwind();
    let reconciled = leadership.during(*term, reconciled).await.and_then(Result::ok);
    for bound in config.bounds() {
        bound.strays.take_parents().iter().for_each(|parent| shared.router.visit_if_gone(bound, parent));
    }
    let mut brake = shared.brake.lock();
    if reconciled.as_ref().is_some_and(|reconciled| !reconciled.is_synced) {
        brake.forget(key);
    }
    brake.heard(key, started);
    drop(brake);
    let again = || Requeue { retry: Some(LONGEST_RETRY), ..Requeue::default() };
    queue.lock().done(key, &reconciled.map_or_else(again, |done| done.requeue), Instant::now(), fastrand::f64());
}

/// Brings the `Ready` of a parent at rest up to date. `None` if that takes a reconcile.
async fn write_readiness(shared: &Shared, Turn { config, key, .. }: &Turn) -> Option<Stamp> {
    let is_usual = config.split.is_none() && !shared.is_paused.load(Ordering::Relaxed);
    let status = shared.router.resting.lock().get(key).filter(|_| is_usual)?.status.clone()?;
    let mut memory = shared.memories.lock().remove(key)?;
    let version = status.write(&config.stable.bound, &shared.metrics, key, &mut memory).await;
    shared.memories.lock().insert(key.clone(), memory);
    version
}

async fn reconcile_key(shared: &Shared, turn: &Turn, ticket: &Ticket<'_>) -> Reconciled {
    let (Turn { config, trust, key, .. }, interests) = (turn, &shared.router.interests);
    shared.router.resting.lock().remove(key);
    let is_stored = shared.store_losses(key).await;
    let mut missed = shared.router.missed.lock().remove(key).unwrap_or_default();
    let remembered = shared.memories.lock().remove(key);
    interests.lock().forget(key);
    let side = choose_side(turn, remembered.as_deref().map(|memory| (&*memory.uid, memory.side.clone()))).await;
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
        router: Some(&shared.router),
        braking: None,
        ticket: Some(ticket),
        parents_version,
    };

    if cached.is_none() {
        missed.vanished.extend(remembered.iter().flat_map(|memory| &memory.unwatched).cloned());
    }
    let departed = Departed { with: Reconciling { interests: None, ..with }, router: &shared.router };
    let for_departed = departed.settle(key, &mut missed, cached.as_deref()).await;

    if let Some(last) = missed.deleted.and_then(|last| last.value()).filter(|last| policy.selection.selects(last)) {
        reconcile(with, last, Need::Observe(Cause::Deleted), &mut ParentMemory::default()).await;
        interests.lock().forget(key);
    }
    let Some(cached) = cached else { return Reconciled { requeue: for_departed, is_synced: false } };
    let Some(parent) = cached.value_or_cut() else { return Reconciled::default() };
    let has_dependents = || {
        let mark = ObjectId::of(&parent).mark();
        bound.dependents.iter().any(|watches| !watches.of_parent(&mark).is_empty())
    };
    let is_selected = policy.selection.selects(&parent);
    let is_known = remembered.is_some() || !missed.vanished.is_empty();
    if !is_selected && !is_known && !policy.holds(&parent) && !has_dependents() {
        return Reconciled::default();
    }
    let fresh = || Box::new(ParentMemory { uid: cached.uid.clone(), ..ParentMemory::default() });
    let mut memory = remembered.filter(|memory| memory.uid == cached.uid).unwrap_or_else(fresh);
    memory.unwatched.extend(missed.vanished);
    memory.side = side;
    let need = need(policy, &parent, with.plugin.abilities(), std::mem::replace(&mut memory.was_selected, is_selected));
    let need = if is_left_alone { Need::Nothing } else { need };
    let is_synced = matches!(need, Need::Sync | Need::Paused);
    // A paused Reconciler leaves its parents' conditions as they are, since telling them would cost two writes each.
    let is_paused = matches!(need, Need::Sync | Need::Observe(_)) && shared.is_paused.load(Ordering::Relaxed);
    let need = if is_paused { Need::Nothing } else { need };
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
    let suspicion = memory.edits.observe(&parent, *trust, Instant::now());
    let braking = config.brakes.then_some(Braking { brake: &shared.brake, suspicion, postponement });

    let may_rest = need == Need::Sync && config.split.is_none();
    let span = trace_span!("reconcile", reconciler = bound.name(), parent = %key, result = field::Empty);
    let mut report =
        reconcile(Reconciling { braking, ..with }, parent, need, &mut memory).instrument(span.clone()).await;
    let reason = report.reason.or(is_paused.then_some(Reason::Paused));
    span.record("result", reason.map(field::display));
    if let Some(split) = untried.filter(|_| is_new) {
        shared.outcomes.note(split, key, &report);
    }
    let Some(reason) = reason else { return Reconciled { requeue: report.requeue, is_synced: false } };
    if let Some(id) = request {
        answer(&id, reason, &report);
        memory.answered = Some(id);
    }
    memory.counted = Some(shared.metrics.count_parent(reason, report.progress.summary.is_ready() && !is_paused));
    memory.was_slow = ticket.is_slow();
    note_edits(&mut memory.edits, trust.1, &report);
    schedule(&mut report, with.plugin, !memory.unwatched.is_empty() || !is_stored);
    // The brake has to hear when the dependents of an edit have become ready. A plugin that sees the host's own edits
    // to its parent has to see the new `Ready`.
    let needs_calls = memory.edits.is_ongoing() || with.plugin.abilities().sees_own_edits;
    if let Some(resting) = Resting::after(&mut report, needs_calls).filter(|_| may_rest) {
        shared.router.resting.lock().insert(key.clone(), resting.into());
    }
    shared.memories.lock().insert(key.clone(), memory);
    Reconciled { requeue: report.requeue, is_synced }
}

/// Which revision the parent runs, if a rollout is under way. `known` is the last answer, with the parent's UID then.
async fn choose_side(
    Turn { config, key, .. }: &Turn,
    known: Option<(&str, Option<RolloutSide>)>,
) -> Option<RolloutSide> {
    let (split, parent) = (config.split.as_ref()?, config.bounds().find_map(|bound| bound.parents.get(key))?);
    let known = known.filter(|(uid, _)| **uid == *parent.uid).and_then(|(_, side)| side);
    let known = known.filter(|(id, _)| *id == split.id).map(|(_, side)| side);
    Some((split.id.clone(), Box::pin(split.side(&config.stable, &parent, known)).await))
}

fn note_edits(edits: &mut Edits, epoch: u64, report: &Report) {
    report.written_intent.inspect(|intent| edits.wrote(*intent));
    if report.progress.summary.drift_is_known {
        edits.had_output(epoch, || effects_of(report), Instant::now());
    }
}

/// Adds the resync, and with `polls` a retry, for what no watch would report.
fn schedule(Report { reason, context, requeue, .. }: &mut Report, plugin: &dyn Plugin, polls: bool) {
    requeue.retry = polls.then_some(LONGEST_UNWATCHED).or(requeue.retry);
    // A service that has refused for good is not asked the same again.
    let is_refused = plugin.external().is_some() && *reason == Some(Reason::PluginError) && requeue.retry.is_none();
    requeue.resync = context.bound.spec().resync_period().filter(|_| !is_refused);
}

/// In an Event, since that works for every kind of parent and needs no further right.
fn answer(request: &str, reason: Reason, Report { context, progress, .. }: &Report) {
    let message = context.sanitize(&format!("{request} {reason} {}", progress.summary.message()));
    let event = EventReason::Reconciled.normal(message);
    context.bound.cluster.events.record(&context.policy().manager, &context.parent.object, &event);
}

fn effects_of(Report { context, requeue, progress, reason, has_written_dependents, .. }: &Report) -> ReconcileEffects {
    let is_changing = (progress.summary.why_unready().is_some() && *reason != Some(Reason::DeletionHeld))
        || context.live.values().any(Object::is_terminating);
    ReconcileEffects {
        has_written: *has_written_dependents,
        may_go_on: requeue.read_own_write || (is_changing && !context.kinds_read.lock().is_empty()),
        references: context.reads.references(),
    }
}
