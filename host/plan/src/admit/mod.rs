//! Admits a plugin's output: all of it or nothing, before any write.

mod clean;
mod instructions;
mod lists;
mod order;
mod references;
mod writable;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::Value;

use self::clean::clean;
use self::instructions::Instructions;
pub use self::lists::unlist;
pub use self::references::{Eviction, ReferenceWrites, admit_reference_writes, take_reference_writes};
use crate::object::{is_empty_collection, map_at};
use crate::problem::refused;
use crate::retention::declares_retention;
use crate::{DependentKind, Desired, GroupKind, Object, ObjectId, Parent, Policy, Problem, Reason, marks};

const MAX_OBJECTS: usize = 10_000;

pub fn parse_output(objects: &[String]) -> Result<Vec<Value>, Problem> {
    check_count(objects.len())?;
    let parse = |(number, json): (usize, &String)| parse_object(json, &format!("object {number} of the output"));
    (1..).zip(objects).map(parse).collect()
}

fn check_count(count: usize) -> Result<(), Problem> {
    match count {
        0..=MAX_OBJECTS => Ok(()),
        _ => Err(Reason::LimitExceeded.because(format!("the output has {count} objects; the limit is {MAX_OBJECTS}"))),
    }
}

pub fn parse_parent_fields(json: &str) -> Result<Value, Problem> {
    parse_object(json, "set-parent")
}

fn parse_object(json: &str, shown: &str) -> Result<Value, Problem> {
    match serde_json::from_str(json) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(refused(shown, "is not a JSON object")),
        Err(error) => Err(refused(shown, &format!("is not valid JSON: {error}"))),
    }
}

pub fn admit(policy: &Policy, parent: &Parent, output: Vec<Value>) -> Result<Vec<Desired>, Problem> {
    check_count(output.len())?;
    let mut admitted = Vec::with_capacity(output.len());
    let mut waits = Vec::with_capacity(output.len());
    let mut seen = HashSet::new();
    for (number, mut object) in (1..).zip(output) {
        let (id, kind) = identify(policy, parent, &mut object, number)?;
        let shown = id.shown_to(&parent.id);
        if id == parent.id {
            return Err(refused(&shown, "is the parent; use set-parent to change it"));
        }
        if !seen.insert(id.clone()) {
            return Err(refused(&shown, "is in the output twice"));
        }
        if let Some(fault) = &kind.fault {
            return Err(Reason::InvalidPath.because(format!("the Reconciler's {} entry: {fault}", kind.kind.kind)));
        }
        let Instructions { rules, generated, deletion_policy, hold, after, stage, run } =
            Instructions::take(&mut object, &kind, &shown)?;
        let has_own_policy = deletion_policy != kind.deletion_policy && !declares_retention(&object);
        if kind.options.shared && (has_own_policy || !rules.is_empty() || run.is_some()) {
            return Err(refused(&shown, "is shared, so it takes no instruction but hold, after and stage"));
        }
        let status_subresource = kind.info.as_ref().is_some_and(|info| info.status_subresource);
        clean(&mut object, &kind.kind, &kind.schema, status_subresource, parent).map_err(|f| refused(&shown, &f))?;
        if let Some(path) = writable::first_outside(&object, kind.writable.as_deref(), &kind.schema) {
            return Err(refused(&shown, &format!("sets {path}, which is not in writable")));
        }
        if let Some(run) = run {
            map_at(&mut object, &["metadata", "annotations"]).insert(marks::RUN.into(), run.into());
        }
        waits.push(after);
        admitted.push(Desired {
            id,
            shown,
            kind,
            object,
            hold,
            echoed: false,
            rules,
            generated,
            deletion_policy,
            after: Vec::new(),
            follows: Default::default(),
            stage,
            wave: 0,
        });
    }
    order::resolve(&mut admitted, &waits)?;
    Ok(admitted)
}

/// Checks and cleans the fields that the plugin sets on the parent. `shown` says how it set them.
pub fn admit_parent_fields(policy: &Policy, parent: &Parent, mut fields: Value, shown: &str) -> Result<Value, Problem> {
    let info = &policy.parent.info;
    clean(&mut fields, &info.kind, &info.schema, false, parent).map_err(|fault| refused(shown, &fault))?;
    if policy.sets_generation() {
        crate::parent::drop_copied_generation(&mut fields, &parent.object);
    }
    if let Some(path) = writable::first_outside(&fields, Some(&policy.parent.writable), &info.schema) {
        return Err(refused(shown, &format!("sets {path}, which is not in resource.writable")));
    }
    let conditions = &fields["status"]["conditions"];
    let untyped = |condition: &Value| !condition["type"].is_string();
    if policy.parent.holds_conditions()
        && !conditions.is_null()
        && conditions.as_array().is_none_or(|c| c.iter().any(untyped))
    {
        return Err(refused(shown, "sets status.conditions to something other than a list of conditions with a type"));
    }
    Ok(fields)
}

