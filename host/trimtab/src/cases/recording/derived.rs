//! Finds what a plugin has derived from secrets, such as a hash, by comparing the live preview with its replay.

use std::collections::HashMap;

use serde_json::Value;
use trimtab_controller::{BoundSpec, Preview, PreviewedObject};
use trimtab_plan::{FieldManager, Object, ObjectId, has_drawn_on_secrets, marks};

use super::stand_ins::{StandIns, strings};

/// `objects` have their stand-ins already, and `replay` is of those. The first is the parent.
pub fn replace_derived(
    objects: &mut [Value],
    bound: &BoundSpec,
    live: &Preview,
    replay: &Preview,
    stand_ins: &mut StandIns,
) {
    let vouched = strings(&objects[0]["spec"]);
    for object in objects {
        let id = ObjectId::of(object);
        let [was, is] = [live, replay].map(|preview| find(preview, &id));
        let [old, new] = [was, is].map(|found| found.and_then(|found| found.body.as_ref()).unwrap_or(&Value::Null));
        let (mut changed, state) = (HashMap::new(), object.annotation(marks::STATE).map(str::to_owned));
        differences(&stand_ins.in_value(old), new, &mut changed);

        // An earlier call may have left a value from a Secret that has changed since.
        let schema = bound.dependents_of(&id.kind).map(|watches| &watches.info.schema);
        if let Some(schema) = schema.filter(|_| has_drawn_on_secrets(object) && !id.kind.is_secret()) {
            let mut part = FieldManager { schema, name: &bound.policy.manager, subresource: "" }.held(object);
            json_patch::merge(
                &mut part,
                &serde_json::json!({"metadata": {"ownerReferences": null, "annotations": {marks::PARENT: null, marks::STATE: null}}}),
            );
            let (held, known) = (strings(&part), &(&vouched | &strings(new)) | &strings(&object.metadata()["labels"]));
            let keys = object.metadata()["managedFields"].to_string();
            let mut unknown =
                Vec::from_iter(held.difference(&known).filter(|text| !keys.contains(&format!("\\\"{text}\\\""))));
            unknown.sort();
            unknown.retain(|text| !stand_ins.has_made(text));
            for text in unknown {
                changed.entry(text.clone()).or_insert_with(|| stand_ins.for_text(text));
            }
        }
        let identity = ["name", "namespace", "uid"].map(|name| (name, object.metadata()[name].clone()));
        replace(object, &changed);
        json_patch::merge(&mut object["metadata"], &Value::from_iter(identity));

        // Its digest would let a reader test guesses, and no longer fits.
        if let Some(state) =
            state.filter(|_| id.kind.is_secret() || has_drawn_on_secrets(object) || !changed.is_empty())
        {
            let is_current = was.is_some_and(|was| !was.is_redeclared && was.body.is_some());
            let mut state = serde_json::from_str(&state).ok().filter(Value::is_object).unwrap_or_default();
            let replayed = new.annotation(marks::STATE).and_then(|text| serde_json::from_str::<Value>(text).ok());
            state["digest"] =
                replayed.filter(|_| is_current).map_or("replaced".into(), |replayed| replayed["digest"].clone());
            replace(&mut state, &changed);
            object["metadata"]["annotations"][marks::STATE] = state.to_string().into();
        }
    }
}

fn find<'p>(preview: &'p Preview, id: &ObjectId) -> Option<&'p PreviewedObject> {
    [&preview.parent].into_iter().chain(&preview.dependents).chain(&preview.references).find(|object| object.id == *id)
}

/// The strings that stand in the same place and differ.
fn differences(old: &Value, new: &Value, found: &mut HashMap<String, String>) {
    if let Some((old, new)) = old.as_str().zip(new.as_str()).filter(|(old, new)| old != new) {
        found.insert(old.into(), new.into());
    }
    old.members()
        .filter(|(name, _)| *name != "conditions")
        .for_each(|(name, below)| differences(below, &new[name], found));
    old.items().iter().zip(new.items()).for_each(|(old, new)| differences(old, new, found));
}

fn replace(value: &mut Value, changed: &HashMap<String, String>) {
    match value {
        Value::String(text) => changed.get(text).into_iter().for_each(|new| text.clone_from(new)),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, changed)),
        Value::Object(map) => map.values_mut().for_each(|below| replace(below, changed)),
        _ => {}
    }
}
