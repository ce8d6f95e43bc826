//! One write of a reconcile, and the trait that takes it.

use futures::future::BoxFuture;
use serde_json::Value;
use trimtab_cluster::{ApiError, Cluster, Response, WriteRequest};
use trimtab_plan::{KindInfo, Object, ObjectId};

/// How many requests one parent has in flight.
pub const PARALLEL_REQUESTS: usize = 16;

pub trait Writer: Send + Sync {
    fn send<'a>(&'a self, write: ObjectWrite<'a>) -> BoxFuture<'a, Result<Response, ApiError>>;

    /// Announces a change outside the cluster, and returns whether the plugin is to be called to make it.
    fn permits(&self, resource: &ObjectId, verb: Verb) -> bool;

    /// Whether writes take effect. Only then are a call's reads confirmed before a deletion.
    fn is_live(&self) -> bool;
}

#[derive(Clone, Copy)]
pub struct ObjectWrite<'a> {
    pub info: &'a KindInfo,
    pub id: &'a ObjectId,
    /// Empty for the object itself.
    pub subresource: &'a str,
    /// The version that the write was planned on.
    pub live: Option<&'a Value>,
    pub request: WriteRequest<'a>,
    /// The field manager, if it is not the Reconciler's.
    pub manager: Option<&'a str>,
}

impl<'a> ObjectWrite<'a> {
    pub fn new(info: &'a KindInfo, id: &'a ObjectId, live: Option<&'a Value>, request: WriteRequest<'a>) -> Self {
        Self { info, id, subresource: "", live, request, manager: None }
    }

    /// Whether it is a patch or an eviction, unless it goes to the parent.
    pub(crate) fn is_to_reference(self) -> bool {
        self.manager.is_some() || matches!(self.request, WriteRequest::Evict(_))
    }

    /// The UID of the object, if the response shows that the write has removed it.
    pub fn removed<'r>(self, response: &'r Response) -> Option<&'r str>
    where
        'a: 'r,
    {
        let is_going = response.is_terminating && !response.lingers;
        match self.request {
            WriteRequest::Delete { live, .. } => (!response.is_terminating || is_going).then_some(live.uid()),
            WriteRequest::Evict(_) => None,
            _ => is_going.then_some(&*response.cached.uid),
        }
    }

    /// Puts the result into the caches, ahead of their watches.
    pub fn inform(self, cluster: &Cluster, response: &Response) {
        match self.removed(response) {
            _ if self.request.is_dry_run() || matches!(self.request, WriteRequest::Evict(_)) => {}
            Some(uid) => cluster.watches.learn_gone(self.id, uid),
            None => cluster.watches.learn(self.info, self.id, response),
        }
    }

    pub fn record(self) -> RecordedWrite {
        let (verb, body) = match self.request {
            WriteRequest::Delete { .. } => (Verb::Delete, &Value::Null),
            WriteRequest::Evict(_) => (Verb::Evict, &Value::Null),
            WriteRequest::MergePatch(patch) | WriteRequest::JsonPatch(patch) | WriteRequest::TryJsonPatch(patch) => {
                (Verb::Patch, patch)
            }
            WriteRequest::Apply { body, .. } | WriteRequest::TryApply(body) | WriteRequest::Create { body, .. } => {
                (if self.live.is_some() { Verb::Update } else { Verb::Create }, body)
            }
        };
        RecordedWrite { id: self.id.clone(), subresource: self.subresource.into(), verb, body: body.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RecordedWrite {
    pub id: ObjectId,
    pub subresource: String,
    pub verb: Verb,
    /// Null for a deletion, and for a resource outside the cluster.
    pub body: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Patch,
    Update,
    Create,
    Delete,
    Evict,
}
