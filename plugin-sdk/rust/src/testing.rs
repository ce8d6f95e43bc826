//! Calls a plugin under `cargo test`, with no WebAssembly and no cluster.
//!
//! The host's checks and field rules play no part here: `trimtab test` covers those.
//!
//! ```
//! use trimtab_sdk::testing::Scene;
//! use trimtab_sdk::{Context, Dependent, Output, Result, Value, json};
//!
//! fn reconcile(cx: &Context, _: Value) -> Result<Output> {
//!     let source: Option<Value> = cx.get(("v1", "ConfigMap"), None, "source")?;
//!     cx.set_status(json!({"found": source.is_some()}))?;
//!     Output::new().with(Dependent::copy_of(source)?.named("copy"))
//! }
//!
//! let source = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "source"}, "data": {"a": "1"}});
//! let scene = Scene::new(json!({"metadata": {"name": "p"}})).reference(source);
//! assert_eq!(scene.call(reconcile)?.object("ConfigMap", "copy")["data"]["a"], "1");
//! assert_eq!(scene.effects().parent["status"]["found"], true);
//! # Ok::<(), trimtab_sdk::Error>(())
//! ```

mod peers;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trimtab_object::{Object, Selector};

use crate::context::Host;
use crate::external::Session;
use crate::glue::{Outcome, outbound, read_parent, types};
use crate::{Cause, Context, Kind, Output, Result};

type Service = dyn Fn(&str, &str, &[u8]) -> (u16, String);
type Read<T> = Result<T, types::ReadError>;

/// A parent and its surroundings. An object with no namespace is found in any.
#[must_use]
pub struct Scene(Rc<Fake>);

/// What the last call asked for besides its result.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Effects {
    /// The fields set on the parent, or null.
    pub parent: Value,
    /// The status to store once the writes have worked, or null.
    pub status_on_success: Value,
    /// The annotations to take off the parent once the writes have worked.
    pub removed_annotations: Vec<String>,
    /// Each by `name`, or by `name{a="x",b="y"}` with the labels sorted.
    pub gauges: BTreeMap<String, f64>,
    /// Each as `Type Reason: message`.
    pub events: Vec<String>,
    /// Without their levels.
    pub logs: Vec<String>,
    /// The shortest.
    pub requeue_after: Option<Duration>,
    /// Each as `endpoint target: request content`.
    pub actions: Vec<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Fake {
    parent: Stored,
    parent_fields: RefCell<String>,
    config: Value,
    assets: BTreeMap<String, Vec<u8>>,
    version: String,
    served: BTreeMap<String, Vec<String>>,
    keeps_dependents: bool,
    managed: Value,
    cause: Option<Cause>,
    now: u64,
    dependents: Vec<Stored>,
    references: Vec<Stored>,
    unreadable: Vec<String>,
    write_errors: Vec<Value>,
    service: Option<Rc<Service>>,
    peers: peers::Peers,
    effects: RefCell<Effects>,
}

/// With its text, as a host has it.
#[derive(Clone, Default)]
struct Stored(Value, String);

impl Stored {
    fn new(object: impl Serialize) -> Self {
        let value = json!(object);
        Self(value.clone(), value.to_string())
    }
}

impl Scene {
    /// Only this parent exists, and it is the start of the year 2000.
    pub fn new(parent: impl Serialize) -> Self {
        Self(Rc::new(Fake {
            parent: Stored::new(parent),
            config: json!({}),
            version: "v1.34.0".into(),
            managed: json!({}),
            now: 946_684_800_000,
            ..Fake::default()
        }))
    }

    fn with(mut self, change: impl FnOnce(&mut Fake)) -> Self {
        change(Rc::make_mut(&mut self.0));
        self
    }

    /// Adds a live dependent.
    pub fn dependent(self, object: impl Serialize) -> Self {
        self.with(|fake| fake.dependents.push(Stored::new(object)))
    }

    /// Adds an object that the plugin may read.
    pub fn reference(self, object: impl Serialize) -> Self {
        self.with(|fake| fake.references.push(Stored::new(object)))
    }

    /// Reads of this kind fail with `Unavailable`.
    pub fn unreadable(self, (_, kind): Kind<'_>) -> Self {
        self.with(|fake| fake.unreadable.push(kind.into()))
    }

