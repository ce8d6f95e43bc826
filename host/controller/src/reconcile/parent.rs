//! Sends writes to the parent, knows its latest version, and keeps its finalizer.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use trimtab_cluster::{ApiError, Attempt, Response, Stamp, WriteRequest, retry_on_conflict};
use trimtab_contract::Level;
use trimtab_plan::{Object, Problem, Propagation, Reason, annotations, parent_finalizer_patch};

use super::confirm::Confirmer;
use super::schedule::Schedule;
use super::sender::Sender;
use super::unblock::mend_versions;
use crate::context::Context;
use crate::memory::ParentWrites;
use crate::problems::ever_changing;
use crate::reporter::Reporter;
use crate::writer::ObjectWrite;

pub struct ParentClient<'a> {
    pub context: &'a Context,
    pub sender: &'a Sender<'a>,
    pub confirmer: &'a Confirmer<'a>,
    pub reporter: &'a Reporter<'a>,
    pub schedule: &'a Schedule,
    /// As in [`trimtab_plan::Abilities`].
    pub sees_own_edits: bool,
    pub memory: &'a Mutex<ParentWrites>,
    pub latest: Mutex<Latest>,
    /// The result of `hold`.
    pub held: OnceCell<Result<(), Problem>>,
}

/// The parent as a write of ours left it or found it.
#[derive(Default)]
pub struct Latest {
    object: Option<Arc<Value>>,
    /// The response to a later write, parsed only when needed.
    unparsed: Option<Response>,
    /// The server has refused a write to it as invalid.
    pub was_invalid: bool,
}

pub enum Sent {
    Written(Response),
    /// The parent had changed, and has been read again.
    Outdated,
    Gone,
}

