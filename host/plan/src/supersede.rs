//! Takes over the fields of earlier managers at adoption, so that the next apply can remove them.

use serde_json::{Value, json};

use crate::compose::FieldCursor;
use crate::{FieldSet, Object, Rule, Schema, marks};

/// A merge patch that rewrites `managedFields`, unless there is nothing to take.
pub(crate) fn supersede(
    live: &Value,
    manager: &str,
    superseded: &[String],
    schema: &Schema,
    rules: &[Rule],
) -> Option<Value> {
    let root = FieldCursor::root(schema, rules, None);
    let mut taken = FieldSet::default();
    let mut entries = Vec::new();
    for entry in live.metadata()["managedFields"].items() {
        if !entry["subresource"].text().is_empty() || !superseded.iter().any(|name| entry["manager"] == *name) {
            entries.push(entry.clone());
            continue;
        }
        let mut spared = FieldSet::parse(&entry["fieldsV1"]);
        taken.add(take(&root, &mut spared, live));
        if !spared.is_empty() {
            let mut entry = entry.clone();
            entry["fieldsV1"] = spared.to_value();
            entries.push(entry);
        }
    }
    if taken.is_empty() {
        return None;
    }
    entries.push(json!({
        "manager": manager,
        "operation": "Apply",
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": taken.to_value(),
    }));
    Some(json!({"metadata": {"uid": live.uid(), "resourceVersion": live.resource_version(), "managedFields": entries}}))
}

/// Moves the fields out of `set`, except ignored fields, additive lists and users' annotations.
fn take<'a>(at: &FieldCursor<'_>, set: &mut FieldSet<'a>, live: &Value) -> FieldSet<'a> {
    let mut taken = FieldSet::default();
    if at.rules.ignored.is_some() || at.rules.additive.is_some() {
        return taken;
    }
    let in_annotations = at.path().starts_with(&["metadata", "annotations"]);
    for (name, below) in &mut set.fields {
        if !(in_annotations && marks::is_user_annotation(name)) {
            taken.fields.insert(name, take(&at.field(name), below, &live[name]));
        }
    }
    for item in live.items() {
        let key = at.schema.item_key(item);
        if let Some(below) = set.items.get_mut(&key) {
            let moved = take(&at.item(&key, item, None), below, item);
            taken.items.entry(key).or_default().add(moved);
        }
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
