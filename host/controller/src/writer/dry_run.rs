//! Records writes, and answers as the server would if it had no defaults and no webhooks.

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::{ApiError, Response, WriteRequest};
use trimtab_plan::{ApiStatus, Object, ObjectId, predict_apply};

use super::write::{ObjectWrite, RecordedWrite, Verb, Writer};
use crate::bound_spec::BoundSpec;

pub struct DryRun<'a> {
    bound: &'a BoundSpec,
    writes: Mutex<Vec<RecordedWrite>>,
}

impl<'a> DryRun<'a> {
    pub fn new(bound: &'a BoundSpec) -> Self {
        Self { bound, writes: Mutex::default() }
    }

    pub fn into_writes(self) -> Vec<RecordedWrite> {
        self.writes.into_inner()
    }

    fn predict(&self, write: ObjectWrite<'_>) -> Result<Value, ApiError> {
        let live = write.live.unwrap_or(&Value::Null);
        let mut object = live.clone();
        match write.request {
            WriteRequest::Apply { body, .. } | WriteRequest::TryApply(body) | WriteRequest::Create { body, .. } => {
                let manager = write.manager.unwrap_or(&self.bound.policy.manager);
                object = predict_apply(&write.info.schema, manager, write.subresource, live, body);
            }
            WriteRequest::MergePatch(patch) => json_patch::merge(&mut object, patch),
            WriteRequest::JsonPatch(steps) | WriteRequest::TryJsonPatch(steps) => {
                let invalid = |error: String| ApiError::Refused(ApiStatus::parse(422, error.as_bytes()));
                let steps: json_patch::Patch =
                    serde_json::from_value(steps.clone()).map_err(|error| invalid(error.to_string()))?;
                json_patch::patch(&mut object, &steps).map_err(|error| invalid(error.to_string()))?;
            }
            WriteRequest::Delete { .. } if live.metadata()["finalizers"].items().is_empty() => {}
            WriteRequest::Delete { .. } | WriteRequest::Evict(_) => {
                object["metadata"]["deletionTimestamp"] = jiff::Timestamp::now().to_string().into();
            }
        }
        // A version that no stored object has.
        object["metadata"]["resourceVersion"] = format!("{}+", live.resource_version()).into();
        Ok(object)
    }
}

impl Writer for DryRun<'_> {
    fn send<'a>(&'a self, write: ObjectWrite<'a>) -> BoxFuture<'a, Result<Response, ApiError>> {
        Box::pin(async move {
            // No cache has an object without our label, so only this conflict tells that the name is taken.
            if write.live.is_none() && self.bound.cluster.fetch(write.info, write.id).await?.is_some() {
                return Err(ApiError::Refused(ApiStatus::parse(409, b"it exists already")));
            }
            let response = Response::parse(self.predict(write)?.to_string().as_bytes())?;
            self.writes.lock().extend((!write.request.is_dry_run()).then(|| write.record()));
            Ok(response)
        })
    }

    fn permits(&self, resource: &ObjectId, verb: Verb) -> bool {
        let write = RecordedWrite { id: resource.clone(), subresource: String::new(), verb, body: Value::Null };
        self.writes.lock().push(write);
        false
    }

    fn is_live(&self) -> bool {
        false
    }
}
