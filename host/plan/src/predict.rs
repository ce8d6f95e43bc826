//! What an apply would make of an object, for dry runs. The server's defaults and webhooks are left out.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Value, json};

use crate::compose::FieldCursor;
use crate::field_set::Managers;
use crate::object::map_at;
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

/// What is sent replaces what is there. What we held and no longer send is removed, unless another manager holds it.
fn merge(at: &FieldCursor<'_>, sent: Option<&Value>, live: Option<&Value>) -> Option<Value> {
    let Some(live) = live else { return sent.cloned() };
    let layout = at.schema.layout(live);
    match sent {
        None if at.ours.is_none() || at.is_key() => return Some(live.clone()),
        None if !is_held_by_others(at) => return None,
        Some(sent) if !sent.is_null() && at.schema.layout(sent) != layout => return Some(sent.clone()),
        _ => {}
    }
    Some(match layout {
        Layout::Leaf => sent.unwrap_or(live).clone(),
        Layout::Fields => {
            let names =
                BTreeSet::from_iter(sent.into_iter().chain([live]).flat_map(Object::members).map(|(name, _)| name));
            let field = |name: &String| merge(&at.field(name), sent.and_then(|sent| sent.get(name)), live.get(name));
            names.into_iter().filter_map(|name| Some((name, field(name)?))).collect()
        }
        Layout::Items => merge_items(at, sent.map_or(&[][..], Object::items), live.items()).into(),
    })
}

/// Holding a field inside a struct keeps the struct. Holding one inside a list item does not keep the item.
fn is_held_by_others(at: &FieldCursor<'_>) -> bool {
    let needs_member = at.is_item() && at.ours.is_some_and(|ours| ours.member);
    at.others.iter().any(|(_, theirs)| theirs.member || !needs_member)
}

/// Sent items take the order in which they are sent, and the others keep theirs. A new item goes right before the next
/// sent item that exists already, or else at the end.
fn merge_items(at: &FieldCursor<'_>, sent: &[Value], live: &[Value]) -> Vec<Value> {
    let key = |item: &Value| at.schema.item_key(item);
    let merge_item = |sent, live| merge(&at.item(&key(live), live, None), sent, Some(live));
    let sent_keys: HashSet<String> = sent.iter().map(key).collect();
    let unsent = |range: std::ops::Range<usize>| {
        live[range].iter().filter(|item| !sent_keys.contains(&key(item))).filter_map(|item| merge_item(None, item))
    };
    let positions: HashMap<String, usize> = live.iter().map(key).zip(0..).collect();

    let (mut merged, mut new, mut done) = (Vec::new(), Vec::new(), 0);
    for item in sent {
        let Some(&position) = positions.get(&key(item)) else {
            new.push(item.clone());
            continue;
        };
        // The server looks for the item only ahead, so one that has moved back comes after all unsent ones.
        let until = if position < done { live.len() } else { position };
        merged.extend(unsent(done..until).chain(new.drain(..)).chain(merge_item(Some(item), &live[position])));
        done = until;
    }
    merged.extend(unsent(done..live.len()).chain(new));
    merged
}
