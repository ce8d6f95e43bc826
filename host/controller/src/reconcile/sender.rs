//! Hands writes to the writer, and remembers what they did.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::{ApiError, Cached, Response, Stamp, WriteRequest};
use trimtab_plan::{Object, ObjectId, marks, stash};

use super::schedule::Schedule;
use crate::context::Context;
use crate::fingerprint::{self, fingerprint};
use crate::refusals::Refusals;
use crate::writer::{ObjectWrite, Writer};

pub struct Sender<'a> {
    pub writer: &'a dyn Writer,
    context: &'a Context,
    schedule: &'a Schedule,
    refusals: &'a Mutex<Refusals>,
    state: Mutex<WriteLog>,
}

#[derive(Default)]
pub struct WriteLog {
    /// The versions that this reconcile made.
    pub stamps: Vec<Stamp>,
    /// Objects that the next reconcile must read from the server, since no watch may report them.
    pub unwatched: HashSet<ObjectId>,
    /// Each dependent as its last write left it, or `None` if that removed it.
    dependents: HashMap<ObjectId, Option<Arc<Cached>>>,
    /// The parent as its last write left it.
    parent: Option<Stamp>,
    /// Objects that a write found changed by someone else.
    overtaken: HashSet<ObjectId>,
}

impl<'a> Sender<'a> {
    pub fn new(
        writer: &'a dyn Writer,
        context: &'a Context,
        schedule: &'a Schedule,
        refusals: &'a Mutex<Refusals>,
    ) -> Self {
        refusals.lock().next_reconcile();
        Self { writer, context, schedule, refusals, state: Mutex::default() }
    }

    pub async fn send(&self, write: ObjectWrite<'_>) -> Result<Response, ApiError> {
        let sent = self.send_if_due(write).await;
        let is_parent = *write.id == self.context.parent.id;
        let is_share = write.manager.is_some_and(|manager| {
            marks::sharing_reconciler(manager).is_some() || self.context.live.contains_key(write.id)
        });
        let is_dependent = !is_parent && (is_share || !write.is_to_reference());
        match &sent {
            _ if write.request.is_dry_run() => {}
            // It may have worked, so the cache cannot be trusted until a watch has said so.
            Err(error) if is_dependent && error.code().is_none_or(|code| code >= 500) => self.note_unwatched(write.id),
            Err(_) => {}
            Ok(response) => {
                let (removed, mut state) = (write.removed(response), self.state.lock());
                state.stamps.push(removed.map_or(response.cached.stamp, Stamp::deleted));
                if is_dependent {
                    state.dependents.insert(write.id.clone(), removed.is_none().then(|| response.cached.clone()));
                    self.schedule.again_if(self.context.kinds_read.lock().contains(&write.id.kind));
                } else if is_parent {
                    state.parent = Some(response.cached.stamp);
                }
            }
        }
        sent
    }

    /// Until its back-off is over, a write that was refused gets the same answer without a request.
    async fn send_if_due(&self, write: ObjectWrite<'_>) -> Result<Response, ApiError> {
        let known = (!self.refusals.lock().is_empty()).then(|| self.fingerprint(write));
        if let Some(status) = known.and_then(|known| self.refusals.lock().standing(known, Instant::now())) {
            self.context.bound.cluster.api.notices.refused(&status);
            return Err(ApiError::Refused(status));
        }
        let sent = self.writer.send(write).await;
        match (&sent, known) {
            // A disruption budget may have room again at any moment.
            (Err(error), _) if error.code() == Some(429) && matches!(write.request, WriteRequest::Evict(_)) => {}
            // A conflict, or the loss of the object, is answered by a read and a new plan.
            (Err(ApiError::Refused(status)), _)
                if self.writer.is_live()
                    && !status.is_conflict()
                    && !(status.is_not_found() && write.live.is_some()) =>
            {
                let write = known.unwrap_or_else(|| self.fingerprint(write));
                self.refusals.lock().record(write, status.clone(), Instant::now());
            }
            (_, Some(known)) => self.refusals.lock().forget(known),
            (_, None) => {}
        }
        if known.is_some() && sent.is_ok() && write.live.is_none() {
            self.refusals.lock().forget_about(&write.id.name);
        }
        sent
    }

