//! Applies an output to the parent's dependents, wave by wave.

use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::{Key, is_cut};
use trimtab_plan::{
    ApplyOrder, Desired, ObjectId, Outcome, Problem, ReferenceWrites, UserRules, is_shared_by, may_enter,
};

use super::apply_loop::ApplyLoop;
use super::evictions::Evictor;
use super::patches::Patcher;
use super::prune::Pruner;
use super::retain::Retainer;
use super::shares::ShareLoop;
use super::target::{Clients, Target};
use super::unwatched::is_watched;
use crate::memory::{DependentMemories, DependentMemory};
use crate::problems::{too_deep, unavailable};
use crate::report::{OutputObject, Progress};
use crate::writer::PARALLEL_REQUESTS;

pub struct DependentWriter<'a> {
    pub clients: Clients<'a>,
    pub retainer: &'a Retainer<'a>,
    pub patcher: Patcher<'a>,
    pub evictor: Evictor<'a>,
    pub pruner: Pruner<'a>,
    pub memory: &'a Mutex<DependentMemories>,
}

impl DependentWriter<'_> {
    pub async fn apply(&self, desired: &[Desired], progress: &mut Progress) {
        let Clients { context, reporter, sender, schedule, .. } = self.clients;
        let order = ApplyOrder::new(&context.parent, desired);
        let mut order = if sender.writer.is_live() { order } else { order.looking_ahead() };
        let (mut remembered, mut unpruned) = (std::mem::take(&mut *self.memory.lock()), None);
        for wave in order.waves() {
            if unpruned.is_none() && wave.iter().any(|index| desired[*index].stage > 0) {
                let leaving = unpruned.insert(self.pruner.leaving(&order));
                order.await_pruning(&context.parent, leaving);
            }
            let users = &progress.users;
            for index in &wave {
                self.check_namespace(&mut order, &desired[*index].id).await;
            }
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
            .extend(left.map(|(id, old)| (id, DependentMemory { after: old.after, ..Default::default() }.into())));
        order.outcomes().for_each(|(desired, outcome)| reporter.log_drift(&desired.shown, &outcome.findings));
        context.write_errors.lock().begin_output();
        for (desired, outcome) in order.outcomes().filter(|(desired, _)| !desired.hold) {
            context.note_write(&desired.id, &desired.object, outcome.problem.as_ref());
        }
        reporter.detail(|details| details.output = Some(describe(&order)));
        progress.summary.problems.extend(self.retainer.store_instructions().await);
        let ReferenceWrites { patches, evictions } = std::mem::take(&mut *context.reference_writes.lock());
        if patches.is_empty() && evictions.is_empty() {
            progress.unawaited = order.unawaited(context.policy());
        }
        for patch in &patches {
            self.check_namespace(&mut order, &patch.id).await;
        }
        let are_patched = self.patcher.apply(&patches, &order, &mut progress.summary).await;
        progress.is_written =
            are_patched && !order.outcomes().any(|(_, one)| one.problem.iter().any(Problem::blocks_write));
        let mut pods = self.evictor.due(&evictions).await.unwrap_or_else(|problem| {
            progress.summary.problems.push(problem);
            progress.is_written = false;
            Vec::new()
        });
        if !progress.is_written {
            self.evictor.put_off(&std::mem::take(&mut pods));
        }
        let cleared = self.pruner.prune(&order, are_patched, (&pods, self.evictor.is_rolling(&pods)), progress).await;
        schedule.again_if(unpruned.is_some_and(|ids| sender.written_dependents().iter().any(|id| ids.contains(id))));
        self.pruner.leave_unwanted(&order, are_patched, progress).await;
        progress.is_written &= cleared.len() == pods.len();
        if !cleared.is_empty() {
            let problems = Box::pin(self.evictor.evict_all(cleared)).await;
            progress.is_written &= problems.is_empty();
            progress.summary.problems.extend(problems);
        }
        self.pruner.tell_of_orphans(desired);
        // A kind that cannot be watched may have objects to prune.
        progress.summary.problems.extend(context.watch_error().filter(|_| progress.summary.problems.is_empty()));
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

    async fn apply_one(
        &self,
        desired: &Desired,
        wait: Option<Problem>,
        users: &UserRules,
        mut memory: Box<DependentMemory>,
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
                let live = self.or_fetch(desired, live).await;
                return live.map_or_else(Outcome::unwritten, |live| Outcome::settled(desired, live.as_ref()));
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

        if apply.live.is_some_and(|live| !is_watched(context, &live)) {
            sender.note_unwatched(&desired.id);
        }
        self.memory.lock().insert(desired.id.clone(), apply.memory);
        outcome
    }

    /// Finds out whether the object may go into its namespace, if the output declares that and it is in doubt.
    async fn check_namespace(&self, order: &mut ApplyOrder<'_>, id: &ObjectId) {
        let Some(namespace) = order.namespaces.in_doubt(id) else { return };
        let context = self.clients.context;
        let live = Box::pin(async { self.or_fetch(namespace, self.known(namespace).await.ok().flatten()).await }).await;
        let access = live.and_then(|live| may_enter(context.policy(), &context.parent, namespace, live.as_ref()));
        order.namespaces.settle(namespace, access);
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

    /// An object may exist without the marks that would bring it into a cache.
    async fn or_fetch(&self, desired: &Desired, known: Option<Value>) -> Result<Option<Value>, Problem> {
        match (known, &desired.kind.info) {
            (None, Some(info)) => self.clients.context.fetch(info, &desired.id).await,
            (known, _) => Ok(known),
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
        blocked_by: outcome.problem.clone().filter(Problem::blocks_write),
    };
    order.waves().into_iter().flatten().map(|index| describe(outcomes[index])).collect()
}