    /// The last output's write to this object has failed.
    pub fn write_error(self, (api_version, kind): Kind<'_>, name: &str, reason: &str, message: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        self.with(|fake| {
            fake.write_errors.push(json!({
                "group": group, "kind": kind, "namespace": fake.parent.0.metadata()["namespace"].text(), "name": name,
                "reason": reason, "message": message, "current": true,
            }));
        })
    }

    /// The Reconciler's `plugin.config`.
    pub fn config(self, config: impl Serialize) -> Self {
        self.with(|fake| fake.config = json!(config))
    }

    /// Adds a file to the Reconciler's `plugin.assets`.
    pub fn asset(self, name: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.with(|fake| _ = fake.assets.insert(name.into(), contents.into()))
    }

    /// The API server's version, in place of `v1.34.0`.
    pub fn server_version(self, version: &str) -> Self {
        self.with(|fake| fake.version = version.into())
    }

    /// Adds a kind to those that the plugin is told are served.
    pub fn serves(self, (api_version, kind): Kind<'_>) -> Self {
        self.with(|fake| fake.served.entry(api_version.into()).or_default().push(kind.into()))
    }

    /// The parent's deletion leaves its dependents.
    pub fn keeps_dependents(self) -> Self {
        self.with(|fake| fake.keeps_dependents = true)
    }

    /// What the plugin has set on the parent before.
    pub fn managed(self, fields: impl Serialize) -> Self {
        self.with(|fake| fake.managed = json!(fields))
    }

    /// Why the plugin is called.
    pub fn cause(self, cause: Cause) -> Self {
        self.with(|fake| fake.cause = Some(cause))
    }

    /// The time.
    pub fn at(self, now: SystemTime) -> Self {
        self.with(|fake| fake.now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
    }

    /// Answers each request over HTTP: from its method, path and body to a status and a body.
    pub fn service(self, answer: impl Fn(&str, &str, &[u8]) -> (u16, String) + 'static) -> Self {
        self.with(|fake| fake.service = Some(Rc::new(answer)))
    }

    /// Calls `reconcile` or `finalize`.
    pub fn call<P: DeserializeOwned, T>(&self, hook: impl FnOnce(&Context, P) -> Result<T>) -> Result<T> {
        self.0.effects.take();
        self.0.peers.hang_up();
        self.0.parent_fields.take();
        hook(&Context(Host::Fake(self.0.clone()), RefCell::default()), read_parent(&self.0.parent.1)?)
    }

    /// Calls a hook of an [`External`](crate::external::External), with the parent as its target.
    pub fn call_external<P: DeserializeOwned, T>(&self, hook: impl FnOnce(&Session, P) -> Result<T>) -> Result<T> {
        self.call(|_, target| hook(&Session(Host::Fake(self.0.clone())), target))
    }

    /// Those of the last call.
    pub fn effects(&self) -> Effects {
        Effects {
            parent: serde_json::from_str(&self.0.parent_fields.borrow()).unwrap_or_default(),
            ..self.0.effects.borrow().clone()
        }
    }
}

/// Calls `convert`, and holds its result to the host's rules for `apiVersion`, `kind` and `metadata`.
pub fn convert<P: DeserializeOwned, T: Serialize>(
    hook: fn(P, &str) -> Result<T>,
    object: impl Serialize,
    api_version: &str,
) -> Result<Value> {
    let object = serde_json::to_value(object)?;
    let mut converted = serde_json::to_value(hook(read_parent(&object.to_string())?, api_version)?)?;
    let metadata = trimtab_object::converted_metadata(&object, &converted, api_version);
    converted["metadata"] = metadata.map_err(|fault| crate::Error::terminal("InvalidConversion", fault))?;
    Ok(converted)
}

/// For tests; a plugin that is built for WebAssembly has none of these.
impl Output {
    /// In their order, with their instructions as annotations.
    pub fn objects(&self) -> Vec<Value> {
        let Outcome::Objects(objects) = &self.0 else { return Vec::new() };
        objects.iter().filter_map(|json| serde_json::from_str(json).ok()).collect()
    }

    /// The first of this kind and name, or null.
    pub fn object(&self, kind: &str, name: &str) -> Value {
        self.objects()
            .into_iter()
            .find(|object| object["kind"] == kind && object.metadata()["name"] == name)
            .unwrap_or_default()
    }

    /// The [patches](crate::Patch) among them, in their order.
    pub fn patches(&self) -> Vec<Value> {
        self.objects().into_iter().filter(|object| object.flag("output.trimtab.dev/patch")).collect()
    }

    /// The names of the pods that it [evicts](crate::Eviction).
    pub fn evictions(&self) -> Vec<String> {
        let pods = self.objects().into_iter().filter(|object| object.flag("output.trimtab.dev/evict"));
        pods.map(|pod| pod.metadata()["name"].text().to_owned()).collect()
    }

    /// Why it waits, if it does.
    pub fn waits_for(&self) -> Option<&str> {
        if let Outcome::Wait(why) = &self.0 { Some(why) } else { None }
    }
}

impl Fake {
    pub fn cause(&self) -> String {
        format!("{:?}", self.cause.unwrap_or(Cause::Changed))
    }

    pub fn config(&self) -> String {
        self.config.to_string()
    }

    pub fn asset(&self, name: &str) -> Option<Vec<u8>> {
        self.assets.get(name).cloned()
    }

    pub fn keeps_dependents(&self) -> bool {
        self.keeps_dependents
    }

    pub fn server_version(&self) -> Read<String> {
        Ok(self.version.clone())
    }

    pub fn api_versions(&self) -> Read<Vec<String>> {
        Ok(self.served.keys().cloned().collect())
    }

    pub fn kinds(&self, api_version: &str) -> Read<Vec<String>> {
        Ok(self.served.get(api_version).cloned().unwrap_or_default())
    }

    pub fn managed(&self) -> String {
        self.managed.to_string()
    }

