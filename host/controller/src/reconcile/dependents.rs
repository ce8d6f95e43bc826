//! Applies an output to the parent's dependents, and prunes those that have left it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::{Key, is_cut};
use trimtab_plan::{
    Allocations, ApplyOrder, DeletionPolicy, Desired, Object, ObjectId, Outcome, Problem, Propagation, Pruning, Reason,
    ReferenceWrites, UserRules, deletion_waits, is_last_share, is_marked_for, is_orphaned, is_run, is_shared_by,
    is_unproven,
};

use super::apply_loop::ApplyLoop;
use super::evictions::Evictor;
use super::handover::Handover;
use super::patches::Patcher;
use super::retain::Retainer;
use super::shares::{self, Parting, ShareLoop};
use super::target::{Clients, Target};
use crate::brake::Braking;
use crate::memory::DependentMemory;
use crate::problems::{too_deep, unavailable};
use crate::report::{OutputObject, Progress};
use crate::reporter::EventReason;
use crate::writer::PARALLEL_REQUESTS;

pub const ORPHANED: &str = "it was orphaned, or made for an earlier parent of this name";
pub const UNPROVEN: &str = "it has this parent's marks, but its managedFields do not show that it is no copy";

pub struct DependentWriter<'a> {
    pub clients: Clients<'a>,
    pub retainer: &'a Retainer<'a>,
    pub patcher: Patcher<'a>,
    pub evictor: Evictor<'a>,
    pub braking: Option<Braking<'a>>,
    pub memory: &'a Mutex<HashMap<ObjectId, DependentMemory>>,
}

