//! One position in an object, with its type, its rules and its managers.

use serde_json::Value;

use crate::field_set::Managers;
use crate::object::scalar_text;
use crate::path::Step;
use crate::rules::Cursor;
use crate::schema::Node;
use crate::{FieldSet, Object, Path, Rule, Schema, canonical};

#[derive(Clone, Copy)]
enum Label<'a> {
    Root,
    Field(&'a FieldCursor<'a>, &'a str),
    Item(&'a FieldCursor<'a>, &'a Value),
}

#[derive(Clone)]
pub(crate) struct FieldCursor<'a> {
    label: Label<'a>,
    pub schema: Node<'a>,
    pub rules: Cursor<'a>,
    pub ours: Option<&'a FieldSet<'a>>,
    pub others: Vec<(&'a str, &'a FieldSet<'a>)>,
    /// It lies in an object or list item that is being added.
    pub fresh: bool,
    /// It lies in a struct or item whose ignored fields are set already. Adding another might make that invalid.
    pub sealed: bool,
}

impl<'a> FieldCursor<'a> {
    pub fn root(schema: &'a Schema, rules: &'a [Rule], managers: Option<&'a Managers<'a>>) -> Self {
        Self {
            label: Label::Root,
            schema: schema.root(),
            rules: Cursor::new(rules),
            ours: managers.and_then(|managers| managers.ours.as_ref()),
            others: managers.iter().flat_map(|managers| &managers.others).map(|(name, set)| (*name, set)).collect(),
            fresh: false,
            sealed: false,
        }
    }

    pub fn field<'b>(&'b self, name: &'b str) -> FieldCursor<'b> {
        self.enter(Label::Field(self, name), self.schema.field(name), self.rules.field(name), |set| {
            set.fields.get(name)
        })
    }

    /// Enters the item that `managedFields` calls `key`. Rules may select it by `item` or by `twin`, its live form.
    pub fn item<'b>(&'b self, key: &str, item: &'b Value, twin: Option<&Value>) -> FieldCursor<'b> {
        let rules = self.rules.item(self.schema, &[Some(item), twin]);
        self.enter(Label::Item(self, item), self.schema.item(), rules, |set| set.items.get(key))
    }

    /// Enters an item inside an atomic value, which has no manager of its own.
    pub fn member<'b>(&'b self, item: &'b Value, twin: Option<&Value>) -> FieldCursor<'b> {
        self.item("", item, twin)
    }

    fn enter<'b>(
        &'b self,
        label: Label<'b>,
        schema: Node<'b>,
        rules: Cursor<'b>,
        below: impl Fn(&'b FieldSet<'b>) -> Option<&'b FieldSet<'b>>,
    ) -> FieldCursor<'b> {
        let others = self.others.iter().filter_map(|(name, set)| Some((*name, below(set)?))).collect();
        FieldCursor {
            label,
            schema,
            rules,
            ours: self.ours.and_then(&below),
            others,
            fresh: self.fresh,
            sealed: self.sealed,
        }
    }

    /// Marks an item that the live list lacks. One whose presence is ignored is not being added.
    pub fn added(mut self, missing: bool) -> Self {
        self.fresh |= missing && self.rules.ignored.is_none();
        self
    }

    pub fn with_rules(&self, rules: Cursor<'a>) -> Self {
        Self { rules, ..self.clone() }
    }

    pub fn sealed(&self, sealed: bool) -> Self {
        Self { sealed: self.sealed || sealed, ..self.clone() }
    }

    pub fn above(&self) -> Option<&'a FieldCursor<'a>> {
        match self.label {
            Label::Root => None,
            Label::Field(above, _) | Label::Item(above, _) => Some(above),
        }
    }

    /// Whether it is a struct or a list item. Removing one removes its ignored fields too, unlike a map or a list.
    pub fn is_record(&self) -> bool {
        self.schema.is_struct() || self.is_item()
    }

    pub fn is_item(&self) -> bool {
        matches!(self.label, Label::Item(..))
    }

    pub fn is_key(&self) -> bool {
        let Label::Field(FieldCursor { label: Label::Item(list, _), .. }, name) = self.label else { return false };
        list.schema.keys().iter().any(|key| key == name)
    }

    pub fn is_under(&self, top_field: &str) -> bool {
        match self.label {
            Label::Field(FieldCursor { label: Label::Root, .. }, name) => name == top_field,
            _ => self.above().is_some_and(|above| above.is_under(top_field)),
        }
    }

    pub fn path(&self) -> Path {
        let mut path = self.above().map(FieldCursor::path).unwrap_or_default();
        match self.label {
            Label::Root => {}
            Label::Field(_, name) => path.0.push(Step::Field(name.to_owned())),
            Label::Item(list, item) => path.0.push(Step::Items(list.naming(item))),
        }
        path
    }

    /// The list's keys in an item, else its name. Empty if it has neither, or they are ignored.
    pub fn naming(&self, item: &Value) -> Vec<(String, String)> {
        let value = |key: &str| Some((key.to_owned(), scalar_text(self.schema.item_field(item, key)?)?));
        if !self.schema.keys().is_empty() {
            return self.schema.keys().iter().filter_map(|key| value(key)).collect();
        }
        let rules = self.rules.item(self.schema, &[Some(item)]);
        let usable = rules.ignored.is_some() || rules.field("name").ignored.is_none();
        value("name").filter(|(_, name)| usable && !name.is_empty()).into_iter().collect()
    }

    /// Like the path, but it also tells apart items that have no name. Stored state depends on it.
    pub fn identity(&self) -> String {
        match self.label {
            Label::Root => String::new(),
            Label::Field(above, name) => format!("{}.{}", above.identity(), Value::from(name)),
            Label::Item(list, item) => {
                let mut named: Value = list.naming(item).into_iter().collect();
                if crate::object::is_empty_collection(&named) {
                    named = self.unignored(item).unwrap_or_else(|| item.clone());
                }
                format!("{}[{}]", list.identity(), canonical::text(&named))
            }
        }
    }

    pub fn unignored(&self, value: &Value) -> Option<Value> {
        self.rules.without(crate::Effect::IgnoreFieldDrift, value, self.schema)
    }

    /// The outermost atomic value around this position, if any. `managedFields` tracks nothing below it.
    fn atomic_root(&self) -> Option<&FieldCursor<'_>> {
        let above = self.above()?;
        above.atomic_root().or_else(|| above.schema.is_atomic().then_some(above))
    }

    pub fn is_ours(&self) -> bool {
        self.atomic_root().unwrap_or(self).ours.is_some()
    }

    pub fn holders(&self) -> impl Iterator<Item = &str> {
        self.atomic_root().unwrap_or(self).others.iter().map(|(name, _)| *name)
    }
}

/// The declared fields, and the live ones that a rule may keep.
pub(super) fn field_names<'v>(
    at: &FieldCursor<'_>,
    declared: Option<&'v Value>,
    live: Option<&'v Value>,
) -> Vec<&'v String> {
    let kept = live.filter(|_| at.rules.ignored.is_some() || at.rules.dividing().is_some());
    let undeclared =
        kept.into_iter().flat_map(Object::members).filter(|(name, _)| declared.is_none_or(|d| d.get(name).is_none()));
    declared.into_iter().flat_map(Object::members).chain(undeclared).map(|(name, _)| name).collect()
}
