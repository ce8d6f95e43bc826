//! Hands writes to the writer, and remembers what they did.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::{ApiError, Cached, Response, Stamp};
use trimtab_plan::ObjectId;

use super::schedule::Schedule;
use crate::context::Context;
use crate::writer::{ObjectWrite, Writer};

pub struct Sender<'a> {
    pub writer: &'a dyn Writer,
    context: &'a Context,
    schedule: &'a Schedule,
    state: Mutex<Sent>,
}

#[derive(Default)]
pub struct Sent {
    /// The versions that this reconcile made.
    pub stamps: Vec<Stamp>,
    /// Objects that the next reconcile must read from the server, since no watch may report them.
    pub unwatched: HashSet<ObjectId>,
    /// Each dependent as its last write left it, or `None` if that removed it.
    dependents: HashMap<ObjectId, Option<Arc<Cached>>>,
    /// Objects that a write found changed by someone else.
    overtaken: HashSet<ObjectId>,
}

impl<'a> Sender<'a> {
    pub fn new(writer: &'a dyn Writer, context: &'a Context, schedule: &'a Schedule) -> Self {
        Self { writer, context, schedule, state: Mutex::default() }
    }

    pub async fn send(&self, write: ObjectWrite<'_>) -> Result<Response, ApiError> {
        let sent = self.writer.send(write).await;
        let is_dependent = *write.id != self.context.parent.id;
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
                }
            }
        }
        sent
    }

    /// The dependent as this reconcile's last write left it, or else what `unwritten` gives.
    pub fn latest(&self, id: &ObjectId, unwritten: impl FnOnce() -> Option<Value>) -> Option<Value> {
        let written = self.state.lock().dependents.get(id).cloned();
        written.map_or_else(unwritten, |written| written?.value())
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

    pub fn finish(self) -> Sent {
        self.state.into_inner()
    }
}
