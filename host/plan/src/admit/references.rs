//! Admits the patches and evictions of an output, which concern objects that the parent does not own.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::clean::clean;
use super::{check_count, order, writable};
use crate::marks::INSTRUCTION_PREFIX;
use crate::object::map_at;
use crate::problem::refused;
use crate::{
    Desired, GroupKind, Object, ObjectId, Parent, Patch, Policy, Problem, Reason, ReferenceKind, Target,
    parse_path_list,
};

const PATCH: &str = "output.trimtab.dev/patch";
const EVICT: &str = "output.trimtab.dev/evict";
const AFTER: &str = "output.trimtab.dev/after";

/// Each in the order of the output.
#[derive(Debug, Default)]
pub struct ReferenceWrites {
    pub patches: Vec<Patch>,
    pub evictions: Vec<Eviction>,
}

#[derive(Debug)]
pub struct Eviction {
    pub id: ObjectId,
    pub shown: String,
    pub uid: String,
    pub kind: Arc<ReferenceKind>,
}

/// Takes the objects that are no dependents out of an output.
pub fn take_reference_writes(output: &mut Vec<Value>) -> Result<Vec<Value>, Problem> {
    check_count(output.len())?;
    Ok(output.extract_if(.., |object| object.flag(PATCH) || object.flag(EVICT)).collect())
}

/// `names` gives those at an entry's `nameFieldPath`, if it has one.
pub fn admit_reference_writes(
    policy: &Policy,
    parent: &Parent,
    objects: Vec<Value>,
    dependents: &[Desired],
    names: impl Fn(&ReferenceKind) -> Option<BTreeSet<String>>,
) -> Result<ReferenceWrites, Problem> {
    let (mut admitted, mut seen) = (ReferenceWrites::default(), HashSet::new());
    if objects.is_empty() {
        return Ok(admitted);
    }
    let entries = Vec::from_iter(policy.references.iter().map(|kind| (kind, names(kind))));
    let (owned, by_name) = (HashSet::<_>::from_iter(dependents.iter().map(|one| &one.id)), order::by_name(dependents));
    for mut object in objects {
        let evicts = object.flag(EVICT);
        let (id, kinds) = identify(parent, &object, &entries, evicts)?;
        let (shown, uid) = (id.shown_to(&parent.id), object.uid().to_owned());
        if id == parent.id {
            return Err(refused(&shown, "is the parent; use set-parent to change it"));
        }
        if owned.contains(&id) || !seen.insert((id.clone(), evicts)) {
            return Err(refused(&shown, "is in the output twice"));
        }
        let allowed: &[&str] = if evicts { &[EVICT] } else { &[PATCH, AFTER] };
        let after = take_instructions(&mut object, allowed).map_err(|fault| refused(&shown, &fault))?;
        if evicts {
            if uid.is_empty() {
                return Err(refused(&shown, "needs its metadata.uid to be evicted"));
            }
            admitted.evictions.push(Eviction { id, shown, uid, kind: kinds[0].clone() });
            continue;
        }
        let kind = fitting(parent, &mut object, &kinds, &shown)?;
        let find = |target| order::find(dependents, &by_name, (&id, &shown), target);
        let after = after.iter().map(find).collect::<Result<_, _>>()?;
        admitted.patches.push(Patch { id, shown, uid, kind, fields: object, after });
    }
    Ok(admitted)
}

type Entry<'p> = (&'p Arc<ReferenceKind>, Option<BTreeSet<String>>);

