//! The form of `expected.yaml`. Users keep these files, so every later release must write the same.

use std::collections::BTreeMap;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};
use trimtab_cluster::Key;
use trimtab_controller::{Intent, Preview, PreviewedObject};
use trimtab_plan::{Object, ObjectId, marks};

/// What one step has led to.
#[derive(Default)]
pub struct Outcome {
    /// By the hooks for admission and conversion.
    pub said: Value,
    pub parents: Vec<Value>,
    writes: Vec<Value>,
    actions: Vec<String>,
    events: Vec<String>,
}

/// Serialises a document with the keys that say what each part is about first.
pub struct Ordered<'v>(pub &'v Value);

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const FIRST: [&str; 13] = [
            "step",
            "denied",
            "mutated",
            "converted",
            "parent",
            "parents",
            "create",
            "update",
            "delete",
            "leave",
            "patch",
            "evict",
            "reason",
        ];
        let mut members = Vec::from_iter(self.0.members());
        members.sort_by_key(|(key, _)| FIRST.iter().position(|first| first == key).unwrap_or(FIRST.len()));
        let mut map = serializer.serialize_map(Some(members.len()))?;
        for (key, value) in members {
            match value
                .as_array()
                .filter(|items| (key == "parents" || key == "writes") && items.iter().all(Value::is_object))
            {
                Some(items) => map.serialize_entry(key, &Vec::from_iter(items.iter().map(Ordered)))?,
                None => map.serialize_entry(key, value)?,
            }
        }
        map.end()
    }
}

pub fn title(id: &ObjectId) -> String {
    format!("{} {}", id.kind.kind, Key::of(id))
}

/// For a case without steps: one document for each parent. It has none of the host's own wording, which may change.
pub fn previewed(preview: &Preview) -> Value {
    let more = json!({
        "sets": preview.parent.body,
        "writes": Vec::from_iter(preview.dependents.iter().chain(&preview.references).filter(|_| preview.stopped_by.is_none()).map(dependent)),
        "action": preview.upkeep.iter().find_map(|object| match &object.intent {
            Intent::Act(shown) => Some(json!({"endpoint": object.id.name, "request": shown})),
            _ => None,
        }),
        "events": Vec::from_iter(preview.events.iter().map(ToString::to_string)),
        "removesAnnotations": preview.removed_annotations,
    });
    joined([&verdict(preview), &more])
}

/// Of a condition it has only whether it holds.
pub fn parent_after_step(preview: &Preview, status: &Value) -> Value {
    let conditions = status["conditions"].items().iter().filter(|condition| condition["type"] != "Synced");
    let conditions =
        Value::from_iter(conditions.map(|condition| (condition["type"].text(), condition["status"].clone())));
    let status = joined([status, &json!({"conditions": null, "observedGeneration": null})]);
    joined([&verdict(preview), &json!({"conditions": conditions, "status": status})])
}

fn verdict(preview: &Preview) -> Value {
    let is_retried = preview.summary.problems.iter().any(|problem| problem.retry);
    let is_plugins = preview.stopped_by.is_some()
        && !preview.ends_at_action
        && matches!(&*preview.summary.reason().to_string(), "PluginError" | "Waiting");
    json!({
        "parent": title(&preview.parent.id),
        "reason": preview.summary.reason().to_string(),
        "message": is_plugins.then(|| preview.summary.message()),
        "failure": preview.failure_reason.as_ref().map(|reason| json!({"reason": reason, "terminal": !is_retried})),
        "gauges": Value::from_iter(preview.gauges.iter().map(|(series, value)| (series.to_string(), *value))),
        "requeueAfterSeconds": preview.requeue_after.map(|delay| delay.as_secs_f64()),
    })
}

impl Outcome {
    /// What repeats is listed once, since how often the host reconciles is its own affair.
    pub fn note(&mut self, preview: &Preview, actions: Vec<String>) {
        let events = Vec::from_iter(preview.events.iter().map(ToString::to_string));
        for (all, new) in [(&mut self.actions, actions), (&mut self.events, events)] {
            all.extend(Vec::from_iter(new.into_iter().filter(|one| !all.contains(one))));
        }
    }