    fn fingerprint(&self, ObjectWrite { id, subresource, live, request, .. }: ObjectWrite<'_>) -> u64 {
        let (body, flag) = match request {
            WriteRequest::Apply { body, force: flag } | WriteRequest::Create { body, dry_run: flag } => (body, flag),
            WriteRequest::TryApply(body)
            | WriteRequest::MergePatch(body)
            | WriteRequest::JsonPatch(body)
            | WriteRequest::TryJsonPatch(body) => (body, false),
            WriteRequest::Delete { orphan, .. } => (&Value::Null, orphan),
            WriteRequest::Evict(_) => (&Value::Null, false),
        };
        let request = (std::mem::discriminant(&request), fingerprint::of_fields(body), flag);
        // Once the parent goes, a write that keeps a dependent races with the garbage collector.
        fingerprint((id, subresource, live.map(Stamp::of), request, self.context.parent.object.is_terminating()))
    }

    /// The versions of the parent and of its dependents that hold nothing but what the call saw and our own writes.
    pub fn versions_left(&self) -> (Stamp, Vec<Stamp>) {
        let (Context { parent, live, .. }, state) = (self.context, self.state.lock());
        let is_ours = |id: &ObjectId| !state.overtaken.contains(id) || (*id != parent.id && !live.contains_key(id));
        let seen = live.iter().filter(|(id, _)| !state.dependents.contains_key(id) || !is_ours(id));
        let written = state.dependents.iter().filter(|(id, _)| is_ours(id) && !stash::is_named(&id.name));
        let written = written.filter_map(|(_, written)| Some(written.as_ref()?.stamp));
        let of_parent = state.parent.filter(|_| is_ours(&parent.id)).unwrap_or_else(|| Stamp::of(&parent.object));
        (of_parent, seen.map(|(_, live)| Stamp::of(live)).chain(written).collect())
    }

    /// The dependent as this reconcile's last write left it, or else what `unwritten` gives.
    pub fn latest(&self, id: &ObjectId, unwritten: impl FnOnce() -> Option<Value>) -> Option<Value> {
        let written = self.state.lock().dependents.get(id).cloned();
        written.map_or_else(unwritten, |written| written?.value_or_cut())
    }

    /// Lets refused writes be sent again at once, since what was in their way is gone.
    pub fn forget_refusals(&self) {
        *self.refusals.lock() = Refusals::default();
    }

    /// Whether this reconcile has removed the dependent for good.
    pub fn has_removed(&self, id: &ObjectId) -> bool {
        self.state.lock().dependents.get(id).is_some_and(Option::is_none)
    }

    pub fn written_dependents(&self) -> Vec<ObjectId> {
        self.state.lock().dependents.keys().cloned().collect()
    }

    /// Whether this reconcile made that version, from the one that the call saw.
    pub fn is_own_write(&self, id: &ObjectId, stamp: Stamp) -> bool {
        let state = self.state.lock();
        state.stamps.contains(&stamp) && !state.overtaken.contains(id)
    }

    pub fn note_overtaken(&self, id: &ObjectId) {
        self.state.lock().overtaken.insert(id.clone());
    }

    pub fn was_overtaken(&self, id: &ObjectId) -> bool {
        self.state.lock().overtaken.contains(id)
    }

    pub fn note_unwatched(&self, id: &ObjectId) {
        self.state.lock().unwatched.insert(id.clone());
    }

    pub fn has_unwatched(&self) -> bool {
        !self.state.lock().unwatched.is_empty()
    }

    pub fn finish(self) -> WriteLog {
        self.state.into_inner()
    }
}