    pub fn dependents(&self, kind: &types::Kind) -> Read<Vec<String>> {
        self.read(kind, self.dependents.iter())
    }

    pub fn references(&self, kind: &types::Kind) -> Read<Vec<String>> {
        self.read(kind, self.references.iter())
    }

    pub fn get(&self, kind: &types::Kind, namespace: Option<&str>, name: &str) -> Read<Option<String>> {
        Ok(self.read(kind, self.within(namespace).filter(|Stored(object, _)| object.metadata()["name"] == name))?.pop())
    }

    pub fn find(&self, kind: &types::Kind, namespace: Option<&str>, selector: &str) -> Read<Vec<String>> {
        let selector: Selector =
            selector.parse().map_err(|message| types::ReadError { reason: "InvalidQuery".into(), message })?;
        self.read(kind, self.within(namespace).filter(|Stored(object, _)| selector.matches(|key| object.label(key))))
    }

    pub fn set_parent(&self, fields: &str) {
        self.parent_fields.replace(fields.into());
    }

    pub fn set_status_on_success(&self, status: &str) {
        self.effects.borrow_mut().status_on_success = serde_json::from_str(status).unwrap_or_default();
    }

    pub fn remove_annotation_on_success(&self, key: &str) {
        self.effects.borrow_mut().removed_annotations.push(key.into());
    }

    pub fn write_errors(&self) -> String {
        json!(self.write_errors).to_string()
    }

    pub fn set_gauge(&self, name: &str, labels: &[(String, String)], value: f64) {
        let mut labels = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value:?}")));
        labels.sort();
        let series = if labels.is_empty() { name.into() } else { format!("{name}{{{}}}", labels.join(",")) };
        self.effects.borrow_mut().gauges.insert(series, value);
    }

    pub fn event(&self, warning: bool, reason: &str, message: &str) {
        self.effects
            .borrow_mut()
            .events
            .push(format!("{} {reason}: {message}", if warning { "Warning" } else { "Normal" }));
    }

    pub fn requeue_after(&self, milliseconds: u64) {
        let known = &mut self.effects.borrow_mut().requeue_after;
        *known = known.iter().copied().chain([Duration::from_millis(milliseconds)]).min();
    }

    pub fn log(&self, _: types::Level, message: &str) {
        self.effects.borrow_mut().logs.push(message.into());
    }

    /// A scene has no limits.
    pub fn watchdog(&self, _: u64, _: &str) {}

    pub fn now(&self) -> u64 {
        self.now
    }

    pub fn random(&self, bytes: u32) -> Vec<u8> {
        (0..=u8::MAX).cycle().take(bytes as usize).collect()
    }

    pub fn send(&self, request: &outbound::Request) -> Result<outbound::Response, types::Failure> {
        let service =
            self.service.as_ref().ok_or_else(|| crate::Error::new("Unreachable", "the scene has no service").0)?;
        let (status, body) = service(&request.method, &request.path, &request.body);
        Ok(outbound::Response { status, headers: Vec::new(), body: body.into() })
    }

    fn within<'f>(&'f self, namespace: Option<&'f str>) -> impl Iterator<Item = &'f Stored> {
        let wanted = namespace.or(self.parent.0.metadata()["namespace"].as_str()).filter(|wanted| *wanted != "*");
        let is_there = move |Stored(object, _): &&Stored| {
            wanted.zip(object.metadata()["namespace"].as_str()).is_none_or(|(wanted, own)| wanted == own)
        };
        self.references.iter().chain(&self.dependents).filter(is_there)
    }

    fn read<'v>(&self, kind: &types::Kind, objects: impl Iterator<Item = &'v Stored>) -> Read<Vec<String>> {
        if self.unreadable.contains(&kind.kind) {
            return Err(types::ReadError {
                reason: "Unavailable".into(),
                message: format!("cannot read {}", kind.kind),
            });
        }
        let mut found: Vec<_> = objects
            .filter(|Stored(object, _)| object["apiVersion"] == kind.api_version && object["kind"] == kind.kind)
            .collect();
        found.sort_by_key(|Stored(object, _)| ["namespace", "name"].map(|key| object.metadata()[key].text()));
        Ok(found.iter().map(|Stored(_, text)| text.clone()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scene_has_write_errors_and_shows_what_waits_for_the_writes() {
        let scene = Scene::new(json!({})).write_error(("batch/v1", "Job"), "run", "ApplyFailed", "over the quota");
        let hook = |cx: &Context, _: Value| {
            let error = cx.write_errors()?.remove(0);
            cx.set_gauge("failed", &[("name", &error.name), ("group", &error.group)], 1.0);
            cx.remove_annotation_on_success("example.com/run");
            cx.set_status_on_success(json!({"after": error.reason}))
        };
        scene.call(hook).unwrap();
        let effects = scene.effects();
        assert_eq!(effects.gauges[r#"failed{group="batch",name="run"}"#], 1.0);
        assert_eq!(effects.removed_annotations, ["example.com/run"]);
        assert_eq!(effects.status_on_success, json!({"after": "ApplyFailed"}));
    }
}