impl DependentWriter<'_> {
    pub async fn apply(&self, desired: &[Desired], progress: &mut Progress) {
        let Clients { context, reporter, sender, schedule, .. } = self.clients;
        let order = ApplyOrder::new(desired);
        let mut order = if sender.writer.is_live() { order } else { order.looking_ahead() };
        let (mut remembered, mut unpruned) = (std::mem::take(&mut *self.memory.lock()), None);
        for wave in order.waves() {
            if unpruned.is_none() && wave.iter().any(|index| desired[*index].stage > 0) {
                let leaving = unpruned.insert(self.leaving(&order));
                order.await_pruning(&context.parent, leaving);
            }
            let users = &progress.users;
            let apply_one = |index: usize| {
                let (desired, wait) = (&desired[index], order.wait(index));
                let mut memory = remembered.remove(&desired.id).unwrap_or_default();
                (memory.after, memory.awaits_teardown) = (Some(desired.follows.clone()), false);
                async move { (index, self.apply_one(desired, wait, users, memory).await) }
            };
            let applies: Vec<_> = wave.into_iter().map(apply_one).collect();
            let outcomes: Vec<_> = stream::iter(applies).buffer_unordered(PARALLEL_REQUESTS).collect().await;
            outcomes.into_iter().for_each(|(index, outcome)| order.record(index, outcome));
        }
        let left = remembered.into_iter().filter(|(id, _)| context.live.contains_key(id));
        self.memory
            .lock()
            .extend(left.map(|(id, old)| (id, DependentMemory { after: old.after, ..Default::default() })));
        order.outcomes().for_each(|(desired, outcome)| reporter.log_drift(&desired.shown, &outcome.findings));
        context.write_errors.lock().begin_output();
        for (desired, outcome) in order.outcomes().filter(|(desired, _)| !desired.hold) {
            context.note_write(&desired.id, &desired.object, outcome.problem.as_ref());
        }
        reporter.detail(|details| details.output = Some(describe(&order)));
        progress.summary.problems.extend(self.retainer.store_instructions().await);
        let ReferenceWrites { patches, evictions } = std::mem::take(&mut *context.reference_writes.lock());
        let are_patched = self.patcher.apply(&patches, &order, &mut progress.summary).await;
        // That one is about an object that is as declared.
        let is_unwritten = |problem: &Problem| problem.reason != Reason::DependentFailed;
        progress.is_written = are_patched && !order.outcomes().any(|(_, one)| one.problem.iter().any(is_unwritten));
        let mut pods = self.evictor.due(&evictions).await.unwrap_or_else(|problem| {
            progress.summary.problems.push(problem);
            progress.is_written = false;
            Vec::new()
        });
        if !progress.is_written {
            self.evictor.put_off(&std::mem::take(&mut pods));
        }
        let cleared = self.prune(&order, are_patched, &pods, progress).await;
        schedule.again_if(unpruned.is_some_and(|ids| sender.written_dependents().iter().any(|id| ids.contains(id))));
        self.leave_unwanted(&order, are_patched, progress).await;
        progress.is_written &= cleared.len() == pods.len();
        if !cleared.is_empty() {
            let problems = Box::pin(self.evictor.evict_all(cleared)).await;
            progress.is_written &= problems.is_empty();
            progress.summary.problems.extend(problems);
        }
        self.tell_of_orphans(desired);
        // A kind that cannot be watched may have objects to prune.
        progress.summary.problems.extend(context.watch_error().filter(|_| progress.summary.problems.is_empty()));
    }

    /// What is yet to be pruned, apart from runs.
    fn leaving(&self, order: &ApplyOrder<'_>) -> Vec<ObjectId> {
        let context = self.clients.context;
        let Pruning { due, held_up, .. } = order.pruning(context.policy(), &context.parent, context.live.values());
        let counts = |live: &&Value| !is_run(live) && !self.retainer.is_instructed_beyond(live, DeletionPolicy::Delete);
        due.into_iter().chain(held_up).filter(counts).map(ObjectId::of).collect()
    }

    /// The brake judges the `pods` to evict together with the deletions. Returns those that it lets go.
    async fn prune<'p>(
        &self,
        order: &ApplyOrder<'_>,
        are_patched: bool,
        pods: &'p [Value],
        progress: &mut Progress,
    ) -> Vec<&'p Value> {
        let Clients { context, sender, schedule, stashes, .. } = self.clients;
        let (policy, parent) = (context.policy(), &context.parent);
        let mut pruning = order.pruning(policy, parent, context.live.values());
        if !are_patched {
            // An old patch may still name what has left the output.
            pruning.held_up.append(&mut pruning.due);
        }
        let (mut handovers, mut in_the_way) = (Vec::new(), Vec::new());
        if !pruning.held_up.is_empty() {
            handovers = Box::pin(self.find_in_the_way(order, &progress.users, &mut pruning)).await;
        }
        order.summarize(parent, &pruning, &mut progress.summary);
        if parent.object.is_terminating() && policy.propagation(&parent.object) != Propagation::Cascade {
            return Vec::new();
        }
        pruning.due.retain(|live| !self.retainer.is_instructed_beyond(live, DeletionPolicy::Delete));
        let leaving = [&pruning.due[..], &pruning.held_up, &pruning.terminating].concat();
        let due = pruning.due.len();
        let is_rolling = self.evictor.is_rolling(pods);
        pruning.due.extend(pods.iter().filter(|_| !is_rolling));
        progress.summary.problems.extend(self.braking.and_then(|braking| braking.apply(context, order, &mut pruning)));
        let evicted = HashSet::<_>::from_iter(pods.iter().map(Object::uid));
        let cleared =
            HashSet::<_>::from_iter(pruning.due.extract_if(.., |live| evicted.contains(live.uid())).map(Object::uid));
        progress.is_braked = pruning.due.len() < due;
        for handover in handovers {
            let holders = Vec::from_iter(handover.holders.iter().map(|live| ObjectId::of(live)));
            match Box::pin(self.try_handover(&handover, &pruning.due)).await {
                Ok(()) => in_the_way.extend(holders),
                Err(problem) => {
                    pruning.due.retain(|live| !holders.contains(&ObjectId::of(live)));
                    progress.summary.problems.extend(problem);
                }
            }
        }
        let postponement = self.braking.and_then(|braking| braking.postponement).filter(|_| progress.is_braked);
        progress.summary.deferred.extend(postponement.map(|why| why.message().to_owned()));
        if !pruning.due.is_empty() {
            let deletion = self.delete_in_order(pruning.due, leaving, &in_the_way, DeletionPolicy::Delete);
            let (problems, deferred) = Box::pin(deletion).await;
            progress.summary.problems.extend(problems);
            progress.summary.deferred = deferred;
        }
        if in_the_way.iter().any(|id| sender.has_removed(id)) {
            sender.forget_refusals();
            schedule.again_if(true);
        }
        if !context.bound.stashes.is_empty() {
            let is_pending = |id: &ObjectId| {
                order.outcomes().any(|(one, outcome)| one.id == *id && (one.hold || outcome.problem.is_some()))
            };
            progress.summary.problems.extend(Box::pin(stashes.delete(|id| !is_pending(id))).await.err());
        }
        pods.iter().filter(|pod| is_rolling || cleared.contains(pod.uid())).collect()
    }

    /// Gives up the shares in what has left the output. Where one is the last, pruning has dealt with the object.
    async fn leave_unwanted(&self, order: &ApplyOrder<'_>, are_patched: bool, progress: &mut Progress) {
        let (policy, parent) = (self.clients.context.policy(), &self.clients.context.parent);
        let mut shared =
            Vec::from_iter(self.clients.context.live.values().filter(|live| is_shared_by(policy, parent, live)));
        if shared.is_empty() {
            return;
        }
        let wanted = HashSet::<_>::from_iter(order.outcomes().map(|(desired, _)| &desired.id));
        // What was to take its place may be missing.
        let is_held_up = !are_patched || order.outcomes().any(|(_, outcome)| outcome.problem.is_some());
        let is_kept = self.clients.context.keeps_dependents();
        shared.retain(|live| {
            !(is_held_up || is_kept || wanted.contains(&ObjectId::of(live)) || is_last_share(policy, live))
        });
        progress.summary.problems.extend(Box::pin(self.clients.deleter.confirmer.confirm(&mut shared)).await.err());
        for live in shared {
            let left = Box::pin(shares::leave(&self.clients, &progress.users, live, Parting::Unwanted)).await;
            progress.summary.problems.extend(left.err());
        }
    }

    /// Whether the parent has a share left, so that it has to keep the finalizer that it has.
    pub async fn has_share(&self) -> Result<bool, Problem> {
        let Clients { context, parent, deleter, .. } = self.clients;
        let is_shared = |live: &Value| is_shared_by(context.policy(), &context.parent, live);
        let may_have =
            context.policy().dependents.iter().any(|kind| kind.options.shared) || context.live.values().any(is_shared);
        if !may_have || !parent.with_latest(|live| context.policy().holds(live)) {
            return Ok(false);
        }
        Ok(Box::pin(deleter.confirmer.dependents_now()).await?.iter().any(is_shared))
    }

    /// Makes due what holds a port or an address for which, and for nothing else, an object of the output was refused.
    async fn find_in_the_way<'v>(
        &'v self,
        order: &ApplyOrder<'v>,
        users: &'v UserRules,
        pruning: &mut Pruning<'v>,
    ) -> Vec<Handover<'v>> {
        let mut found = Vec::new();
        for (desired, outcome) in order.outcomes() {
            let is_refused = outcome.problem.as_ref().is_some_and(|problem| problem.reason == Reason::ApplyFailed);
            let wanted = Allocations::of(is_refused.then_some(&desired.object));
            let Some(info) = desired.kind.info.as_ref().filter(|_| wanted != Allocations::default()) else { continue };
            let holds = |live: &&Value| wanted.overlap(&Allocations::of([*live]));
            let mut holders = Vec::from_iter(pruning.due.iter().chain(&pruning.held_up).copied().filter(holds));
            holders.retain(|live| !self.retainer.is_instructed_beyond(live, DeletionPolicy::Delete));
            let target = Target { clients: &self.clients, desired, info, users };
            if !holders.is_empty()
                && let Ok(live) = target.fetch().await
                && let Some(handover) = Handover::new(target, live, holders)
                && handover.is_promising().await
            {
                found.push(handover);
            }
        }
        let is_in_the_way = |live: &mut &Value| found.iter().any(|handover| handover.holders.contains(live));
        pruning.due.extend(pruning.held_up.extract_if(.., is_in_the_way));
        found
    }

    /// Tries the successor with its ports, if the brake lets all their holders go.
    async fn try_handover(&self, handover: &Handover<'_>, due: &[&Value]) -> Result<(), Option<Problem>> {
        if !handover.holders.iter().all(|live| due.contains(live)) {
            return Err(None);
        }
        self.clients.deleter.confirmer.confirm(&mut handover.holders.clone()).await?;
        let id = &handover.target.desired.id;
        let mut last = self.memory.lock().get_mut(id).and_then(|memory| memory.port_trial.take());
        let tried = handover.try_with_ports(&mut last).await;
        self.memory.lock().entry(id.clone()).or_default().port_trial = last;
        Ok(tried?)
    }

    /// Those of `leaving` that must wait, each for one that came after it. A dry run shows all that would go.
    pub fn waits<'v>(&self, leaving: &[&'v Value]) -> HashMap<ObjectId, &'v Value> {
        let Clients { context, sender, .. } = self.clients;
        let leaving = if sender.writer.is_live() { leaving } else { &[] };
        let ids = HashSet::<_>::from_iter(leaving.iter().map(|live| ObjectId::of(live)));
        let staying = Vec::from_iter(context.live.iter().filter(|(id, _)| !ids.contains(id)).map(|(_, live)| live));
        deletion_waits(leaving, &staying, |id| self.memory.lock().get(id)?.after.clone())
    }

    /// Deletes each of `due` once those of `leaving` that came after it are gone, or at once if it is `urgent`.
    /// Returns the problems, and what still waits.
    pub async fn delete_in_order<'v>(
        &self,
        mut due: Vec<&'v Value>,
        mut leaving: Vec<&'v Value>,
        urgent: &[ObjectId],
        up_to: DeletionPolicy,
    ) -> (Vec<Problem>, Vec<String>) {
        let Clients { context, sender, deleter, .. } = self.clients;
        let (mut problems, shown) = (Vec::new(), |live| ObjectId::of(live).shown_to(&context.parent.id));
        loop {
            let mut waits = self.waits(&leaving);
            waits.retain(|id, _| !urgent.contains(id));
            let next = Vec::from_iter(due.extract_if(.., |live| !waits.contains_key(&ObjectId::of(live))));
            if next.is_empty() {
                let tell = |live: &'v Value| {
                    Some(format!("{} is deleted once {} is gone", shown(live), shown(waits.get(&ObjectId::of(live))?)))
                };
                return (problems, due.into_iter().filter_map(tell).collect());
            }
            problems.extend(deleter.delete_all(next, up_to).await);
            leaving.retain(|live| !sender.has_removed(&ObjectId::of(live)));
        }
    }

    /// Notes that the plugin needs no further call, which could create again what has been deleted.
    pub fn await_teardown(&self, leaving: &[&Value]) {
        let mut memory = self.memory.lock();
        leaving.iter().for_each(|live| memory.entry(ObjectId::of(live)).or_default().awaits_teardown = true);
    }

    pub fn awaits_teardown(&self) -> bool {
        self.memory.lock().values().any(|one| one.awaits_teardown)
    }

    async fn apply_one(
        &self,
        desired: &Desired,
        wait: Option<Problem>,
        users: &UserRules,
        mut memory: DependentMemory,
    ) -> Outcome {
        let Clients { context, sender, .. } = self.clients;
        // Thousands of dependents that need no write would otherwise hold the thread.
        tokio::task::coop::consume_budget().await;
        let live = match self.known(desired).await {
            Ok(Some(live)) if is_cut(&live) => return Outcome::unwritten(too_deep(&desired.shown)),
            // What the parent shares stays shared when the option goes.
            Ok(live)
                if let Some(info) = &desired.kind.info
                    && (desired.kind.options.shared
                        || live.as_ref().is_some_and(|live| is_shared_by(context.policy(), &context.parent, live))) =>
            {
                let target = Target { clients: &self.clients, desired, info, users };
                let outcome = Box::pin(ShareLoop { target, live, memory: &mut memory }.converge(wait)).await;
                self.memory.lock().insert(desired.id.clone(), memory);
                return outcome;
            }
            Ok(live) if desired.hold => {
                self.retainer.store_order(desired, live.as_ref()).await;
                return self.look_at(desired, live).await.unwrap_or_else(Outcome::unwritten);
            }
            Ok(live) => live,
            Err(problem) => return Outcome::unwritten(problem),
        };
        let Some(info) = &desired.kind.info else {
            context.bound.cluster.discovery.nudge();
            return wait.map_or_else(|| Outcome::settled(desired, None), Outcome::unwritten);
        };
        let mut apply =
            ApplyLoop { target: Target { clients: &self.clients, desired, info, users }, live, memory, wait };
        let outcome = apply.converge().await;
        self.retainer.store_order(desired, apply.live.as_ref().filter(|_| outcome.problem.is_some())).await;

        if apply.live.is_some_and(|live| !is_marked_for(context.policy(), &context.parent, &live)) {
            sender.note_unwatched(&desired.id);
        }
        self.memory.lock().insert(desired.id.clone(), apply.memory);
        outcome
    }

    /// The object as far as the caches know, in the version that the plugin uses.
    async fn known(&self, desired: &Desired) -> Result<Option<Value>, Problem> {
        let (Clients { context, sender, .. }, id) = (self.clients, &desired.id);
        let (Some(info), watches) = (&desired.kind.info, context.bound.dependents_of(&id.kind)) else {
            return Ok(None);
        };
        if let Some(error) = watches.and_then(|watches| watches.failure(Some(&id.namespace))) {
            return Err(unavailable(&format!("watch {}", desired.shown), &error));
        }
        let Some(watches) = watches.filter(|watches| watches.info.api_version == info.api_version) else {
            return context.fetch(info, id).await;
        };
        let known =
            sender.latest(id, || context.live.get(id).cloned().or_else(|| watches.get(&Key::of(id))?.value_or_cut()));
        Ok(known.inspect(|object| context.secrets.lock().learn(object)))
    }

    /// A held object may exist without the marks that would bring it into a cache.
    async fn look_at(&self, desired: &Desired, mut live: Option<Value>) -> Result<Outcome, Problem> {
        if let (None, Some(info)) = (&live, &desired.kind.info) {
            live = self.clients.context.fetch(info, &desired.id).await?;
        }
        Ok(Outcome::settled(desired, live.as_ref()))
    }

    fn tell_of_orphans(&self, desired: &[Desired]) {
        let Clients { context, reporter, .. } = self.clients;
        let why_kept = |live| match is_orphaned(context.policy(), &context.parent, live) {
            true => Some(ORPHANED),
            false => is_unproven(context.policy(), &context.parent, live).then_some(UNPROVEN),
        };
        let orphans = Vec::from_iter(context.live.iter().filter_map(|(id, live)| Some((id, why_kept(live)?))));
        if !orphans.is_empty() {
            let wanted = HashSet::<_>::from_iter(desired.iter().map(|desired| &desired.id));
            for (id, why) in orphans.into_iter().filter(|(id, _)| !wanted.contains(id)) {
                let message = format!("{} is not pruned: {why}", id.shown_to(&context.parent.id));
                reporter.record(&EventReason::Kept.normal(message));
            }
        }
    }

    /// The objects that were deleted to make room, and have no replacement yet.
    pub fn predecessors(&self) -> Vec<Arc<Value>> {
        self.memory.lock().values().filter_map(|one| one.predecessor.clone()).collect()
    }
}

fn describe(order: &ApplyOrder<'_>) -> Vec<OutputObject> {
    let outcomes = Vec::from_iter(order.outcomes());
    let describe = |(desired, outcome): (&Desired, &Outcome)| OutputObject {
        id: desired.id.clone(),
        is_held: desired.hold,
        may_be_recreated: desired.may_be_recreated(),
        // That one is about an object that is as declared.
        blocked_by: outcome.problem.clone().filter(|problem| problem.reason != Reason::DependentFailed),
    };
    order.waves().into_iter().flatten().map(|index| describe(outcomes[index])).collect()
}
