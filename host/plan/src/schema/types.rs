//! The types of a kind, and how server-side apply treats their values.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::bounds::Bounds;
use crate::{Object, canonical};

/// The types of one kind, which refer to each other by index. The first is the kind's own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema(pub(super) Arc<[Type]>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Type {
    pub shape: Shape,
    /// It has one manager as a whole.
    pub atomic: bool,
    pub nullable: bool,
    pub default: Option<Box<Value>>,
    pub bounds: Option<Box<Bounds>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Shape {
    #[default]
    FreeForm,
    Scalar,
    Quantity,
    /// An open struct also keeps fields that it does not list.
    Struct {
        fields: Arc<BTreeMap<Box<str>, usize>>,
        open: bool,
    },
    Map(usize),
    /// A list that is not atomic and has no keys is a set.
    List {
        item: usize,
        keys: Arc<[String]>,
    },
}

static FREE_FORM: Type = Type { shape: Shape::FreeForm, atomic: false, nullable: false, default: None, bounds: None };

/// How server-side apply divides a value between managers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    Leaf,
    Fields,
    Items,
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'s> {
    types: &'s [Type],
    this: &'s Type,
}

impl Schema {
    pub(crate) fn root(&self) -> Node<'_> {
        Node { types: &self.0, this: self.0.first().unwrap_or(&FREE_FORM) }
    }
}

impl<'s> Node<'s> {
    fn to(self, index: Option<usize>) -> Self {
        Self { this: index.and_then(|index| self.types.get(index)).unwrap_or(&FREE_FORM), ..self }
    }

    /// A field that the schema lacks is free-form here; the server will refuse it.
    pub fn field(self, name: &str) -> Self {
        self.to(match &self.this.shape {
            Shape::Struct { fields, .. } => fields.get(name).copied(),
            Shape::Map(value) => Some(*value),
            _ => None,
        })
    }

    pub fn item(self) -> Self {
        self.to(if let Shape::List { item, .. } = self.this.shape { Some(item) } else { None })
    }

    pub fn allows_field(self, name: &str) -> bool {
        match &self.this.shape {
            Shape::Struct { fields, open } => *open || fields.contains_key(name),
            shape => matches!(shape, Shape::Map(_) | Shape::FreeForm),
        }
    }

    pub fn allows_items(self) -> bool {
        matches!(self.this.shape, Shape::List { .. } | Shape::FreeForm)
    }

    /// Whether the schema says nothing of what `name` holds, yet keeps it.
    pub fn leaves_open(self, name: &str) -> bool {
        match &self.this.shape {
            Shape::Struct { fields, open } => *open && !fields.contains_key(name),
            Shape::Map(_) => self.field(name).is_free_form(),
            _ => self.is_free_form(),
        }
    }

    pub(super) fn field_names(self) -> impl Iterator<Item = &'s str> {
        let fields = if let Shape::Struct { fields, .. } = &self.this.shape { Some(fields.keys()) } else { None };
        fields.into_iter().flatten().map(AsRef::as_ref)
    }

    pub fn keys(self) -> &'s [String] {
        if let Shape::List { keys, .. } = &self.this.shape { keys } else { &[] }
    }

    pub fn is_struct(self) -> bool {
        matches!(self.this.shape, Shape::Struct { .. })
    }

    pub fn is_map(self) -> bool {
        matches!(self.this.shape, Shape::Map(_))
    }

    pub fn is_free_form(self) -> bool {
        self.this.shape == Shape::FreeForm
    }

    pub fn is_quantity(self) -> bool {
        self.this.shape == Shape::Quantity
    }

    pub(super) fn is_scalar(self) -> bool {
        matches!(self.this.shape, Shape::Scalar | Shape::Quantity)
    }

    pub fn is_atomic(self) -> bool {
        self.this.atomic
    }

    pub fn bounds(self) -> &'s Bounds {
        self.this.bounds.as_deref().unwrap_or(Bounds::NONE)
    }

    pub fn is_nullable(self) -> bool {
        self.this.nullable
    }

    pub fn default(self) -> Option<&'s Value> {
        self.this.default.as_deref()
    }

    pub fn layout(self, value: &Value) -> Layout {
        match (value, &self.this.shape) {
            _ if self.this.atomic => Layout::Leaf,
            (Value::Object(_), Shape::Struct { .. } | Shape::Map(_) | Shape::FreeForm) => Layout::Fields,
            (Value::Array(_), Shape::List { .. }) => Layout::Items,
            _ => Layout::Leaf,
        }
    }

    /// A field of an item of this list, or else its default.
    pub fn item_field<'v>(self, item: &'v Value, name: &str) -> Option<&'v Value>
    where
        's: 'v,
    {
        item.get(name).or_else(|| self.item().field(name).default())
    }

    /// How `managedFields` names an item of this list.
    pub fn item_key(self, item: &Value) -> String {
        if self.keys().is_empty() {
            return format!("v:{}", canonical::text(item));
        }
        let keys = self.keys().iter().filter_map(|key| Some((key.clone(), self.item_field(item, key)?.clone())));
        format!("k:{}", canonical::text(&keys.collect()))
    }

    pub fn items_by_key(self, list: &Value) -> HashMap<String, &Value> {
        list.items().iter().map(|item| (self.item_key(item), item)).collect()
    }

    /// Gives a part of an item the keys that it cannot be sent without.
    pub fn copy_keys(self, item: &Value, part: &mut Value) {
        let Some(part) = part.as_object_mut() else { return };
        for key in self.keys() {
            if let Some(value) = item.get(key).filter(|value| Some(*value) != self.item().field(key).default()) {
                part.entry(key).or_insert_with(|| value.clone());
            }
        }
    }
}
