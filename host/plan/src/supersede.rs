//! Takes over the fields of earlier managers, so that the next apply can change and remove them.

use serde_json::{Value, json};

use crate::compare::is_zero;
use crate::compose::FieldCursor;
use crate::entries::{Entry, UNKNOWN_MANAGER, entries, entries_or_unknown, entries_patch};
use crate::object::map_at;
use crate::ownership::names_parent;
use crate::{Desired, FieldSet, Object, Parent, Rule, marks};

/// A merge patch that rewrites `managedFields` at adoption, unless there is nothing to take.
pub(crate) fn supersede(live: &Value, manager: &str, desired: &Desired, rules: &[Rule]) -> Option<Value> {
    let superseded = &desired.kind.options.supersedes;
    let root = FieldCursor::root(&desired.kind.schema, rules, None);
    let (mut entries, mut taken) = (entries(live), FieldSet::default());
    for entry in entries.iter_mut().filter(|entry| entry.is_of_any(superseded)) {
        taken.add(take(&root, &mut entry.fields, live, None));
    }
    with_ours(live, entries, manager, taken)
}

fn with_ours<'a>(live: &'a Value, mut entries: Vec<Entry<'a>>, manager: &'a str, taken: FieldSet<'a>) -> Option<Value> {
    if taken.is_empty() {
        return None;
    }
    entries.push(Entry::new(manager, true, live["apiVersion"].text(), taken));
    entries_patch(live, entries)
}

/// A merge patch that gives us the declared fields of whoever wrote the host's marks: a restore, a Reconciler whose
/// parent is gone, or nobody after a wipe. Nothing tells whose the other fields were, so they stay.
///
/// The state annotation is not taken, so an apply follows.
pub(crate) fn reclaim(
    live: &Value,
    manager: &str,
    parent: &Parent,
    desired: &Desired,
    rules: &[Rule],
) -> Option<Value> {
    let mut declared = desired.object.clone();
    map_at(&mut declared, &["metadata", "labels"]).insert(marks::RECONCILER.into(), true.into());
    map_at(&mut declared, &["metadata", "annotations"]).insert(marks::PARENT.into(), true.into());
    // A reference to an earlier parent of this name must give way to ours.
    let owners = live.metadata()["ownerReferences"].items().iter().filter(|owner| names_parent(owner, parent, live));
    let owners = owners.chain(desired.object.metadata()["ownerReferences"].items());
    declared["metadata"]["ownerReferences"] = json!(Vec::from_iter(owners));

    let schema = &desired.kind.schema;
    let (mut entries, mut taken) = (entries_or_unknown(live, schema), FieldSet::default());
    let mark_paths = [["metadata", "labels", marks::RECONCILER], ["metadata", "annotations", marks::PARENT]];
    for entry in entries.iter_mut().filter(|entry| mark_paths.iter().all(|mark| entry.fields.at(mark).is_some())) {
        taken.add(take(&FieldCursor::root(schema, rules, None), &mut entry.fields, live, Some(&declared)));
        (entry.manager, entry.is_apply) = (UNKNOWN_MANAGER, false);
    }
    with_ours(live, entries, manager, taken)
}

/// Moves fields out of `set`, except ignored fields, additive lists and users' annotations. With `only`, it moves just
/// those that have a value there.
fn take<'a>(at: &FieldCursor<'_>, set: &mut FieldSet<'a>, live: &Value, only: Option<&Value>) -> FieldSet<'a> {
    let mut taken = FieldSet::default();
    // A controller may have filled in an empty value, and others have a part in a divided atomic one.
    let is_shared = |only: &Value| {
        (is_zero(only) && only != live && !only.is_object()) || (at.schema.is_atomic() && at.rules.dividing().is_some())
    };
    if at.rules.ignored.is_some() || at.rules.additive.is_some() || only.is_some_and(is_shared) {
        return taken;
    }
    let in_annotations = at.path().starts_with(&["metadata", "annotations"]);
    for (name, below) in &mut set.fields {
        let only = only.map(|only| &only[name]);
        if !(in_annotations && marks::is_user_annotation(name) || only.is_some_and(Value::is_null)) {
            taken.fields.insert(name, take(&at.field(name), below, &live[name], only));
        }
    }
    let declared = only.map(|only| at.schema.items_by_key(only));
    for item in live.items() {
        let key = at.schema.item_key(item);
        let only = declared.as_ref().map(|declared| declared.get(&key).copied());
        if let Some(below) = set.items.get_mut(&key).filter(|_| only != Some(None)) {
            let moved = take(&at.item(&key, item, None), below, item, only.flatten());
            taken.items.entry(key).or_default().add(moved);
        }
    }
    // The list has another name in our version.
    if live.is_null() && only.is_none() {
        taken.items = std::mem::take(&mut set.items);
    }
    for side in [&mut *set, &mut taken] {
        side.fields.retain(|_, below| !below.is_empty());
        side.items.retain(|_, below| !below.is_empty());
    }
    // A map stays with its old manager while a field in it does, or our next apply would remove both.
    if set.is_childless() || at.is_record() {
        taken.member = std::mem::take(&mut set.member);
    }
    taken
}