/// The same for the status that is stored once the writes have worked. Returns it as fields of the parent.
pub fn admit_status_on_success(policy: &Policy, parent: &Parent, json: &str) -> Result<Value, Problem> {
    let shown = "set-status-on-success";
    let fields = serde_json::json!({"status": parse_object(json, shown)?});
    let mut fields = admit_parent_fields(policy, parent, fields, shown)?;
    let status = map_at(&mut fields, &["status"]);
    status.retain(|name, value| name != "conditions" || !is_empty_collection(value));
    let hosts = [("conditions", policy.parent.holds_conditions()), ("observedGeneration", policy.sets_generation())];
    if let Some((name, _)) = hosts.into_iter().find(|(name, is_hosts)| *is_hosts && status.contains_key(*name)) {
        return Err(refused(shown, &format!("sets status.{name}, which only set-parent can")));
    }
    map_at(&mut fields, &[]).retain(|_, status| !is_empty_collection(status));
    Ok(fields)
}

/// Checks the annotations that the plugin takes off its parent. `fields` are those that it sets there.
pub fn admit_annotation_removals(
    policy: &Policy,
    keys: Vec<String>,
    fields: Option<&Value>,
) -> Result<BTreeSet<String>, Problem> {
    for key in &keys {
        let alone = serde_json::json!({"metadata": {"annotations": {key: ""}}});
        let fault = if marks::is_host_annotation(key) || marks::is_user_annotation(key) {
            "is meant for the host"
        } else if writable::first_outside(&alone, Some(&policy.parent.writable), &policy.parent.info.schema).is_some() {
            "is not in resource.writable"
        } else if fields.is_some_and(|fields| fields.annotation(key).is_some()) {
            "set-parent sets too"
        } else {
            continue;
        };
        return Err(refused("remove-annotation-on-success", &format!("names {key}, which {fault}")));
    }
    Ok(keys.into_iter().collect())
}

fn identify(
    policy: &Policy,
    parent: &Parent,
    object: &mut Value,
    number: usize,
) -> Result<(ObjectId, Arc<DependentKind>), Problem> {
    let mut id = ObjectId::of(object);
    let api_version = object["apiVersion"].text();
    if api_version.is_empty() || id.kind.kind.is_empty() {
        return Err(refused(&format!("object {number} of the output"), "needs an apiVersion and a kind"));
    }
    if id.name.is_empty() {
        return Err(refused(&format!("object {number} of the output ({})", id.kind), "has no metadata.name"));
    }
    let shown = id.to_string();
    let kind = declared_kind(policy, &id.kind, api_version).map_err(|fault| refused(&shown, &fault))?;

    // The scope of a kind that is not served is unknown; its objects wait, and are checked again.
    let namespaced = kind.info.as_ref().map(|info| info.namespaced);
    if namespaced == Some(false) {
        id.namespace.clear();
    } else if id.namespace.is_empty() {
        id.namespace = parent.own_namespace().unwrap_or_default().to_owned();
    }
    if !ObjectId::is_valid_segment(&id.name) {
        return Err(refused(&shown, "has a name that no object can have"));
    }
    if namespaced == Some(true) && !ObjectId::is_valid_segment(&id.namespace) {
        return Err(refused(&shown, "needs a valid metadata.namespace"));
    }
    if namespaced == Some(true) && !parent.reaches(kind.options.namespaces.as_deref(), &id.namespace) {
        let fault = format!("is in {}, which the namespaces of its entry in dependents do not grant", id.namespace);
        return Err(refused(&shown, &fault));
    }
    let metadata = map_at(object, &["metadata"]);
    if id.namespace.is_empty() {
        metadata.remove("namespace");
    } else {
        metadata.insert("namespace".into(), id.namespace.clone().into());
    }
    Ok((id, kind))
}

fn declared_kind(policy: &Policy, kind: &GroupKind, api_version: &str) -> Result<Arc<DependentKind>, String> {
    let declared = policy.dependent_in_version(kind, api_version).cloned();
    declared.ok_or_else(|| {
        let unserved =
            policy.dependents.iter().filter(|one| one.info.is_none() && one.options.api_version == api_version);
        let typo = crate::text::nearest(&kind.kind, unserved.map(|one| &*one.options.kind));
        let hint = typo.map(|typo| format!("; they have `{typo}`{}", crate::text::suggestion(Some(&kind.kind))));
        format!(
            "is of kind {} in {api_version}, which is not in the Reconciler's dependents{}",
            kind.kind,
            hint.unwrap_or_default()
        )
    })
}
