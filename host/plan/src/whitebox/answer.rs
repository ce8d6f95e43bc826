//! Reads a handler's output, and turns it into what a plugin would have declared.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde_json::{Value, json};
use trimtab_contract::Event;

use super::echo::claims;
use super::{ByType, type_key};
use crate::compose::FieldCursor;
use crate::field_set::Managers;
use crate::marks::INSTRUCTION_PREFIX;
use crate::object::map_at;
use crate::state::State;
use crate::{
    DeletionPolicy, DependentKind, Object, ObjectId, Parent, Policy, Problem, Reason, canonical, is_marked_for, text,
};

pub struct Answer {
    pub parent: ParentAnswer,
    /// The whole desired set. Objects of a type that the handler left out are in it, held.
    pub dependents: Vec<EchoedObject>,
    /// The type keys that were null although there are such objects.
    pub nulls: Vec<String>,
    pub events: Vec<Event>,
    pub requeue: bool,
    pub requeue_after: Option<Duration>,
}

pub enum ParentAnswer {
    Unchanged,
    /// The fields to manage, and the whole object, which also shows what to remove.
    Edited {
        fields: Value,
        echo: Value,
    },
    Deleted,
}

pub struct EchoedObject {
    pub object: Value,
    /// It was worked out from the live object.
    pub echoed: bool,
}

fn refused(fault: impl std::fmt::Display) -> Problem {
    Reason::OutputRefused.because(format!("the handler's output {}", text::line(&fault.to_string(), 600)))
}

/// Go matches the names of fields in any case.
pub fn member<'v>(object: &'v Value, name: &str) -> Option<&'v Value> {
    object.get(name).or_else(|| Some(object.members().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1))
}

fn typed<'v, T>(
    output: &'v Value,
    name: &str,
    shape: &str,
    read: impl Fn(&'v Value) -> Option<T>,
) -> Result<Option<T>, Problem> {
    let given = member(output, name).filter(|value| !value.is_null());
    given.map(|value| read(value).ok_or_else(|| refused(format!("has {name} that is not {shape}")))).transpose()
}

impl Answer {
    /// `shown` are the dependents of the input.
    pub fn read(policy: &Policy, parent: &Parent, shown: &ByType, output: &[u8]) -> Result<Self, Problem> {
        let output: Value = match output {
            [] => Value::Null,
            json => serde_json::from_slice(json)
                .map_err(|error| refused(format!("is not valid JSON: {error}")).retried())?,
        };
        if !output.is_object() && !output.is_null() {
            return Err(refused("is not a JSON object"));
        }
        typed(&output, "references", "a map from type keys to lists", Value::as_object)?;
        let seconds = typed(&output, "requeueAfter", "a whole number of seconds", Value::as_i64)?;
        let events = typed(&output, "events", "a list", Value::as_array)?.into_iter().flatten();
        let is_null = |key| {
            member(&output, "dependents").is_some_and(|all| all.is_null() || all.get(key).is_some_and(Value::is_null))
        };
        Ok(Self {
            nulls: shown
                .iter()
                .filter(|(key, live)| !live.is_empty() && is_null(*key))
                .map(|(key, _)| key.clone())
                .collect(),
            parent: read_parent(policy, parent, member(&output, "object"))?,
            dependents: read_dependents(policy, parent, shown, &output)?,
            events: events.filter_map(read_event).collect(),
            requeue: typed(&output, "requeue", "true or false", Value::as_bool)?.unwrap_or(false),
            requeue_after: seconds
                .filter(|seconds| *seconds > 0)
                .map(|seconds| Duration::from_secs(seconds.unsigned_abs())),
        })
    }
}

/// The dependents of an output that is refused, as far as they can be made out.
pub fn objects_in(output: &[u8]) -> Vec<Value> {
    let output: Value = serde_json::from_slice(output).unwrap_or_default();
    let lists = member(&output, "dependents").into_iter().flat_map(Object::members);
    lists.flat_map(|(_, objects)| objects.items()).cloned().collect()
}

