//! `managedFields`: who holds which field.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::schema::{Layout, Node};
use crate::{Object, canonical};

/// The fields that one manager holds at and under one path.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSet<'a> {
    /// The path itself is held, and not only something under it.
    pub(crate) member: bool,
    pub(crate) fields: BTreeMap<&'a str, FieldSet<'a>>,
    /// By `k:<keys>` or `v:<value>`, in canonical JSON.
    pub(crate) items: BTreeMap<String, FieldSet<'a>>,
}

/// One step down in a [`FieldSet`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Key {
    Field(String),
    Item(String),
}

impl<'a> FieldSet<'a> {
    /// The value and all that is in it.
    pub(crate) fn of(value: &'a Value, schema: Node<'_>) -> Self {
        let mut set = Self { member: true, ..Self::default() };
        if schema.layout(value) != Layout::Leaf {
            set.fields.extend(value.members().map(|(name, value)| (&**name, Self::of(value, schema.field(name)))));
            set.items.extend(value.items().iter().map(|item| (schema.item_key(item), Self::of(item, schema.item()))));
        }
        set
    }

    /// The same fields, as seen from the object's root.
    pub(crate) fn under(self, keys: &'a [Key]) -> Self {
        keys.iter().rev().fold(self, |below, key| match key {
            Key::Field(name) => Self { fields: [(&**name, below)].into(), ..Self::default() },
            Key::Item(key) => Self { items: [(key.clone(), below)].into(), ..Self::default() },
        })
    }

    /// Gives up all that is at and under these keys.
    pub(crate) fn remove(&mut self, keys: &[Key]) {
        let Some((key, rest)) = keys.split_first() else { return *self = Self::default() };
        let below = match key {
            Key::Field(name) => self.fields.get_mut(&**name),
            Key::Item(key) => self.items.get_mut(key),
        };
        below.into_iter().for_each(|below| below.remove(rest));
        self.fields.retain(|_, below| !below.is_empty());
        self.items.retain(|_, below| !below.is_empty());
    }

    /// Reads a `fieldsV1` value. What it cannot read is held by nobody.
    pub fn parse(fields: &'a Value) -> Self {
        let mut set = Self { member: fields.as_object().is_some_and(Map::is_empty), ..Self::default() };
        for (key, below) in fields.members() {
            let below = Self::parse(below);
            match key.split_once(':') {
                None => set.member |= key == ".",
                Some(_) if below.is_empty() => {}
                Some(("f", name)) => drop(set.fields.insert(name, below)),
                Some((tag @ ("k" | "v"), json)) => {
                    if let Ok(value) = serde_json::from_str(json) {
                        set.items.entry(format!("{tag}:{}", canonical::text(&value))).or_default().add(below);
                    }
                }
                Some(_) => {}
            }
        }
        set
    }

    /// The `fieldsV1` form.
    pub fn to_value(&self) -> Value {
        let fields = self.fields.iter().map(|(name, below)| (format!("f:{name}"), below.to_value()));
        let mut map: Map<_, _> =
            fields.chain(self.items.iter().map(|(key, below)| (key.clone(), below.to_value()))).collect();
        if self.member && !map.is_empty() {
            map.insert(".".into(), Value::Object(Map::new()));
        }
        Value::Object(map)
    }

    pub fn is_empty(&self) -> bool {
        !self.member && self.is_childless()
    }

    pub(crate) fn is_childless(&self) -> bool {
        self.fields.is_empty() && self.items.is_empty()
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.member |= other.member;
        for (name, below) in other.fields {
            self.fields.entry(name).or_default().add(below);
        }
        for (key, below) in other.items {
            self.items.entry(key).or_default().add(below);
        }
    }

    pub(crate) fn at(&self, fields: &[&str]) -> Option<&Self> {
        fields.iter().try_fold(self, |set, name| set.fields.get(*name))
    }

    /// The part of `live` that this set holds.
    pub(crate) fn extract(&self, live: &Value, schema: Node<'_>) -> Value {
        match schema.layout(live) {
            Layout::Leaf => live.clone(),
            Layout::Fields => {
                let held = |(name, below): (&&str, &Self)| {
                    Some(((*name).to_owned(), below.extract(live.get(name)?, schema.field(name))))
                };
                self.fields.iter().filter_map(held).collect()
            }
            Layout::Items => {
                let held = |item| {
                    let mut part = self.items.get(&schema.item_key(item))?.extract(item, schema.item());
                    schema.copy_keys(item, &mut part);
                    Some(part)
                };
                live.items().iter().filter_map(held).collect()
            }
        }
    }
}

/// The entries of one object, split into the one that our apply would replace and the rest.
#[derive(Default)]
pub(crate) struct Managers<'a> {
    pub ours: Option<FieldSet<'a>>,
    /// Our entry was written through another API version, so its paths may not fit the object.
    pub ours_is_outdated: bool,
    pub others: Vec<(&'a str, FieldSet<'a>)>,
}

impl<'a> Managers<'a> {
    pub fn of(live: &'a Value, manager: &str, subresource: &str) -> Self {
        let mut managers = Self::default();
        for entry in live.metadata()["managedFields"].items() {
            let fields = FieldSet::parse(&entry["fieldsV1"]);
            if is_apply_entry(entry, manager, subresource) {
                managers.ours = Some(fields);
                managers.ours_is_outdated = entry["apiVersion"] != live["apiVersion"];
            } else {
                managers.others.push((entry["manager"].text(), fields));
            }
        }
        managers
    }

    /// The other managers that hold something at or under these fields.
    pub fn holding(&self, fields: &[&str]) -> impl Iterator<Item = &'a str> {
        self.others.iter().filter(move |(_, set)| set.at(fields).is_some()).map(|(name, _)| *name)
    }
}

pub(crate) fn has_apply_entry(live: &Value, manager: &str) -> bool {
    live.metadata()["managedFields"].items().iter().any(|entry| is_apply_entry(entry, manager, ""))
}

pub(crate) fn is_apply_entry(entry: &Value, manager: &str, subresource: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].text() == subresource
}