    /// Lists how the objects differ. The status of one that `is_hosts` stands with its parent instead.
    pub fn compare(&mut self, before: &[Value], after: &[Value], is_hosts: impl Fn(&Value) -> bool) {
        let mut pairs = BTreeMap::<_, [Option<&Value>; 2]>::new();
        for (side, objects) in [before, after].into_iter().enumerate() {
            objects
                .iter()
                .for_each(|object| pairs.entry(title(&ObjectId::of(object))).or_default()[side] = Some(object));
        }
        let shown = |object: &Value| {
            let shown = without_bookkeeping(object);
            if is_hosts(object) { joined([&shown, &json!({"status": null})]) } else { shown }
        };
        for (name, [old, new]) in pairs {
            let kept = old.zip(new).filter(|(old, new)| old.uid() == new.uid());
            if old.is_some() && kept.is_none_or(|(old, new)| new.is_terminating() && !old.is_terminating()) {
                self.writes.push(json!({"delete": name}));
            }
            match (kept.map(|(old, new)| changes(&shown(old), &shown(new))), new) {
                (Some(changes), _) if changes != json!({}) => {
                    self.writes.push(json!({"update": name, "changes": changes}))
                }
                (None, Some(new)) => self.writes.push(json!({"create": name, "object": shown(new)})),
                _ => {}
            }
        }
    }

    pub fn document(self, step: Value) -> Value {
        let Self { said, parents, writes, actions, events } = self;
        joined([
            &said,
            &json!({"step": step, "parents": parents, "writes": writes, "actions": actions, "events": events}),
        ])
    }
}

/// As a JSON merge patch.
fn changes(old: &Value, new: &Value) -> Value {
    if !(old.is_object() && new.is_object()) {
        return new.clone();
    }
    let names = old.members().chain(new.members()).map(|(name, _)| name).filter(|name| old[*name] != new[*name]);
    names.map(|name| (name, changes(&old[name], &new[name]))).collect()
}

/// The host's wording in a parent's conditions is left out.
pub fn converted(object: &Value) -> Value {
    let mut shown = without_bookkeeping(object);
    for condition in shown.pointer_mut("/status/conditions").and_then(Value::as_array_mut).into_iter().flatten() {
        *condition = json!({"type": condition["type"], "status": condition["status"]});
    }
    shown
}

/// Without what the server and the host add for themselves.
fn without_bookkeeping(object: &Value) -> Value {
    let mut object = object.clone();
    let kept = |(name, _): &(&String, &Value)| ["name", "namespace", "labels", "annotations"].contains(&name.as_str());
    let finalizers =
        object.metadata()["finalizers"].items().iter().filter(|name| !name.text().contains("trimtab.dev/"));
    let finalizers = ("finalizers".to_owned(), Value::from_iter(finalizers.cloned()));
    let metadata = object.metadata().members().filter(kept).map(|(name, value)| (name.clone(), value.clone()));
    object["metadata"] = metadata.chain([finalizers]).collect();
    unmarked(object)
}

fn dependent(object: &PreviewedObject) -> Value {
    let (action, reason) = match &object.intent {
        Intent::Nothing | Intent::Keep(_) | Intent::DeleteLater => ("leave", None),
        Intent::Create => ("create", None),
        Intent::Update | Intent::Retain => ("update", None),
        Intent::Act(_) => ("act", None),
        Intent::Delete(_) => ("delete", None),
        Intent::Patch(_) => ("patch", None),
        Intent::Evict => ("evict", None),
        Intent::Blocked(problem) => ("leave", Some(problem.reason.to_string())),
    };
    let drifted = object.findings.iter().filter(|finding| finding.is_drift()).map(|finding| finding.path.to_string());
    without_empty(json!({
        action: title(&object.id), "reason": reason, "drifted": Vec::from_iter(drifted), "object": object.body.clone().map(unmarked),
    }))
}

fn unmarked(mut body: Value) -> Value {
    let mut hosts = json!({"uid": null, "ownerReferences": null, "labels": Value::from_iter(marks::HOST_LABELS.map(|key| (key, ())))});
    for (key, _) in body.metadata()["annotations"].members().filter(|(key, _)| marks::is_host_annotation(key)) {
        hosts["annotations"][key] = Value::Null;
    }
    json_patch::merge(&mut body["metadata"], &hosts);
    body["metadata"] = without_empty(body["metadata"].take());
    body
}

fn without_empty(map: Value) -> Value {
    let says_something = |value: &Value| ![Value::Null, json!([]), json!({})].contains(value);
    map.members().filter(|(_, value)| says_something(value)).map(|(key, value)| (key, value.clone())).collect()
}

/// A later map's member replaces an earlier one's.
fn joined(maps: [&Value; 2]) -> Value {
    without_empty(maps.into_iter().flat_map(Object::members).map(|(key, value)| (key, value.clone())).collect())
}
