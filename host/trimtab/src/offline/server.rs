//! Takes writes as an API server and its garbage collector would, but for built-in defaults and validation.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::{BoxFuture, ready};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_cluster::{Api, ApiError, Cluster, Response, Snapshot, WriteRequest};
use trimtab_controller::{BoundSpec, ObjectWrite, Verb, Writer};
use trimtab_plan::{ApiStatus, FieldManager, KindInfo, Object, ObjectId};

use super::{Inputs, inputs};

pub struct Server {
    snapshot: Arc<Snapshot>,
    definitions: Vec<Value>,
    started: Timestamp,
    state: Mutex<State>,
}

struct State {
    now: Timestamp,
    version: u64,
    /// The UIDs of what has been deleted. Other owners may only be missing from the inputs.
    gone: HashSet<String>,
}

/// The server as one Reconciler writes to it.
struct Session<'s>(&'s Server, &'s BoundSpec);

impl Server {
    pub fn new(Inputs { mut snapshot, definitions }: Inputs, now: Timestamp) -> Self {
        let versions = snapshot.objects.get_mut().iter().filter_map(|object| object.resource_version().parse().ok());
        let state = State { now, version: versions.max().unwrap_or(1), gone: HashSet::new() };
        Self { snapshot: snapshot.into(), definitions, started: Timestamp::now(), state: state.into() }
    }

    /// With caches that start from the objects as they are now.
    pub fn cluster(&self) -> Arc<Cluster> {
        Cluster::new(Api::offline(self.snapshot.clone()))
    }

    pub fn writer<'s>(&'s self, bound: &'s BoundSpec) -> impl Writer + 's {
        Session(self, bound)
    }

    pub fn now(&self) -> Timestamp {
        self.state.lock().now
    }

    pub fn set_clock(&self, now: Timestamp) {
        self.state.lock().now = now;
    }

    /// It rises with each change.
    pub fn version(&self) -> u64 {
        self.state.lock().version
    }

    pub fn objects(&self) -> Vec<Value> {
        self.snapshot.objects.lock().clone()
    }

    /// Null if there is no such object.
    pub fn get(&self, id: &ObjectId) -> Value {
        self.snapshot.objects.lock().iter().find(|object| ObjectId::of(object) == *id).cloned().unwrap_or_default()
    }

    /// Gives an object from a file its namespace and its defaults.
    pub fn complete(&self, object: &mut Value) {
        inputs::complete(object, self.snapshot.is_namespaced(object).then_some("default"), &self.definitions);
    }

    /// Returns the object as it is then, or as it last was.
    pub fn store(&self, mut new: Value) -> Value {
        self.complete(&mut new);
        let (id, state) = (ObjectId::of(&new), &mut *self.state.lock());
        let (old, now) = (self.get(&id), format!("{:.0}", state.now));
        for name in ["uid", "resourceVersion", "generation", "creationTimestamp"] {
            json_patch::merge(&mut new["metadata"], &json!({name: old.metadata()[name]}));
        }
        // The host dates conditions by the real clock.
        for condition in new.pointer_mut("/status/conditions").and_then(Value::as_array_mut).into_iter().flatten() {
            let real = self.started.as_second()..=Timestamp::now().as_second();
            let time = condition["lastTransitionTime"].text().parse::<Timestamp>();
            if time.is_ok_and(|time| real.contains(&time.as_second()))
                && !old["status"]["conditions"].items().contains(condition)
            {
                condition["lastTransitionTime"] = now.clone().into();
            }
        }
        if new == old {
            return new;
        }
        state.version += 1;
        let has_new_spec = new
            .members()
            .chain(old.members())
            .map(|(name, _)| name)
            .any(|name| name != "metadata" && name != "status" && new[name] != old[name]);
        let generation = old.metadata()["generation"].as_i64().unwrap_or(0).saturating_add(has_new_spec.into());
        json_patch::merge(
            &mut new["metadata"],
            &json!({"resourceVersion": state.version.to_string(), "generation": generation}),
        );
        if old.is_null() {
            let life = (0..)
                .map(|life| inputs::made_up_uid(&format!("{} {life}", id.mark())))
                .find(|uid| !state.gone.contains(uid));
            json_patch::merge(&mut new["metadata"], &json!({"uid": life, "creationTimestamp": now}));
        }
        let mut objects = self.snapshot.objects.lock();
        objects.retain(|object| ObjectId::of(object) != id);
        if new.is_terminating() && new.metadata()["finalizers"].items().is_empty() {
            state.gone.insert(new.uid().into());
        } else {
            objects.push(new.clone());
        }
        new
    }

