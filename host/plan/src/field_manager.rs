//! What the API server does to `managedFields` at a write, for tests with no cluster.

use serde_json::{Value, json};

use crate::field_set::{FieldSet, is_apply_entry};
use crate::object::map_at;
use crate::schema::{Layout, Node};
use crate::{Object, Schema, predict_apply};

/// No manager holds these.
const SERVERS: [&str; 8] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "managedFields",
];

#[derive(Clone, Copy)]
pub struct FieldManager<'a> {
    pub schema: &'a Schema,
    pub name: &'a str,
    pub subresource: &'a str,
}

impl FieldManager<'_> {
    /// A server-side apply with force. `live` is null for a creation.
    pub fn apply(self, live: &Value, body: &Value) -> Value {
        let applied = predict_apply(self.schema, self.name, self.subresource, live, body);
        let others = live.metadata()["managedFields"].items().iter();
        let others = others.filter(|entry| !is_apply_entry(entry, self.name, self.subresource));
        let own = self.entry("Apply", &applied, declared(body, self.schema.root()));
        self.with_entries(live, applied, others, own)
    }

    /// Any other write, which leaves the object as `new`. The manager gains what it has changed.
    pub fn update(self, live: &Value, new: Value) -> Value {
        let is_own = |entry: &&Value| {
            entry["manager"] == self.name
                && entry["operation"] == "Update"
                && entry["subresource"].text() == self.subresource
        };
        let (entries, root) = (live.metadata()["managedFields"].items(), self.schema.root());
        let mut held = entries.iter().find(is_own).map(|own| FieldSet::parse(&own["fieldsV1"])).unwrap_or_default();
        keep_unchanged(&mut held, Some(live), Some(&new), root);
        held.add(changed(Some(live), &new, root));
        let own = self.entry("Update", &new, held);
        self.with_entries(live, new, entries.iter().filter(|entry| !is_own(entry)), own)
    }

    fn entry(self, operation: &str, object: &Value, mut fields: FieldSet<'_>) -> Option<Value> {
        fields.member = false;
        if let Some(metadata) = fields.fields.get_mut("metadata") {
            metadata.member = false;
            metadata.fields.retain(|name, _| !SERVERS.contains(name));
        }
        fields.fields.retain(|name, below| !below.is_empty() && !["apiVersion", "kind"].contains(name));
        let mut entry = json!({
            "manager": self.name, "operation": operation, "apiVersion": object["apiVersion"],
            "fieldsType": "FieldsV1", "fieldsV1": fields.to_value(),
        });
        if !self.subresource.is_empty() {
            entry["subresource"] = self.subresource.into();
        }
        (!fields.is_empty()).then_some(entry)
    }

    /// The others lose what has changed.
    fn with_entries<'e>(
        self,
        live: &Value,
        mut new: Value,
        others: impl Iterator<Item = &'e Value>,
        own: Option<Value>,
    ) -> Value {
        let left = |entry: &Value| {
            let (mut held, mut left) = (FieldSet::parse(&entry["fieldsV1"]), entry.clone());
            keep_unchanged(&mut held, Some(live), Some(&new), self.schema.root());
            left["fieldsV1"] = held.to_value();
            (!held.is_childless()).then_some(left)
        };
        let mut entries = Vec::from_iter(others.filter_map(left).chain(own));
        entries.sort_by_key(|entry| ["operation", "manager", "subresource"].map(|key| entry[key].text().to_owned()));
        map_at(&mut new, &["metadata"]).insert("managedFields".into(), entries.into());
        new
    }
}

/// An apply holds its leaves and its list items, and no map or list for its own sake.
fn declared<'v>(value: &'v Value, schema: Node<'_>) -> FieldSet<'v> {
    let layout = schema.layout(value);
    let mut set = FieldSet { member: layout == Layout::Leaf || *value == json!({}), ..FieldSet::default() };
    if layout != Layout::Leaf {
        set.fields.extend(value.members().map(|(name, value)| (&**name, declared(value, schema.field(name)))));
        set.fields.retain(|_, below| !below.is_empty());
        let item = |item| (schema.item_key(item), FieldSet { member: true, ..declared(item, schema.item()) });
        set.items.extend(value.items().iter().map(item));
    }
    set
}

fn changed<'v>(old: Option<&Value>, new: &'v Value, schema: Node<'_>) -> FieldSet<'v> {
    let Some(old) = old else { return FieldSet::of(new, schema) };
    let is_leaf = schema.layout(new) == Layout::Leaf;
    let mut set = FieldSet { member: is_leaf && old != new, ..FieldSet::default() };
    if !is_leaf {
        let before = schema.items_by_key(old);
        set.fields
            .extend(new.members().map(|(name, value)| (&**name, changed(old.get(name), value, schema.field(name)))));
        let keyed = new.items().iter().map(|item| (schema.item_key(item), item));
        set.items
            .extend(keyed.map(|(key, item)| (key.clone(), changed(before.get(&key).copied(), item, schema.item()))));
    }
    without_empty(&mut set);
    set
}

/// A field that was never there stays held, which the host's finalizer counts on.
fn keep_unchanged(held: &mut FieldSet<'_>, old: Option<&Value>, new: Option<&Value>, schema: Node<'_>) {
    let Some(new) = new.filter(|new| Some(*new) != old && schema.layout(new) != Layout::Leaf) else {
        if new != old {
            *held = FieldSet::default();
        }
        return;
    };
    let old = old.unwrap_or(&Value::Null);
    for (name, below) in &mut held.fields {
        keep_unchanged(below, old.get(*name), new.get(*name), schema.field(name));
    }
    let (before, after) = (schema.items_by_key(old), schema.items_by_key(new));
    for (key, below) in &mut held.items {
        keep_unchanged(below, before.get(key).copied(), after.get(key).copied(), schema.item());
    }
    without_empty(held);
}

fn without_empty(set: &mut FieldSet<'_>) {
    set.fields.retain(|_, below| !below.is_empty());
    set.items.retain(|_, below| !below.is_empty());
}
