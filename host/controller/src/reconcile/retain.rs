//! Carries out a wish to keep dependents, in every state of the parent.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::{Attempt, Key, WriteRequest, retry_on_conflict};
use trimtab_plan::{DeletionPolicy, Desired, Keeping, ObjectId, Problem, order_patch, retention_patch};

use super::sender::Sender;
use crate::context::Context;
use crate::problems::ever_changing;
use crate::reporter::Reporter;
use crate::writer::{ObjectWrite, PARALLEL_REQUESTS};

pub struct Retainer<'a> {
    pub context: &'a Context,
    pub sender: &'a Sender<'a>,
    pub reporter: &'a Reporter<'a>,
    /// Instructions that are not stored on their objects yet.
    pub pending: &'a Mutex<BTreeMap<ObjectId, DeletionPolicy>>,
}

impl Retainer<'_> {
    /// Retains what annotations, options and the instructions of earlier calls ask for.
    pub async fn catch_up(&self) -> Vec<Problem> {
        let problems = self.retain(self.context.live.values(), false).await;
        if problems.is_empty() {
            self.pending.lock().clear();
        }
        problems
    }

    /// Takes owner references off and stores instructions. With `orphaned`, the parent leaves all of them behind.
    pub async fn retain<'v>(&self, live: impl IntoIterator<Item = &'v Value>, orphaned: bool) -> Vec<Problem> {
        let pending = self.pending.lock().clone();
        let due = live.into_iter().filter_map(|live| {
            let keeping = Keeping { instructed: pending.get(&ObjectId::of(live)).copied(), orphaned };
            self.patch(live, keeping).map(|_| self.retain_one(live, keeping))
        });
        let due = Vec::from_iter(due);
        let results: Vec<_> = stream::iter(due).buffered(PARALLEL_REQUESTS).collect().await;
        results.into_iter().filter_map(Result::err).collect()
    }

    /// The same for the last output's instructions, where no apply has carried them.
    pub async fn store_instructions(&self) -> Vec<Problem> {
        let Some(instructed) = self.context.instructed.lock().take() else { return Vec::new() };
        let unwritten = |id: &ObjectId| {
            let cached = self.context.bound.dependents_of(&id.kind)?.get(&Key::of(id));
            cached.and_then(|cached| cached.value_or_cut()).or_else(|| self.context.live.get(id).cloned())
        };
        let live = Vec::from_iter(instructed.keys().filter_map(|id| self.sender.latest(id, || unwritten(id))));
        self.pending.lock().extend(instructed.clone());
        let problems = self.retain(&live, false).await;
        if problems.is_empty() {
            self.pending.lock().retain(|id, _| !instructed.contains_key(id));
        }
        problems
    }

    /// Stores a new `after` on an object that is held, waits or is refused. After a failure the next reconcile does.
    pub async fn store_order(&self, desired: &Desired, live: Option<&Value>) {
        let (context, live) = (self.context, live.filter(|_| self.sender.writer.is_live()));
        let patch = live.and_then(|live| order_patch(context.policy(), &context.parent, desired, live));
        if let Some((patch, info)) = patch.zip(desired.kind.info.as_ref()) {
            let write = ObjectWrite::new(info, &desired.id, live, WriteRequest::MergePatch(&patch));
            let _ = Box::pin(self.sender.send(write)).await;
        }
    }

    /// Whether an instruction that is not stored yet keeps the object longer than this policy would.
    pub fn is_instructed_beyond(&self, live: &Value, policy: DeletionPolicy) -> bool {
        self.pending.lock().get(&ObjectId::of(live)).is_some_and(|instructed| *instructed > policy)
    }

    fn patch(&self, live: &Value, keeping: Keeping) -> Option<Value> {
        retention_patch(self.context.policy(), &self.context.parent, live, keeping)
    }

    async fn retain_one(&self, object: &Value, keeping: Keeping) -> Result<(), Problem> {
        let id = &ObjectId::of(object);
        let shown = &id.shown_to(&self.context.parent.id);
        let Some(info) = self.context.bound.dependents_of(&id.kind).map(|watches| &watches.info) else { return Ok(()) };
        let attempt = |fresh: Option<Value>| async move {
            let live = fresh.as_ref().unwrap_or(object);
            let Some(patch) = self.patch(live, keeping) else { return Ok(Attempt::Done(())) };
            match self.sender.send(ObjectWrite::new(info, id, Some(live), WriteRequest::MergePatch(&patch))).await {
                Ok(_) => self.reporter.log_step(&format!("retained {shown}")),
                Err(error) if error.is_not_found() => {}
                Err(error) if error.is_conflict() => {
                    return Ok(Attempt::Conflict(Some(self.context.fetch(info, id).await?.unwrap_or_default())));
                }
                Err(error) => {
                    return Err(self.context.write_failure(&format!("retaining {shown}"), error, None).retried());
                }
            }
            Ok(Attempt::Done(()))
        };
        retry_on_conflict(None, attempt).await?.ok_or_else(|| ever_changing(shown))
    }
}
