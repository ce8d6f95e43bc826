//! A list or map that was atomic when we wrote it, and that its schema now divides into members. The server then
//! credits nobody with those, so one that we drop would stay.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::compare::same;
use crate::compose::FieldCursor;
use crate::entries::{Entry, entries, entries_patch};
use crate::field_set::Managers;
use crate::object::is_empty_collection;
use crate::path::{Step, pointer_to};
use crate::schema::{Layout, Node};
use crate::state::State;
use crate::{Desired, FieldSet, GroupKind, Object, Schema, canonical};

/// The atomic maps and structs in the body of a custom resource, as the state annotation keeps them.
pub(crate) fn atomic_values(desired: &Desired, body: &Value) -> BTreeSet<String> {
    fn find<'v>(schema: Node<'_>, value: &'v Value, names: &mut Vec<&'v str>, found: &mut BTreeSet<String>) {
        if schema.is_atomic() {
            return found.extend(value.is_object().then(|| place(names)));
        }
        for (name, value) in value.members() {
            names.push(name);
            find(schema.field(name), value, names, found);
            names.pop();
        }
        value.items().iter().for_each(|item| find(schema.item(), item, names, found));
    }
    let mut found = BTreeSet::new();
    if !desired.id.kind.is_built_in() {
        find(desired.kind.schema.root(), body, &mut Vec::new(), &mut found);
    }
    found
}

/// By the names of fields alone, since all items of a list have one schema.
fn place(names: &[&str]) -> String {
    canonical::digest(&names, 6)
}

/// A merge patch that adds such members to our entry. It must come before the apply, which leaves no trace of them.
pub(crate) fn claim_members(
    root: &FieldCursor<'_>,
    manager: &str,
    desired: &Desired,
    state: &State,
    live: &Value,
) -> Option<Value> {
    let search = Search { state, is_custom: !desired.id.kind.is_built_in() };
    let members = search.members(root, &desired.object, live);
    if members.is_empty() {
        return None;
    }
    let mut entries = entries(live);
    entries.push(Entry::new(manager, true, live["apiVersion"].text(), members));
    entries_patch(live, entries)
}

struct Search<'a> {
    state: &'a State,
    is_custom: bool,
}

impl Search<'_> {
    fn members<'v>(&self, at: &FieldCursor<'_>, declared: &Value, live: &'v Value) -> FieldSet<'v> {
        let Some(ours) = at.ours.filter(|_| at.schema.layout(live) != Layout::Leaf) else { return FieldSet::default() };
        if !ours.is_childless() {
            let items = at.schema.items_by_key(declared);
            return children(at, live, |below, name, live| {
                self.members(below, items.get(name).copied().unwrap_or(&declared[name]), live)
            });
        }
        // An empty map that we sent and a webhook filled has the same entry. An empty list has none.
        let path = at.path();
        let names = path.0.iter().filter_map(|step| if let Step::Field(name) = step { Some(&**name) } else { None });
        let was_atomic = match live {
            Value::Array(_) => true,
            _ if self.state.atomic.contains(&place(&Vec::from_iter(names))) => true,
            _ if at.schema.is_map() => self.is_custom && declared.members().next().is_some(),
            _ => self.is_custom && declared.members().any(|(name, _)| live.get(name).is_some()),
        };
        let mut members =
            if was_atomic { children(at, live, |below, _, live| unheld(below, live)) } else { FieldSet::default() };
        if at.rules.additive.is_some() {
            let ours = at.schema.items_by_key(self.state.shared.get(&at.identity()).unwrap_or(&Value::Null));
            members.items.retain(|key, _| ours.contains_key(key));
        }
        members
    }
}

fn unheld<'v>(at: &FieldCursor<'_>, live: &'v Value) -> FieldSet<'v> {
    let is_default = at.schema.default() == Some(live) && !at.is_key();
    if is_default || (at.is_item() && at.others.iter().any(|(_, theirs)| theirs.member)) {
        return FieldSet::default();
    }
    FieldSet { member: at.others.is_empty(), ..children(at, live, |below, _, live| unheld(below, live)) }
}

/// Joins what `visit` finds in each field or item, which it gets with its name or key.
fn children<'v>(
    at: &FieldCursor<'_>,
    value: &'v Value,
    visit: impl Fn(&FieldCursor<'_>, &str, &'v Value) -> FieldSet<'v>,
) -> FieldSet<'v> {
    let mut set = FieldSet::default();
    if at.schema.layout(value) != Layout::Leaf {
        let fields = value.members().map(|(name, value)| (name.as_str(), visit(&at.field(name), name, value)));
        set.fields.extend(fields.filter(|(_, below)| !below.is_empty()));
        for item in value.items() {
            let key = at.schema.item_key(item);
            let below = visit(&at.item(&key, item, None), &key, item);
            set.items.extend((!below.is_empty()).then_some((key, below)));
        }
    }
    set
}

/// The same after the apply of `sent`, if the server had the new schema before we did: a JSON patch that replaces the
/// values that it merged.
pub fn merged_by_surprise(schema: &Schema, manager: &str, [before, sent, after]: [&Value; 3]) -> Option<Value> {
    let [old, new] = [before, after].map(|object| Managers::of(object, manager, ""));
    let [old, new] = [&old, &new].map(|managers| FieldCursor::root(schema, &[], Some(managers)));
    let mut steps = Vec::new();
    if !GroupKind::of(after).is_built_in() {
        find_merged([&old, &new], [before, sent, after], "", &mut steps);
    }
    let precondition = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": after.resource_version()});
    (!steps.is_empty()).then(|| steps.into_iter().chain([precondition]).collect())
}

fn find_merged(
    [old, new]: [&FieldCursor<'_>; 2],
    [before, sent, after]: [&Value; 3],
    pointer: &str,
    steps: &mut Vec<Value>,
) {
    let Some(held) = old.ours else { return };
    match old.schema.layout(sent) {
        Layout::Fields => {
            for (name, sent) in sent.members() {
                let pointer = pointer_to(pointer, name);
                find_merged([&old.field(name), &new.field(name)], [&before[name], sent, &after[name]], &pointer, steps);
            }
        }
        Layout::Items => {
            let [before, sent] = [before, sent].map(|list| old.schema.items_by_key(list));
            for (index, item) in after.items().iter().enumerate() {
                let key = old.schema.item_key(item);
                if let Some((before, sent)) = before.get(&key).zip(sent.get(&key)) {
                    let cursors = [&old.item(&key, item, None), &new.item(&key, item, None)];
                    find_merged(cursors, [before, sent, item], &format!("{pointer}/{index}"), steps);
                }
            }
        }
        Layout::Leaf => {
            let is_divided =
                new.ours.is_some_and(|ours| !ours.is_childless()) || (is_empty_collection(sent) && before == after);
            if held.is_childless()
                && old.others.is_empty()
                && is_divided
                && !after.is_null()
                && !same(sent, Some(after), old.schema)
            {
                steps.push(json!({"op": "replace", "path": pointer, "value": sent}));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_stored_place_keeps_its_form() {
        assert_eq!(super::place(&["spec", "tags"]), "tukY1nct");
    }
}