impl ParentClient<'_> {
    /// Gives `read` the parent as this reconcile last saw it.
    pub fn with_latest<T>(&self, read: impl FnOnce(&Value) -> T) -> T {
        read(self.changed().as_deref().unwrap_or(&self.context.parent.object))
    }

    pub fn changed(&self) -> Option<Arc<Value>> {
        let mut latest = self.latest.lock();
        // If it cannot be parsed, the server refuses a write that is planned on the version before.
        if let Some(object) = latest.unparsed.take().and_then(|response| response.object().ok()) {
            latest.object = Some(object.into());
        }
        latest.object.clone()
    }

    pub async fn delete(&self, why: &str) -> Result<(), Problem> {
        self.confirmer.confirm(&mut vec![&self.context.parent.object]).await?;
        self.reporter.log(Level::Warning, &format!("deleting the parent, since {why}"));
        let live = &self.with_latest(Value::clone);
        match self.send("", live, WriteRequest::Delete { live, orphan: false }).await? {
            Sent::Outdated => Err(Reason::Waiting.because("the parent has changed meanwhile").retried()),
            _ => Ok(()),
        }
    }

    /// Does nothing if the parent has been deleted since this reconcile began, or now asks for another kind of deletion.
    pub async fn set_finalizer(&self, wanted: bool) -> Result<(), Problem> {
        let (policy, seen) = (self.context.policy(), &self.context.parent);
        let deletion = |parent: &Value| {
            parent.is_terminating().then(|| (policy.propagation(parent), annotations::retains(parent)))
        };
        let is_as_seen = |live: &Value| deletion(live) == deletion(&seen.object);
        let patch =
            |live: &Value| parent_finalizer_patch(live, &policy.finalizers, wanted).filter(|_| is_as_seen(live));
        match self.patch(patch).await? {
            false if wanted => Err(Reason::Waiting.because("the parent is gone")),
            true if self.sender.was_overtaken(&seen.id) && !self.with_latest(is_as_seen) => {
                Err(Reason::Waiting.because("the parent is being deleted").retried())
            }
            _ => Ok(()),
        }
    }

    /// Call it before an existing object gets the parent as its owner, or is replaced. If an orphan deletion came
    /// between, the garbage collector would delete that object; with the finalizer on, the host can release it.
    /// Call it too before creating an object that only the finalizer removes, in case the parent is gone.
    pub async fn hold(&self) -> Result<(), Problem> {
        let hold = || async {
            let (policy, parent) = (self.context.policy(), &self.context.parent.object);
            if parent.is_terminating() && policy.propagation(parent) != Propagation::Cascade {
                return Err(Reason::Waiting.because("the parent is being deleted, and may leave its dependents behind"));
            }
            if self.confirmer.parent_now().await?.0.is_terminating() != parent.is_terminating() {
                return Err(Reason::Waiting.because("the parent is being deleted").retried());
            }
            if parent.is_terminating() {
                return Ok(());
            }
            // Without the right to patch the parent, the read above has to do.
            self.hold_if_allowed().await.map(drop)
        };
        self.held.get_or_init(|| Box::pin(hold())).await.clone()
    }

    /// Adds the finalizer. Returns false if the host may not patch the parent.
    pub async fn hold_if_allowed(&self) -> Result<bool, Problem> {
        let (bound, started) = (&self.context.bound, Instant::now());
        match self.set_finalizer(true).await {
            Err(_) if bound.cluster.api.notices.has_denied(&bound.policy.parent.info.plural, started) => Ok(false),
            held => held.map(|()| true),
        }
    }

    /// A terminating parent takes no new finalizer, and a plugin may still be called after ours has come off.
    pub fn require_finalizer(&self, shown: &str) -> Result<(), Problem> {
        if self.with_latest(|parent| parent.is_terminating() && !self.context.policy().holds(parent)) {
            let why = "the parent is being deleted, and nothing would remove it";
            return Err(Reason::Waiting.because(format!("{shown} is not created: {why}")));
        }
        Ok(())
    }

    /// Sends a JSON patch or a merge patch, by its shape. Returns false if the parent is gone.
    pub async fn patch(&self, patch: impl Fn(&Value) -> Option<Value>) -> Result<bool, Problem> {
        let attempt = |()| async {
            let changed = self.changed();
            let live = changed.as_deref().unwrap_or(&self.context.parent.object);
            let Some(patch) = patch(live) else { return Ok(Attempt::Done(true)) };
            self.send("", live, WriteRequest::patch(&patch)).await.map(|sent| match sent {
                Sent::Written(_) => Attempt::Done(true),
                Sent::Gone => Attempt::Done(false),
                Sent::Outdated => Attempt::Conflict(()),
            })
        };
        retry_on_conflict((), attempt).await?.ok_or_else(|| ever_changing(&self.context.parent.id))
    }

    async fn send(&self, subresource: &str, live: &Value, request: WriteRequest<'_>) -> Result<Sent, Problem> {
        self.send_as(None, subresource, live, request).await
    }

    pub async fn send_as(
        &self,
        manager: Option<&str>,
        subresource: &str,
        live: &Value,
        request: WriteRequest<'_>,
    ) -> Result<Sent, Problem> {
        let (info, id) = (&self.context.policy().parent.info, &self.context.parent.id);
        let error = match self
            .sender
            .send(ObjectWrite { info, id, subresource, live: Some(live), request, manager })
            .await
        {
            Ok(response) => {
                self.reporter.note_step(if subresource.is_empty() { "wrote the parent" } else { "wrote the status" });
                self.schedule.again_if(self.sees_own_edits && response.cached.stamp != Stamp::of(live));
                self.latest.lock().unparsed = Some(response.clone());
                return Ok(Sent::Written(response));
            }
            Err(error) => error,
        };
        if error.is_conflict() || error.is_not_found() {
            let fresh = self.context.fetch(info, id).await?;
            let Some(fresh) = fresh.filter(|fresh| fresh.uid() == live.uid()) else { return Ok(Sent::Gone) };
            if fresh.resource_version() != live.resource_version() {
                self.sender.note_overtaken(id);
                *self.latest.lock() = Latest { object: Some(fresh.into()), ..Latest::default() };
                return Ok(Sent::Outdated);
            }
        }
        if let ApiError::Refused(refusal) = &error
            && let Some(patch) = Box::pin(mend_versions(self.context, info, live, refusal)).await
            && let request = WriteRequest::MergePatch(&patch)
            && let Ok(response) = self.sender.send(ObjectWrite::new(info, id, Some(live), request)).await
        {
            self.latest.lock().unparsed = Some(response);
            return Ok(Sent::Outdated);
        }
        self.latest.lock().was_invalid = error.code() == Some(422);
        Err(self.context.write_failure(&id.to_string(), error, None))
    }
}

/// A JSON patch that reaches no other version than the live one.
pub fn guarded(steps: impl IntoIterator<Item = Value>, live: &Value) -> Value {
    let precondition = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()});
    steps.into_iter().chain([precondition]).collect()
}
