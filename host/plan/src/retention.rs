//! Protects a dependent from deletion at once, even while its apply is blocked.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::finalizer::metadata_patch;
use crate::marks::{self, INSTRUCTION_PREFIX};
use crate::ownership::{asked_policy, may_be_ours, names_parent};
use crate::state::State;
use crate::{DeletionPolicy, GroupKind, Object, ObjectId, Parent, Policy, annotations, is_inherited, text};

/// The deletion policies that an output asks for. They count even if that output is refused, or misspells their key.
pub fn instructed_policies(policy: &Policy, parent: &Parent, output: &[Value]) -> BTreeMap<ObjectId, DeletionPolicy> {
    let instructed = |(key, value): (&String, &Value)| {
        text::nearest(key.strip_prefix(INSTRUCTION_PREFIX)?, ["deletion-policy"])?;
        match value.text().to_lowercase().as_str() {
            "delete" => None,
            "withparent" => Some(DeletionPolicy::WithParent),
            _ => Some(DeletionPolicy::Retain),
        }
    };
    let asked = |object: &Value| {
        let declared = declares_retention(object).then_some(DeletionPolicy::Retain);
        let asked = object.metadata()["annotations"].members().filter_map(instructed).chain(declared).max()?;
        let mut id = ObjectId::of(object);
        if policy.dependent(&id.kind)?.info.as_ref().is_some_and(|info| !info.namespaced) {
            id.namespace.clear();
        } else if id.namespace.is_empty() {
            id.namespace = parent.own_namespace().unwrap_or_default().to_owned();
        }
        Some((id, asked))
    };
    output.iter().filter_map(asked).collect()
}

/// Whether an object of an output has the annotation by which users retain one.
pub(crate) fn declares_retention(object: &Value) -> bool {
    object.annotation(marks::DELETION_POLICY).is_some_and(|value| value != "delete")
}

/// Reasons to keep a dependent that the object itself does not show.
#[derive(Clone, Copy, Default)]
pub struct Keeping {
    /// The plugin's instruction, which may not be stored yet.
    pub instructed: Option<DeletionPolicy>,
    /// The parent is being deleted, and leaves its dependents behind.
    pub orphaned: bool,
}

/// A merge patch that takes the parent's owner reference off and stores the instruction, where either is due.
pub fn retention_patch(policy: &Policy, parent: &Parent, live: &Value, keeping: Keeping) -> Option<Value> {
    let kind = policy.dependent(&GroupKind::of(live))?;
    let asked = asked_policy(kind, parent, live).max(keeping.instructed.unwrap_or(DeletionPolicy::Delete));
    let is_concerned = keeping.orphaned || asked != DeletionPolicy::Delete;
    if !is_concerned
        || live.is_terminating()
        || !(may_be_ours(policy, parent, live) || is_inherited(policy, parent, live))
    {
        return None;
    }
    let stored = State::of(live).unwrap_or_default();
    let mut state = stored.clone();
    state.deletion_policy = stored.deletion_policy.max(keeping.instructed.filter(|new| *new > kind.deletion_policy));
    let is_left = keeping.orphaned || (parent.object.is_terminating() && annotations::retains(&parent.object));
    if is_left && !parent.can_own(&ObjectId::of(live)) && state.parent_uid.is_empty() {
        state.parent_uid = parent.object.uid().into();
    }

    let owners = live.metadata()["ownerReferences"].items();
    let is_cut_loose = keeping.orphaned || asked == DeletionPolicy::Retain;
    let others = Vec::from_iter(owners.iter().filter(|owner| !(is_cut_loose && names_parent(owner, parent, live))));
    let mut patch = metadata_patch(live, "ownerReferences", json!(Some(&others).filter(|others| !others.is_empty())));
    if state != stored {
        patch["metadata"]["annotations"] = json!({marks::STATE: serde_json::to_string(&state).unwrap_or_default()});
    }
    (others.len() < owners.len() || state != stored).then_some(patch)
}

/// The entry in `managedFields` that stands for the condition [`RETAINED`](crate::RETAINED) on a parent that has no
/// conditions. Unlike a finalizer or an annotation, it changes nothing that another controller reads.
pub const RETAINED_MANAGER: &str = "retained.trimtab.dev";

/// Whether the parent has that entry or that condition.
pub fn is_acknowledged(parent: &Value) -> bool {
    parent.metadata()["managedFields"].items().iter().any(|entry| entry["manager"] == RETAINED_MANAGER)
        || parent["status"]["conditions"].items().iter().any(|condition| condition["type"] == crate::RETAINED)
}

/// A merge patch that adds that entry if it `is_due`, or removes it once the annotation is gone.
pub fn acknowledgement_patch(parent: &Value, is_due: bool) -> Option<Value> {
    let entries = parent.metadata()["managedFields"].items();
    let is_ours = |entry: &Value| entry["manager"] == RETAINED_MANAGER;
    let has_entry = entries.iter().any(is_ours);
    if !(has_entry || is_due) || has_entry == annotations::retains(parent) || parent.is_terminating() {
        return None;
    }
    let ours = json!({
        "manager": RETAINED_MANAGER, "operation": "Apply", "apiVersion": parent["apiVersion"], "fieldsType": "FieldsV1",
        "fieldsV1": {"f:metadata": {"f:finalizers": {r#"v:"trimtab.dev/retained""#: {}}}},
    });
    let others = entries.iter().filter(|entry| !is_ours(entry)).cloned();
    let mut entries = Vec::from_iter(others.chain((!has_entry).then_some(ours)));
    // The server takes an empty list for no change.
    entries.extend(entries.is_empty().then(|| json!({})));
    Some(metadata_patch(parent, "managedFields", entries.into()))
}
