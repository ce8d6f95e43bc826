//! Rewrites `managedFields`, which decides what our next apply removes.

use serde_json::{Value, json};

use crate::{FieldSet, Object, Schema};

/// The manager that the server credits with the fields of an object that has no entries.
pub const UNKNOWN_MANAGER: &str = "before-first-apply";

#[derive(Clone, PartialEq)]
pub(crate) struct Entry<'a> {
    pub manager: &'a str,
    pub is_apply: bool,
    pub api_version: &'a str,
    pub subresource: &'a str,
    time: Option<&'a Value>,
    pub fields: FieldSet<'a>,
}

impl<'a> Entry<'a> {
    pub fn new(manager: &'a str, is_apply: bool, api_version: &'a str, fields: FieldSet<'a>) -> Self {
        Self { manager, is_apply, api_version, subresource: "", time: None, fields }
    }

    pub fn is_main_apply_of(&self, manager: &str) -> bool {
        self.manager == manager && self.is_apply && self.subresource.is_empty()
    }

    pub fn is_of_any(&self, managers: &[String]) -> bool {
        self.subresource.is_empty() && managers.iter().any(|name| name == self.manager)
    }

    /// A manager has one entry for its applies, and one for its updates in each version.
    pub fn identity(&self) -> (&'a str, &'a str, Option<&'a str>) {
        (self.manager, self.subresource, (!self.is_apply).then_some(self.api_version))
    }

    fn to_value(&self) -> Value {
        let mut entry = json!({
            "manager": self.manager,
            "operation": if self.is_apply { "Apply" } else { "Update" },
            "apiVersion": self.api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": self.fields.to_value(),
        });
        if !self.subresource.is_empty() {
            entry["subresource"] = self.subresource.into();
        }
        if let Some(time) = self.time {
            entry["time"] = time.clone();
        }
        entry
    }
}

pub(crate) fn entries(live: &Value) -> Vec<Entry<'_>> {
    let stored = live.metadata()["managedFields"].items().iter().map(|entry| Entry {
        manager: entry["manager"].text(),
        is_apply: entry["operation"] == "Apply",
        api_version: entry["apiVersion"].text(),
        subresource: entry["subresource"].text(),
        time: entry.get("time"),
        fields: FieldSet::parse(&entry["fieldsV1"]),
    });
    stored.collect()
}

/// The entries as the next apply would find them. A field without any manager would go with the map that it is in.
pub(crate) fn entries_or_unknown<'a>(live: &'a Value, schema: &Schema) -> Vec<Entry<'a>> {
    let mut entries = entries(live);
    if entries.is_empty() {
        let mut all = FieldSet::of(live, schema.root());
        all.fields.retain(|name, _| !matches!(*name, "apiVersion" | "kind" | "status"));
        if let Some(metadata) = all.fields.get_mut("metadata") {
            metadata
                .fields
                .retain(|name, _| matches!(*name, "labels" | "annotations" | "finalizers" | "ownerReferences"));
            metadata.member = false;
        }
        all.member = false;
        entries.push(Entry::new(UNKNOWN_MANAGER, false, live["apiVersion"].text(), all));
    }
    entries
}

/// A merge patch that stores the entries, unless the object has them already. Of two that the server would take for
/// one, the first gets the fields of both.
pub(crate) fn entries_patch<'a>(live: &'a Value, wanted: Vec<Entry<'a>>) -> Option<Value> {
    let mut merged: Vec<Entry<'a>> = Vec::new();
    for entry in wanted.into_iter().filter(|entry| !entry.fields.is_childless()) {
        match merged.iter_mut().find(|known| known.identity() == entry.identity()) {
            Some(known) => known.fields.add(entry.fields),
            None => merged.push(entry),
        }
    }
    let stored = entries(live);
    let is_stored = |entry: &Entry<'a>| stored.iter().any(|old| *old == Entry { time: old.time, ..entry.clone() });
    if merged.len() == stored.len() && merged.iter().all(is_stored) {
        return None;
    }
    let merged = Value::from_iter(merged.iter().map(Entry::to_value));
    Some(json!({"metadata": {"uid": live.uid(), "resourceVersion": live.resource_version(), "managedFields": merged}}))
}
