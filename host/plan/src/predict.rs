//! What an apply would make of an object, for dry runs. The server's defaults and webhooks are left out.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::compose::FieldCursor;
use crate::field_set::Managers;
use crate::object::{is_empty_collection, map_at};
use crate::schema::Layout;
use crate::{Object, Schema};

/// `live` is null for a creation. The manager gets an entry in `managedFields` if it has none, but no fields in it.
pub fn predict_apply(schema: &Schema, manager: &str, subresource: &str, live: &Value, body: &Value) -> Value {
    let managers = Managers::of(live, manager, subresource);
    let mut applied =
        merge(&FieldCursor::root(schema, &[], Some(&managers)), Some(body), Some(live)).unwrap_or_default();
    let is_spec = |name: &String| name != "metadata" && name != "status";
    let has_new_spec =
        applied.members().chain(live.members()).any(|(name, _)| is_spec(name) && applied[name] != live[name]);
    let metadata = map_at(&mut applied, &["metadata"]);
    if let Some(generation) = live.metadata()["generation"].as_i64().or(live.is_null().then_some(0)) {
        metadata.insert("generation".into(), generation.saturating_add(has_new_spec.into()).into());
    }
    if managers.ours.is_none() {
        let mut entry =
            json!({"manager": manager, "operation": "Apply", "apiVersion": body["apiVersion"], "fieldsV1": {}});
        if !subresource.is_empty() {
            entry["subresource"] = subresource.into();
        }
        let entries = live.metadata()["managedFields"].items().iter().cloned().chain([entry]);
        metadata.insert("managedFields".into(), entries.collect());
    }
    applied
}

/// What is sent replaces what is there. What is not sent goes, if only we held it.
fn merge(at: &FieldCursor<'_>, sent: Option<&Value>, live: Option<&Value>) -> Option<Value> {
    let Some(live) = live else { return sent.cloned() };
    if sent.is_none() && at.ours.is_none() {
        return Some(live.clone());
    }
    let is_dropped = sent.is_none() && at.others.is_empty();
    let merged: Value = match at.schema.layout(live) {
        Layout::Leaf => return sent.or((!is_dropped).then_some(live)).cloned(),
        Layout::Items if is_dropped => return None,
        Layout::Fields if is_dropped && at.is_item() => return None,
        Layout::Fields => {
            let names =
                BTreeSet::from_iter(sent.into_iter().chain([live]).flat_map(Object::members).map(|(name, _)| name));
            let field = |name: &String| merge(&at.field(name), sent.and_then(|sent| sent.get(name)), live.get(name));
            names.into_iter().filter_map(|name| Some((name, field(name)?))).collect()
        }
        Layout::Items => {
            let sent = sent.map_or(&[][..], Object::items);
            let mut new: HashMap<_, _> = sent.iter().map(|item| (at.schema.item_key(item), item)).collect();
            let item = |live| {
                let key = at.schema.item_key(live);
                merge(&at.item(&key, live, None), new.remove(&key), Some(live))
            };
            let mut items = Vec::from_iter(live.items().iter().filter_map(item));
            items.extend(sent.iter().filter(|item| new.contains_key(&at.schema.item_key(item))).cloned());
            items.into()
        }
    };
    (!is_dropped || !is_empty_collection(&merged)).then_some(merged)
}
