//! Deletes what has left the output, in order and past the brake.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_plan::{
    Allocations, ApplyOrder, DeletionPolicy, Desired, Object, ObjectId, Problem, Propagation, Pruning, Reason,
    UserRules, deletion_waits, is_orphaned, is_removable, is_run, is_shared_by, is_unproven,
};

use super::handover::Handover;
use super::retain::Retainer;
use super::shares::{self, Parting};
use super::target::{Clients, Target};
use crate::brake::Braking;
use crate::memory::DependentMemories;
use crate::report::Progress;
use crate::reporter::EventReason;

pub const ORPHANED: &str = "it was orphaned, or made for an earlier parent of this name";
pub const UNPROVEN: &str = "it has this parent's marks, but its managedFields do not show that it is no copy";

#[derive(Clone, Copy)]
pub struct Pruner<'a> {
    pub clients: Clients<'a>,
    pub retainer: &'a Retainer<'a>,
    pub braking: Option<Braking<'a>>,
    pub memory: &'a Mutex<DependentMemories>,
}

impl Pruner<'_> {
    /// What is yet to be pruned, apart from runs.
    pub fn leaving(&self, order: &ApplyOrder<'_>) -> Vec<ObjectId> {
        let context = self.clients.context;
        let Pruning { due, held_up, .. } = order.pruning(context.policy(), &context.parent, context.live.values());
        let counts = |live: &&Value| !is_run(live) && !self.retainer.is_instructed_beyond(live, DeletionPolicy::Delete);
        due.into_iter().chain(held_up).filter(counts).map(ObjectId::of).collect()
    }

    /// The brake judges the `pods` to evict together with the deletions, unless that `is_rolling`. Returns those that it lets go.
    pub async fn prune<'p>(
        &self,
        order: &ApplyOrder<'_>,
        are_patched: bool,
        (pods, is_rolling): (&'p [Value], bool),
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
    pub async fn leave_unwanted(&self, order: &ApplyOrder<'_>, are_patched: bool, progress: &mut Progress) {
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
            !(is_held_up
                || is_kept
                || wanted.contains(&ObjectId::of(live))
                || is_removable(policy, parent, live).is_some())
        });
        progress.summary.problems.extend(Box::pin(self.clients.deleter.confirmer.confirm(&mut shared)).await.err());
        for live in shared {
            let left = Box::pin(shares::leave(&self.clients, &progress.users, live, Parting::Unwanted)).await;
            progress.summary.problems.extend(left.err());
        }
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

    pub fn tell_of_orphans(&self, desired: &[Desired]) {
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
}
