//! Fields that have another name in the API version of their `managedFields` entry.
//!
//! The server can keep such a field although its manager drops it. Nor does it tell the field's name in our version, but
//! a dry run that removes the field shows which entries shrink.

use serde_json::{Value, json};

use crate::compose::FieldCursor;
use crate::entries::{Entry, entries, entries_patch};
use crate::field_set::{Key, Managers};
use crate::schema::{Layout, Node};
use crate::{Action, Desired, FieldSet, Object, Plan, Policy};

const MAX_CANDIDATES: usize = 32;

/// A field that we do not declare, and that no entry has under this name.
pub struct Candidate<'a> {
    /// The JSON patch to try.
    pub trial: Value,
    keys: Vec<Key>,
    fields: FieldSet<'a>,
}

pub struct Renamed<'a> {
    live: &'a Value,
    /// The entries whose fields the next apply is to remove.
    subjects: Vec<Entry<'a>>,
    pub candidates: Vec<Candidate<'a>>,
}

impl<'a> Renamed<'a> {
    /// `None` unless the plan replaces an entry that has fields which our version lacks.
    pub fn new(policy: &Policy, desired: &'a Desired, plan: &Plan, live: &'a Value) -> Option<Self> {
        if crate::other_versions(live).is_empty() {
            return None;
        }
        let (schema, mut subjects) = (&desired.kind.schema, entries(live));
        subjects.retain(|entry| {
            let is_replaced = match plan.action {
                Action::Supersede(_) => entry.is_of_any(&desired.kind.options.supersedes),
                Action::Update(_) => entry.is_main_apply_of(&policy.manager),
                _ => false,
            };
            is_replaced && live["apiVersion"] != entry.api_version && !fits(&entry.fields, schema.root())
        });
        subjects.first()?;
        let (managers, mut candidates) = (Managers::of(live, &policy.manager, ""), Vec::new());
        let root = FieldCursor::root(schema, &[], Some(&managers));
        collect(&root, Some(&desired.object), live, &mut Vec::new(), "", &mut candidates);
        candidates.truncate(MAX_CANDIDATES);
        Some(Self { live, subjects, candidates })
    }

    /// Whether the response to a candidate's trial shows that it belongs to the subjects alone.
    pub fn is_proven_by(&self, response: &Value) -> bool {
        let after = entries(response);
        let now = |old: &Entry<'_>| after.iter().find(|new| new.identity() == old.identity());
        let (subjects, others): (Vec<_>, Vec<_>) =
            entries(self.live).into_iter().partition(|old| self.subjects.contains(old));
        // An entry that the server cannot convert vanishes whatever the trial does.
        subjects.iter().any(|old| now(old).is_some_and(|new| new.fields != old.fields))
            && others.iter().all(|old| now(old).is_some_and(|new| new.fields == old.fields))
    }

    /// A merge patch that moves the subjects to our version, with the proven candidates.
    pub fn patch(&self, proven: &[&Candidate<'_>]) -> Option<Value> {
        proven.first()?;
        let mut entries = entries(self.live);
        for entry in entries.iter_mut().filter(|entry| self.subjects.contains(entry)) {
            entry.api_version = self.live["apiVersion"].text();
            proven.iter().for_each(|one| entry.fields.add(one.fields.clone().under(&one.keys)));
        }
        entries_patch(self.live, entries)
    }
}

fn fits(set: &FieldSet<'_>, schema: Node<'_>) -> bool {
    set.fields.iter().all(|(name, below)| schema.allows_field(name) && fits(below, schema.field(name)))
        && set.items.values().all(|below| schema.allows_items() && fits(below, schema.item()))
}

fn collect<'a>(
    at: &FieldCursor<'_>,
    declared: Option<&Value>,
    live: &'a Value,
    keys: &mut Vec<Key>,
    pointer: &str,
    found: &mut Vec<Candidate<'a>>,
) {
    if at.is_key() || matches!(pointer, "/metadata" | "/status") {
        return;
    }
    if declared.is_none() && at.ours.is_none() && at.others.is_empty() {
        let trial = json!([{"op": "remove", "path": pointer}]);
        return found.push(Candidate { trial, keys: keys.clone(), fields: FieldSet::of(live, at.schema) });
    }
    if at.schema.layout(live) == Layout::Leaf {
        return;
    }
    for (name, live) in live.members() {
        keys.push(Key::Field(name.clone()));
        let declared = declared.and_then(|declared| declared.get(name));
        collect(&at.field(name), declared, live, keys, &crate::path::pointer_to(pointer, name), found);
        keys.pop();
    }
    let declared = at.schema.items_by_key(declared.unwrap_or(&Value::Null));
    for (index, item) in live.items().iter().enumerate() {
        let key = at.schema.item_key(item);
        keys.push(Key::Item(key.clone()));
        collect(
            &at.item(&key, item, None),
            declared.get(&key).copied(),
            item,
            keys,
            &format!("{pointer}/{index}"),
            found,
        );
        keys.pop();
    }
}
