//! Rewrites `managedFields`, so that the withdrawal of a patch removes only what the patch has added.

use serde_json::{Value, json};

use super::state::PatchState;
use crate::compose::FieldCursor;
use crate::entries::{Entry, UNKNOWN_MANAGER, entries, entries_patch};
use crate::field_set::{Key, has_apply_entry};
use crate::object::is_empty_collection;
use crate::schema::Layout;
use crate::{FieldSet, Object, Path, Schema, marks};

/// A merge patch that ends the manager's patch, and leaves its values in place.
pub fn hand_over(live: &Value, manager: &str) -> Option<Value> {
    if !has_apply_entry(live, manager) {
        return None;
    }
    let disown = |entry| match entry {
        Entry { api_version, fields, .. } if entry.is_main_apply_of(manager) => {
            nobodys(api_version, without_marks(fields, manager))
        }
        other => other,
    };
    let mut patch = entries_patch(live, entries(live).into_iter().map(disown).collect())?;
    let key = PatchState::key(manager);
    if live.annotation(&key).is_some() {
        patch["metadata"]["annotations"] = json!({key: null});
    }
    Some(patch)
}

pub(super) fn without_marks<'a>(mut fields: FieldSet<'a>, manager: &str) -> FieldSet<'a> {
    let state = PatchState::key(manager);
    for (map, key) in [("labels", marks::RECONCILER), ("annotations", marks::SHARED), ("annotations", &state)] {
        fields.remove(&["metadata", map, key].map(|name| Key::Field(name.into())));
    }
    fields
}

fn nobodys<'a>(api_version: &'a str, fields: FieldSet<'a>) -> Entry<'a> {
    Entry::new(UNKNOWN_MANAGER, false, api_version, fields)
}

/// A merge patch that gives a manager to what the body reaches into and nobody holds, such as a container that a
/// webhook has added. The server would remove all of that with the last field that we hold in it.
pub(super) fn credit_unheld(root: &FieldCursor<'_>, body: &Value, live: &Value) -> Option<Value> {
    let (unheld, mut all) = (unheld_inside(root, body, live), entries(live));
    // For an object without entries the server does the same by itself.
    if unheld.is_childless() || all.is_empty() {
        return None;
    }
    all.push(nobodys(live["apiVersion"].text(), unheld));
    entries_patch(live, all)
}

fn unheld_inside<'v>(at: &FieldCursor<'_>, sent: &Value, live: &'v Value) -> FieldSet<'v> {
    let unheld = |at: &FieldCursor<'_>, sent: &Value, live: &'v Value| {
        let is_held = at.ours.is_some() || at.others.iter().any(|(_, theirs)| theirs.member || !at.is_item());
        let is_metadata = at.is_under("metadata") && at.path().0.len() == 1;
        let found = match is_held || is_metadata || is_empty_collection(live) {
            true => unheld_inside(at, sent, live),
            false => FieldSet::of(live, at.schema),
        };
        Some(found).filter(|found| !found.is_empty() && !at.is_key())
    };
    let mut set = FieldSet::default();
    match at.schema.layout(live) {
        Layout::Leaf => {}
        Layout::Fields => set.fields.extend(
            live.members().filter_map(|(name, live)| Some((&**name, unheld(&at.field(name), sent.get(name)?, live)?))),
        ),
        Layout::Items => {
            let sent = at.schema.items_by_key(sent);
            set.items.extend(live.items().iter().filter_map(|item| {
                let key = at.schema.item_key(item);
                let found = unheld(&at.item(&key, item, None), sent.get(&key)?, item)?;
                Some((key, found))
            }));
        }
    }
    set
}

/// Where a value that has one manager as a whole is in an object.
pub(super) struct Leaf {
    pointer: String,
    keys: Vec<Key>,
}

impl Leaf {
    pub fn at(path: &Path, live: &Value, schema: &Schema) -> Option<Self> {
        let pointer = path.pointer(live)?;
        let (mut keys, mut node, mut value) = (Vec::new(), schema.root(), live);
        for token in pointer.split('/').skip(1) {
            let (name, layout) = (token.replace("~1", "/").replace("~0", "~"), node.layout(value));
            match layout {
                Layout::Leaf => return None,
                Layout::Fields => {
                    (node, value) = (node.field(&name), value.get(&name)?);
                    keys.push(Key::Field(name));
                }
                Layout::Items => {
                    value = value.get(name.parse::<usize>().ok()?)?;
                    keys.push(Key::Item(node.item_key(value)));
                    node = node.item();
                }
            }
        }
        (node.layout(value) == Layout::Leaf && matches!(keys.last(), Some(Key::Field(_))))
            .then_some(Self { pointer, keys })
    }
}

fn entries_without<'a>(live: &'a Value, is_meant: impl Fn(&Entry<'_>) -> bool, leaves: &[&Leaf]) -> Vec<Entry<'a>> {
    let mut all = entries(live);
    for ours in all.iter_mut().filter(|entry| is_meant(entry)) {
        leaves.iter().for_each(|leaf| ours.fields.remove(&leaf.keys));
    }
    all
}

/// A merge patch by which the manager stops holding fields that others hold too. So do parents that are gone, since
/// they would never follow.
pub(super) fn step_back(live: &Value, manager: &str, leaves: &[Leaf]) -> Option<Value> {
    let leaves = Some(Vec::from_iter(leaves)).filter(|leaves| !leaves.is_empty())?;
    let steps_back = |entry: &Entry<'_>| entry.is_main_apply_of(manager) || marks::is_left_manager(entry.manager);
    entries_patch(live, entries_without(live, steps_back, &leaves))
}

/// A JSON patch that gives fields their earlier values, or for null keeps the present one, and lets go of them.
pub(super) fn restore(live: &Value, manager: &str, earlier: &[(Leaf, &Value)]) -> Option<Value> {
    if earlier.is_empty() {
        return None;
    }
    let leaves = Vec::from_iter(earlier.iter().map(|(leaf, _)| leaf));
    let mut all = entries_without(live, |entry| entry.is_main_apply_of(manager), &leaves);
    let whole = || FieldSet { member: true, ..FieldSet::default() };
    all.extend(earlier.iter().map(|(leaf, _)| nobodys(live["apiVersion"].text(), whole().under(&leaf.keys))));
    let rewritten = entries_patch(live, all)?;
    let replace = |path: &str, value: &Value| json!({"op": "replace", "path": path, "value": value});
    let values =
        earlier.iter().filter(|(_, value)| !value.is_null()).map(|(leaf, value)| replace(&leaf.pointer, value));
    let metadata = ["managedFields", "resourceVersion"];
    Some(
        values
            .chain(metadata.map(|name| replace(&format!("/metadata/{name}"), &rewritten["metadata"][name])))
            .collect(),
    )
}