/// The object's identity, and at least one entry that grants the write to it.
fn identify<'p>(
    parent: &Parent,
    object: &Value,
    entries: &[Entry<'p>],
    evicts: bool,
) -> Result<(ObjectId, Vec<&'p Arc<ReferenceKind>>), Problem> {
    let (mut id, api_version) = (ObjectId::of(object), object["apiVersion"].text());
    let (shown, grant) = (id.to_string(), if evicts { "evictable" } else { "writable" });
    let is_of_kind = |(kind, _): &&Entry<'p>| {
        kind.rules.kind == GroupKind::of(object)
            && kind.rules.options.api_version == api_version
            && if evicts { kind.evictable } else { kind.is_writable() }
    };
    let entries = Vec::from_iter(entries.iter().filter(is_of_kind));
    let Some((first, _)) = entries.first() else {
        let fault =
            format!("is of kind {} in {api_version}, for which no entry of references is {grant}", id.kind.kind);
        return Err(refused(&shown, &fault));
    };
    let Some(info) = &first.rules.info else {
        let message = format!("the cluster does not serve {} in {api_version}", id.kind.kind);
        return Err(Reason::Waiting.because(message).retried());
    };
    if !info.namespaced {
        id.namespace.clear();
    } else if id.namespace.is_empty() {
        id.namespace = parent.own_namespace().unwrap_or_default().to_owned();
    }
    if !ObjectId::is_valid_segment(&id.name) || (info.namespaced && !ObjectId::is_valid_segment(&id.namespace)) {
        return Err(refused(&shown, "needs a valid metadata.name and metadata.namespace"));
    }
    let grants = |(kind, names): &&Entry<'p>| {
        (!info.namespaced || parent.reaches(kind.rules.options.namespaces.as_deref(), &id.namespace))
            && names.as_ref().is_none_or(|names| names.contains(&id.name))
    };
    let kinds = Vec::from_iter(entries.into_iter().filter(grants).map(|(kind, _)| *kind));
    if kinds.is_empty() {
        let fault = format!("is outside the namespaces or the nameFieldPath of each reference that is {grant}");
        return Err(refused(&id.shown_to(&parent.id), &fault));
    }
    Ok((id, kinds))
}

/// Returns the targets of `after`. Field rules are the Reconciler's alone, since a withdrawal needs them too.
fn take_instructions(object: &mut Value, allowed: &[&str]) -> Result<Vec<Target>, String> {
    let annotations = map_at(object, &["metadata", "annotations"]);
    annotations.retain(|_, value| !value.is_null());
    if let Some(key) = annotations.keys().find(|key| key.starts_with(INSTRUCTION_PREFIX) && !allowed.contains(&&***key))
    {
        return Err(format!("has the instruction {key}, which does not go with {}", allowed[0]));
    }
    let after = annotations.get(AFTER).map_or(Some(""), Value::as_str);
    let after = after.ok_or_else(|| format!("has the instruction {AFTER}, which is not a string"))?;
    let targets = parse_path_list(after).and_then(|list| list.iter().map(|entry| entry.text.parse()).collect());
    annotations.retain(|key, _| !key.starts_with(INSTRUCTION_PREFIX));
    targets.map_err(|error| format!("has the instruction {AFTER}, with {error}"))
}

/// Cleans the patch, and finds the entry whose `writable` covers all of it.
fn fitting(
    parent: &Parent,
    object: &mut Value,
    kinds: &[&Arc<ReferenceKind>],
    shown: &str,
) -> Result<Arc<ReferenceKind>, Problem> {
    let first = &kinds[0].rules;
    if let Some(fault) = kinds.iter().find_map(|kind| kind.rules.fault.as_ref()) {
        return Err(Reason::InvalidPath.because(format!("the Reconciler's {} reference: {fault}", first.kind.kind)));
    }
    clean(object, &first.kind, &first.schema, false, parent).map_err(|fault| refused(shown, &fault))?;
    if first.info.as_ref().is_some_and(|info| info.status_subresource) && object.get("status").is_some() {
        return Err(refused(shown, "sets status, which a patch cannot reach where it is a subresource"));
    }
    let mut outside = String::new();
    for kind in kinds.iter().rev() {
        match writable::first_outside(object, kind.rules.writable.as_deref(), &first.schema) {
            None => return Ok((*kind).clone()),
            Some(path) => outside = path.to_string(),
        }
    }
    Err(refused(shown, &format!("sets {outside}, which is not in the reference's writable")))
}