fn read_event(event: &Value) -> Option<Event> {
    let [kind, reason, message] =
        ["type", "reason", "message"].map(|name| member(event, name).map_or("", Object::text));
    matches!(kind, "Normal" | "Warning").then(|| Event {
        warning: kind == "Warning",
        reason: reason.into(),
        message: message.into(),
    })
}

fn read_parent(policy: &Policy, parent: &Parent, echo: Option<&Value>) -> Result<ParentAnswer, Problem> {
    let echo = match echo {
        None => return Ok(ParentAnswer::Unchanged),
        Some(Value::Null) if policy.options.may_delete_parent == Some(true) => return Ok(ParentAnswer::Deleted),
        Some(Value::Null) => {
            let consent = if policy.options.may_delete_parent.is_some() {
                ", or set allowParentDeletion to delete it"
            } else {
                ""
            };
            return Err(refused(format!("has object: null; leave the key out to keep the parent as it is{consent}")));
        }
        Some(echo) => policy.without_host_conditions(echo.clone()),
    };
    for field in ["apiVersion", "kind", "metadata/namespace", "metadata/name", "metadata/uid"] {
        let [before, after] =
            [&parent.object, &echo].map(|object| object.pointer(&format!("/{field}")).map_or("", Object::text));
        if before != after {
            return Err(refused(format!("has an object whose {} is not the parent's", field.replace('/', "."))));
        }
    }
    let managers = Managers { ours: Some(policy.held_on_parent(&parent.object)), ..Managers::default() };
    let shown = policy.without_host_conditions(parent.object.clone());
    let fields = claims(&FieldCursor::root(&policy.parent.info.schema, &[], Some(&managers)), &echo, Some(&shown));
    Ok(ParentAnswer::Edited { fields: fields.unwrap_or_else(|| json!({})), echo })
}

fn read_dependents(
    policy: &Policy,
    parent: &Parent,
    shown: &ByType,
    output: &Value,
) -> Result<Vec<EchoedObject>, Problem> {
    let given = typed(output, "dependents", "a map from type keys to lists", Value::as_object)?;
    if let Some(unknown) = given.into_iter().flatten().map(|(key, _)| key).find(|key| !shown.contains_key(*key)) {
        let meant = text::suggestion(text::nearest(unknown, shown.keys().map(String::as_str)));
        return Err(refused(format!("has dependents of the type `{unknown}`, which is not configured{meant}")));
    }
    let mut objects = Vec::new();
    for kind in &policy.dependents {
        let key = type_key(&kind.options.api_version, &kind.options.kind);
        let of_type = OfType { policy, parent, kind, key: &key, shown: shown.get(&key).map_or(&[], Vec::as_slice) };
        match given.and_then(|given| given.get(&key)) {
            // A typo in jq and a nil slice in Go both print null, so only an explicit list prunes.
            None | Some(Value::Null) => objects.extend(of_type.shown.iter().map(|live| of_type.keep(live))),
            Some(Value::Array(items)) => objects.extend(of_type.complete_set(items)?),
            Some(_) => return Err(refused(format!("has dependents[{key:?}] that is not a list"))),
        }
    }
    Ok(objects)
}

struct OfType<'a> {
    policy: &'a Policy,
    parent: &'a Parent,
    kind: &'a DependentKind,
    key: &'a str,
    shown: &'a [Value],
}

