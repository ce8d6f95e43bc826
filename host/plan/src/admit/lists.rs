//! A `List` in an output stands for its items, as it does for kubectl.

use serde_json::Value;

use crate::object::map_at;
use crate::{GroupKind, Object, Policy};

pub fn unlist(policy: &Policy, output: Vec<Value>) -> Vec<Value> {
    let mut objects = Vec::with_capacity(output.len());
    output.into_iter().for_each(|object| add(policy, object, &mut objects));
    objects
}

fn add(policy: &Policy, mut object: Value, objects: &mut Vec<Value>) {
    // A list without `items` may be a slip, so it is left to be refused, and prunes nothing.
    let is_list = object["kind"].text().ends_with("List")
        && object["items"].is_array()
        && policy.dependent(&GroupKind::of(&object)).is_none();
    if !is_list {
        return objects.push(object);
    }
    let items = object["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
    let kind = object["kind"].text().strip_suffix("List").filter(|kind| !kind.is_empty());
    for mut item in items {
        // The server leaves the type out of the items of a `ConfigMapList`.
        if let Some(kind) = kind.filter(|_| item.is_object()) {
            let fields = map_at(&mut item, &[]);
            fields.entry("apiVersion").or_insert_with(|| object["apiVersion"].clone());
            fields.entry("kind").or_insert_with(|| kind.into());
        }
        // An instruction on the list, such as to retain, would otherwise be lost.
        let instructions = object.metadata()["annotations"].members().filter(|(key, _)| key.contains("trimtab.dev/"));
        for (key, value) in instructions.filter(|_| item.is_object()).collect::<Vec<_>>() {
            map_at(&mut item, &["metadata", "annotations"]).entry(key).or_insert_with(|| value.clone());
        }
        add(policy, item, objects);
    }
}
