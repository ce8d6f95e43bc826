//! Reads a cluster's OpenAPI v3 document.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::bounds::Bounds;
use super::types::{Schema, Shape, Type};
use crate::GroupKind;

const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";
const QUANTITY: &str = "io.k8s.apimachinery.pkg.api.resource.Quantity";
const RAW_EXTENSION: &str = "io.k8s.apimachinery.pkg.runtime.RawExtension";

/// The document of one group and version.
#[derive(Deserialize)]
pub struct OpenApi {
    #[serde(default)]
    components: Components,
}

#[derive(Default, Deserialize)]
struct Components {
    #[serde(default)]
    schemas: HashMap<String, Definition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Definition {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<Definition>,
    r#type: String,
    format: String,
    pattern: String,
    properties: BTreeMap<String, Definition>,
    additional_properties: Option<Additional>,
    items: Option<Box<Definition>>,
    nullable: bool,
    default: Option<Value>,
    required: Vec<String>,
    r#enum: Vec<Value>,
    min_length: i64,
    max_length: Option<i64>,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<Kind>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown: bool,
    #[serde(rename = "x-kubernetes-int-or-string")]
    int_or_string: bool,
    #[serde(rename = "x-kubernetes-map-type")]
    map_type: Option<String>,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: Option<String>,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-patch-strategy")]
    patch_strategy: String,
    #[serde(rename = "x-kubernetes-patch-merge-key")]
    merge_key: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Additional {
    Allowed(bool),
    Typed(Box<Definition>),
}

#[derive(Deserialize)]
struct Kind {
    group: String,
    kind: String,
}

impl OpenApi {
    pub fn schema(&self, kind: &GroupKind) -> Option<Schema> {
        let schemas = &self.components.schemas;
        let root = schemas.values().find(|schema| schema.kinds.iter().any(|k| kind.is(&k.group, &k.kind)))?;
        let mut builder = Builder { schemas, types: vec![Type::default()], named: HashMap::new(), uses: Vec::new() };
        let mut root = builder.convert(root);
        if root.shape == Shape::FreeForm {
            root.shape = Shape::Struct { fields: Arc::default(), open: true };
        }
        // A CRD may describe less of the metadata than the server merges.
        if let (Shape::Struct { fields, .. }, true) = (&mut root.shape, schemas.contains_key(OBJECT_META)) {
            Arc::make_mut(fields).insert("metadata".into(), builder.named(OBJECT_META));
        }
        builder.types[0] = root;
        Some(builder.finish())
    }
}

struct Builder<'d> {
    schemas: &'d HashMap<String, Definition>,
    types: Vec<Type>,
    named: HashMap<&'d str, usize>,
    /// Fields that refer to a named type and override parts of it. They are resolved last, once that type is built.
    uses: Vec<(usize, usize, &'d Definition)>,
}

impl<'d> Builder<'d> {
    fn add(&mut self, definition: &'d Definition) -> usize {
        let reference =
            definition.reference.as_ref().or(definition.all_of.first().and_then(|one| one.reference.as_ref()));
        let Some(name) = reference.and_then(|reference| reference.rsplit('/').next()) else {
            let converted = self.convert(definition);
            let plain = matches!(converted.shape, Shape::Scalar);
            let known = self.types.iter().take(if plain { 64 } else { 0 }).position(|known| *known == converted);
            return known.unwrap_or_else(|| self.push(converted));
        };
        let named = self.named(name);
        if definition.map_type.is_none() && !definition.nullable && definition.default.is_none() {
            return named;
        }
        let index = self.push(Type::default());
        self.uses.push((index, named, definition));
        index
    }

    fn push(&mut self, converted: Type) -> usize {
        self.types.push(converted);
        self.types.len() - 1
    }

    fn named(&mut self, name: &'d str) -> usize {
        if let Some(index) = self.named.get(name) {
            return *index;
        }
        let index = self.push(Type::default());
        self.named.insert(name, index);
        self.types[index] = match (name, self.schemas.get(name)) {
            (QUANTITY, _) => Type { shape: Shape::Quantity, ..Type::default() },
            (RAW_EXTENSION, _) => Type { atomic: true, ..Type::default() },
            (_, Some(definition)) => self.convert(definition),
            (_, None) => Type::default(),
        };
        index
    }

    fn convert(&mut self, definition: &'d Definition) -> Type {
        let mut atomic = definition.map_type.as_deref() == Some("atomic");
        let shape = match (definition.r#type.as_str(), &definition.additional_properties) {
            ("array", _) => {
                let (merged, keys) = list_merging(definition);
                atomic = !merged;
                let item = match &definition.items {
                    Some(items) => self.add(items),
                    None => self.push(Type::default()),
                };
                Shape::List { item, keys: keys.into() }
            }
            (_, additional) if !definition.properties.is_empty() => {
                let fields = definition.properties.iter().map(|(name, field)| (name.as_str().into(), self.add(field)));
                let fields = Arc::new(fields.collect());
                let open = definition.preserves_unknown || matches!(additional, Some(Additional::Allowed(true)));
                Shape::Struct { fields, open }
            }
            (_, Some(Additional::Typed(value))) => Shape::Map(self.add(value)),
            // The pattern that controller-gen gives to quantities.
            _ if definition.int_or_string && definition.pattern.contains("[KMGTPE]i") => Shape::Quantity,
            _ if definition.int_or_string || definition.format == "int-or-string" => Shape::Scalar,
            ("object" | "", _) => Shape::FreeForm,
            _ => Shape::Scalar,
        };
        let bounds = Bounds {
            is_integer: definition.r#type == "integer",
            required: definition.required.clone(),
            choices: definition.r#enum.clone(),
            min_length: definition.min_length.try_into().unwrap_or_default(),
            max_length: definition.max_length.and_then(|length| length.try_into().ok()),
        };
        let bounds = (bounds != *Bounds::NONE).then(|| bounds.into());
        Type { shape, atomic, bounds, nullable: definition.nullable, default: definition.default.clone().map(Box::new) }
    }

    fn finish(mut self) -> Schema {
        for (index, named, field) in self.uses {
            let named = self.types[named].clone();
            self.types[index] = Type {
                atomic: field.map_type.as_deref().map_or(named.atomic, |map_type| map_type == "atomic"),
                nullable: field.nullable || named.nullable,
                default: field.default.clone().map(Box::new).or(named.default),
                ..named
            };
        }
        Schema(self.types.into())
    }
}

/// Whether managers share the list, and by which keys. Older types say so only in their patch strategy.
fn list_merging(list: &Definition) -> (bool, Vec<String>) {
    match list.list_type.as_deref() {
        Some("map") => (true, list.list_keys.clone()),
        Some("set") => (true, Vec::new()),
        None if list.patch_strategy.contains("merge") => (true, list.merge_key.iter().cloned().collect()),
        _ => (false, Vec::new()),
    }
}