impl OfType<'_> {
    fn complete_set(&self, items: &[Value]) -> Result<Vec<EchoedObject>, Problem> {
        let shown: HashMap<ObjectId, &Value> = self.shown.iter().map(|live| (ObjectId::of(live), live)).collect();
        let (mut objects, mut named) = (Vec::new(), HashSet::new());
        for (index, item) in items.iter().enumerate() {
            if type_key(item["apiVersion"].text(), item["kind"].text()) != self.key {
                let fault = "is not an object with the apiVersion and kind of its key";
                return Err(refused(format!("has dependents[{:?}][{index}], which {fault}", self.key)));
            }
            let mut id = ObjectId::of(item);
            if self.kind.info.as_ref().is_some_and(|info| !info.namespaced) {
                id.namespace.clear();
            } else if id.namespace.is_empty() {
                id.namespace = self.parent.own_namespace().unwrap_or_default().to_owned();
            }
            objects.push(match shown.get(&id) {
                Some(live) if live.is_terminating() => self.keep(live),
                Some(live) => self.edit(item, live),
                None => {
                    EchoedObject { object: self.without_owners(self.with_name(item.clone(), index)), echoed: false }
                }
            });
            named.insert(id);
        }
        // Only objects with our marks are pruned, so those that Whitebox left are adopted now and pruned next time.
        let inherited = self.shown.iter().filter(|live| !self.is_marked(live) && !named.contains(&ObjectId::of(live)));
        objects.extend(inherited.map(|live| self.keep(live)));
        Ok(objects)
    }

    fn is_marked(&self, live: &Value) -> bool {
        is_marked_for(self.policy, self.parent, live)
    }

    fn keep(&self, live: &Value) -> EchoedObject {
        if !self.is_marked(live) && !live.is_terminating() {
            return self.edit(live, live);
        }
        let held = json!({"metadata": {"annotations": {format!("{INSTRUCTION_PREFIX}hold"): "true"}}});
        EchoedObject { object: as_version_of(held, live), echoed: true }
    }

    fn edit(&self, echo: &Value, live: &Value) -> EchoedObject {
        let mut managers = Managers::of(live, &self.policy.manager, "");
        if managers.ours.is_none() {
            // These fields are about to become ours, and the apply would remove those that it left out.
            let superseded = managers
                .others
                .drain(..)
                .filter(|(name, _)| self.kind.options.supersedes.iter().any(|old| old == name));
            superseded.for_each(|(_, fields)| managers.ours.get_or_insert_default().add(fields));
        }
        let claimed = claims(&FieldCursor::root(&self.kind.schema, &[], Some(&managers)), echo, Some(live));
        EchoedObject { object: self.without_owners(as_version_of(claimed.unwrap_or_default(), live)), echoed: true }
    }

    /// Whitebox overwrote whatever owners a handler named.
    fn without_owners(&self, mut object: Value) -> Value {
        if self.policy.options.drops_declared_owners && self.kind.deletion_policy != DeletionPolicy::Retain {
            map_at(&mut object, &["metadata"]).remove("ownerReferences");
        }
        object
    }

    /// An apply cannot use `generateName`. The name is derived from the input, so a retry makes no duplicate.
    fn with_name(&self, mut object: Value, index: usize) -> Value {
        let prefix = object.metadata()["generateName"].text();
        if object.metadata()["name"].text().is_empty() && !prefix.is_empty() {
            let taken: Vec<&str> = self.shown.iter().map(Object::uid).collect();
            let seed = (self.parent.object.uid(), self.parent.object.resource_version(), taken, index);
            let suffix: String =
                canonical::digest(&seed, 30).chars().filter(char::is_ascii_alphanumeric).take(5).collect();
            let name = format!("{}{}", &prefix[..prefix.floor_char_boundary(58)], suffix.to_lowercase());
            map_at(&mut object, &["metadata"]).insert("name".into(), name.into());
        }
        object
    }
}

/// Adds the live object's identity, and the deletion policy that it was given, which no echo shows.
fn as_version_of(mut object: Value, live: &Value) -> Value {
    map_at(&mut object, &[]).extend(["apiVersion", "kind"].map(|name| (name.to_owned(), live[name].clone())));
    map_at(&mut object, &["metadata"])
        .extend(["name", "namespace"].map(|name| (name.to_owned(), live.metadata()[name].clone())));
    if let Some(policy) = State::of(live).and_then(|state| state.deletion_policy) {
        let annotations = map_at(&mut object, &["metadata", "annotations"]);
        annotations.entry(format!("{INSTRUCTION_PREFIX}deletion-policy")).or_insert(json!(policy));
    }
    object
}
