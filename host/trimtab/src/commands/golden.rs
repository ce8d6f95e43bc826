//! The form of `expected.yaml`. Users keep these files, so every later release must write the same.

use serde_json::{Value, json};
use trimtab_controller::{Intent, PreviewedObject};
use trimtab_plan::{Object, marks};

use super::render::title;
use crate::offline::Rendered;

/// One document for each parent. It has none of the host's own wording, which may change.
pub fn golden(Rendered { preview, .. }: &Rendered) -> Value {
    let is_retried = preview.summary.problems.iter().any(|problem| problem.retry);
    let is_plugins = preview.stopped_by.is_some()
        && !preview.ends_at_action
        && matches!(&*preview.summary.reason().to_string(), "PluginError" | "Waiting");
    without_empty(json!({
        "parent": title(&preview.parent),
        "reason": preview.summary.reason().to_string(),
        "message": is_plugins.then(|| preview.summary.message()),
        "failure": preview.failure_reason.as_ref().map(|reason| json!({"reason": reason, "terminal": !is_retried})),
        "sets": preview.parent.body,
        "writes": Vec::from_iter(preview.dependents.iter().chain(&preview.references).filter(|_| preview.stopped_by.is_none()).map(dependent)),
        "action": preview.upkeep.iter().find_map(|object| match &object.intent {
            Intent::Act(shown) => Some(json!({"endpoint": object.id.name, "request": shown})),
            _ => None,
        }),
        "events": Vec::from_iter(preview.events.iter().map(ToString::to_string)),
        "removesAnnotations": preview.removed_annotations,
        "gauges": Value::from_iter(preview.gauges.iter().map(|(series, value)| (series.to_string(), *value))),
        "requeueAfterSeconds": preview.requeue_after.map(|delay| delay.as_secs_f64()),
    }))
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
        action: title(object), "reason": reason, "drifted": Vec::from_iter(drifted), "object": object.body.clone().map(unmarked),
    }))
}

fn unmarked(mut body: Value) -> Value {
    let mut hosts = json!({"uid": null, "ownerReferences": null, "labels": {marks::RECONCILER: null}});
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