    /// In the background. An object with finalizers stays until they are gone.
    pub fn delete(&self, mut object: Value) -> Value {
        if !object.is_terminating() {
            let deletion = json!({"deletionTimestamp": format!("{:.0}", self.now()), "deletionGracePeriodSeconds": 0});
            json_patch::merge(&mut object["metadata"], &deletion);
        }
        self.store(object)
    }

    pub fn collect_garbage(&self) {
        for object in self.objects() {
            let owners = object.metadata()["ownerReferences"].items();
            if !owners.is_empty() && owners.iter().all(|owner| self.state.lock().gone.contains(owner["uid"].text())) {
                self.delete(object);
            }
        }
    }
}

impl Session<'_> {
    fn write(
        &self,
        ObjectWrite { info, id, subresource, request, manager, .. }: ObjectWrite<'_>,
    ) -> Result<Value, ApiError> {
        let (Self(server, bound), refused) = (self, |code, message: &str| {
            ApiError::Refused(ApiStatus { name: id.name.clone(), ..ApiStatus::parse(code, message.as_bytes()) })
        });
        let manager =
            FieldManager { schema: &info.schema, name: manager.unwrap_or(&bound.policy.manager), subresource };
        let live = server.get(id);
        let mut patched = live.clone();
        let new = match request {
            WriteRequest::Create { .. } if !live.is_null() => return Err(refused(409, "it exists already")),
            WriteRequest::Create { body, .. } => manager.update(&live, body.clone()),
            WriteRequest::Apply { body, .. } | WriteRequest::TryApply(body)
                if !live.is_null() || body.uid().is_empty() =>
            {
                if !live.is_null() && ![live.resource_version(), ""].contains(&body.resource_version()) {
                    return Err(refused(409, "it has changed"));
                }
                manager.apply(&live, &part(info, subresource, body))
            }
            _ if live.is_null() => return Err(refused(404, "it does not exist")),
            WriteRequest::MergePatch(patch) => {
                json_patch::merge(&mut patched, patch);
                with_own_entries(manager, &live, patched)
            }
            WriteRequest::JsonPatch(steps) | WriteRequest::TryJsonPatch(steps) => {
                let steps: json_patch::Patch =
                    serde_json::from_value(steps.clone()).map_err(|error| refused(422, &error.to_string()))?;
                json_patch::patch(&mut patched, &steps).map_err(|error| refused(422, &error.to_string()))?;
                with_own_entries(manager, &live, patched)
            }
            _ => return Ok(server.delete(live)),
        };
        Ok(if request.is_dry_run() { new } else { server.store(new) })
    }
}

/// A patch may replace `managedFields`, and the server then goes on from those.
fn with_own_entries(manager: FieldManager<'_>, live: &Value, patched: Value) -> Value {
    let mut before = live.clone();
    before["metadata"]["managedFields"] = patched.metadata()["managedFields"].clone();
    manager.update(&before, patched)
}

/// What an apply to the object, or to its status, can set.
fn part(info: &KindInfo, subresource: &str, body: &Value) -> Value {
    let is_ignored = |name: &str| name == "status" && info.status_subresource && subresource.is_empty();
    body.members().filter(|(name, _)| !is_ignored(name)).map(|(name, value)| (name, value.clone())).collect()
}

impl Writer for Session<'_> {
    fn send<'a>(&'a self, write: ObjectWrite<'a>) -> BoxFuture<'a, Result<Response, ApiError>> {
        let response = self.write(write).and_then(|object| Response::parse(object.to_string().as_bytes()));
        Box::pin(ready(response.inspect(|response| write.inform(&self.1.cluster, response))))
    }

    fn permits(&self, _: &ObjectId, _: Verb) -> bool {
        true
    }

    fn is_live(&self) -> bool {
        true
    }
}
