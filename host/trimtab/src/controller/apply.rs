//! Sends the planner's writes to dependents, and prunes.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use serde_json::Value;
use trimtab_plan::{
    DeletionPolicy, Desired, KindInfo, Object, ObjectId, Outcome, Pass, Problem, Propagation, Reason, UserRules,
    is_marked_for,
};

use super::Module;
use super::memory::OfDependent;
use super::reconcile::{Report, Work};
use super::turn::Turn;
use crate::cluster::{Answer, ApiError, Stamp, Url, WriteRequest};

/// For one parent.
pub(super) const PARALLEL_WRITES: usize = 16;
/// How often one object is planned anew because it changed under us, before the reconcile backs off.
pub(super) const ATTEMPTS: usize = 8;

pub(super) fn ever_changing(shown: &str) -> Problem {
    Reason::ApplyFailed.because(format!("{shown} changed under each of {ATTEMPTS} writes in a row")).retried()
}

impl Work<'_> {
    pub async fn apply(&self, desired: &[Desired], report: &mut Report) {
        let mut pass = Pass::new(desired);
        let mut remembered = std::mem::take(&mut self.memory.lock().dependents);
        let retained = &HashSet::from_iter(self.next.lock().wrote.iter().copied());
        for wave in pass.waves() {
            let users = &report.users;
            let turn = |index: usize| {
                let (desired, wait) = (&desired[index], pass.wait(index));
                let memory = remembered.remove(&desired.id).unwrap_or_default();
                async move { (index, self.take_turn(desired, wait, users, memory, retained).await) }
            };
            let turns: Vec<_> = wave.into_iter().map(turn).collect();
            let outcomes: Vec<_> = stream::iter(turns).buffer_unordered(PARALLEL_WRITES).collect().await;
            outcomes.into_iter().for_each(|(index, outcome)| pass.record(index, outcome));
        }
        for (desired, outcome) in pass.outcomes() {
            self.log_drift(&desired.shown, &outcome.findings, report);
        }
        report.summary.problems.extend(self.store_instructions().await);
        let mut pruning = pass.pruning(self.policy(), &self.view.parent, self.view.live.values());
        pass.summarize(&self.view.parent, &pruning, &mut report.summary);
        let parent = &self.view.parent.object;
        let may_orphan = parent.is_terminating() && self.view.revision.propagation(parent) != Propagation::Cascade;
        pruning.due.retain(|live| !may_orphan && !self.is_instructed_beyond(live, DeletionPolicy::Delete));
        if !pruning.due.is_empty() {
            report.summary.problems.extend(Box::pin(self.delete_all(pruning.due, DeletionPolicy::Delete)).await);
        }
        if !self.view.revision.stashes.is_empty() && !may_orphan {
            let is_pending = |id: &ObjectId| {
                pass.outcomes().any(|(one, outcome)| one.id == *id && (one.hold || outcome.problem.is_some()))
            };
            report.summary.problems.extend(Box::pin(self.drop_stashes(|id| !is_pending(id))).await.err());
        }
        self.tell_of_orphans(desired);
        // A kind that cannot be watched may hide objects that are due.
        report.summary.problems.extend(self.blind_spot().filter(|_| report.summary.problems.is_empty()));
    }

    pub fn blind_spot(&self) -> Option<Problem> {
        self.view.revision.dependents.iter().find_map(|watches| {
            let error = self.view.watch_failure(watches).filter(|error| error.code() != Some(404))?;
            Some(super::evaluate::unavailable(&format!("watch {}", watches.info.kind), &error))
        })
    }

    async fn take_turn(
        &self,
        desired: &Desired,
        wait: Option<Problem>,
        users: &UserRules,
        memory: OfDependent,
        retained: &HashSet<Stamp>,
    ) -> Outcome {
        // Thousands of dependents at rest would otherwise hold the thread.
        tokio::task::coop::consume_budget().await;
        let live = match self.view.known(desired, |stamp| retained.contains(&stamp)).await {
            Ok(live) if desired.hold => return self.look_at(desired, live).await.unwrap_or_else(Outcome::unwritten),
            Ok(live) => live,
            Err(problem) => return Outcome::unwritten(problem),
        };
        let Some(info) = &desired.kind.info else {
            self.view.revision.cluster.catalog.nudge();
            return wait.map_or_else(|| Outcome::settled(desired, None), Outcome::unwritten);
        };
        let mut turn = Turn { work: self, desired, info, users, live, memory, wait };
        let outcome = turn.converge().await;

        let mut memory = self.memory.lock();
        if turn.live.is_some_and(|live| !is_marked_for(self.policy(), &self.view.parent, &live)) {
            memory.unwatched.insert(desired.id.clone());
        }
        memory.dependents.insert(desired.id.clone(), turn.memory);
        outcome
    }

    /// A held object may exist without the marks that would bring it into a cache.
    async fn look_at(&self, desired: &Desired, mut live: Option<Value>) -> Result<Outcome, Problem> {
        if let (None, Some(info)) = (&live, &desired.kind.info) {
            live = self.view.fetch(info, &desired.id).await?;
        }
        Ok(Outcome::settled(desired, live.as_ref()))
    }

    /// Sends one write, and lets the caches know its result.
    pub async fn send(
        &self,
        info: &KindInfo,
        id: &ObjectId,
        subresource: &str,
        request: WriteRequest<'_>,
    ) -> Result<Answer, ApiError> {
        let cluster = &self.view.revision.cluster;
        let url = Url::object(info, &id.namespace, &id.name).segment(subresource);
        let (verb, url) = match request {
            WriteRequest::Apply { .. } => ("apply", url),
            WriteRequest::MergePatch(_) | WriteRequest::JsonPatch(_) => ("patch", url),
            WriteRequest::Delete { .. } => ("delete", url),
            WriteRequest::TryApply(_) => ("dry-run", url),
            WriteRequest::Create { dry_run, .. } => {
                (if dry_run { "dry-run" } else { "apply" }, Url::collection(info, &id.namespace))
            }
        };
        self.metrics.count_write(verb);
        let answer = cluster.api.write(url, &self.policy().manager, request).await.inspect_err(|error| {
            // It may have worked, and nothing must rest on the cache before a watch has said so.
            if error.code().is_none_or(|code| code >= 500) && verb != "dry-run" && *id != self.view.parent.id {
                self.memory.lock().unwatched.insert(id.clone());
            }
        })?;
        let (response, is_going) = (&answer.cached, answer.is_terminating && !answer.lingers);
        let gone = match request {
            _ if verb == "dry-run" => return Ok(answer),
            WriteRequest::Delete { live, .. } => (!answer.is_terminating || is_going).then_some(live.uid()),
            _ => is_going.then_some(&*response.uid),
        };
        let stamp = gone.map_or(response.stamp, Stamp::deleted);
        {
            let mut next = self.next.lock();
            next.wrote.push(stamp);
            // A handler may take one step for each call, and rely on its edit of the parent to bring the next.
            next.read_own_write |= if *id == self.view.parent.id {
                self.module.is_some_and(Module::is_handler) && response.stamp != Stamp::of(&self.latest().object)
            } else {
                self.view.kinds_read.lock().contains(&id.kind)
            };
        }
        match gone {
            Some(uid) => cluster.watches.learn_gone(id, uid),
            None => cluster.watches.learn(info, id, &answer),
        }
        Ok(answer)
    }

    pub fn failure(&self, shown: &str, error: ApiError, live: Option<&Value>) -> Problem {
        let ApiError::Refused(mut refusal) = error else {
            return Reason::ApplyFailed.because(format!("{shown}: {error}")).retried();
        };
        for message in refusal.causes.iter_mut().map(|cause| &mut cause.message).chain([&mut refusal.message]) {
            *message = self.view.hide_secrets(message);
        }
        refusal.problem(shown, &self.policy().manager, live)
    }
}
