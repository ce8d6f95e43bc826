//! Removes what must not be sent, and nothing more: many empty and zero values mean something.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};

use crate::object::{is_empty_collection, map_at};
use crate::schema::Node;
use crate::{GroupKind, Object, Parent, Schema, marks};

const SET_BY_SERVER: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

pub(super) fn clean(
    object: &mut Value,
    kind: &GroupKind,
    schema: &Schema,
    drop_status: bool,
    parent: &Parent,
) -> Result<(), String> {
    drop_nulls(object, schema.root());
    let Some(fields) = object.as_object_mut() else { return Ok(()) };
    if let Some(metadata) = fields.get_mut("metadata") {
        clean_metadata(metadata.as_object_mut().ok_or("has metadata that is not an object")?, parent)?;
    }
    if drop_status {
        fields.remove("status");
    }
    if kind.is("rbac.authorization.k8s.io", "ClusterRole") && fields.contains_key("aggregationRule") {
        fields.remove("rules");
    }
    if kind.is_secret() {
        fold_secret(object)?;
    }
    Ok(())
}

fn drop_nulls(value: &mut Value, schema: Node<'_>) {
    match value {
        Value::Object(map) => map.retain(|name, value| {
            let field = schema.field(name);
            drop_nulls(value, field);
            if name == "ports" && field.item().is_struct() {
                drop_empty_protocols(value);
            }
            !value.is_null() || field.is_nullable() || schema.leaves_open(name)
        }),
        Value::Array(items) => items.retain_mut(|item| {
            drop_nulls(item, schema.item());
            !item.is_null() || schema.item().is_nullable() || schema.item().is_free_form()
        }),
        _ => {}
    }
}

/// The server keys such a port by `""` and stores it as TCP, so each apply would add another.
fn drop_empty_protocols(ports: &mut Value) {
    for port in ports.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        port.retain(|name, value| name != "protocol" || value != "");
    }
}

fn clean_metadata(metadata: &mut Map<String, Value>, parent: &Parent) -> Result<(), String> {
    metadata.retain(|name, value| {
        match (name.as_str(), &mut *value) {
            ("labels", Value::Object(labels)) => labels.retain(|key, _| !marks::HOST_LABELS.contains(&key.as_str())),
            ("annotations", Value::Object(annotations)) => annotations.retain(|key, _| !marks::is_host_annotation(key)),
            ("ownerReferences", Value::Array(owners)) => owners.retain(|owner| owner["uid"] != parent.object.uid()),
            _ => {}
        }
        !(value.is_null() || is_empty_collection(value) || SET_BY_SERVER.contains(&name.as_str()))
    });
    for (name, value) in metadata {
        match name.as_str() {
            "labels" | "annotations" if !value.is_object() => {
                return Err(format!("has metadata.{name} that is not a map"));
            }
            "finalizers" | "ownerReferences" if !value.is_array() => {
                return Err(format!("has metadata.{name} that is not a list"));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Nobody can own `stringData`, since it is never stored. `data` gets one spelling, so that text compares as bytes.
fn fold_secret(secret: &mut Value) -> Result<(), String> {
    let mut data = Map::new();
    for field in ["data", "stringData"] {
        let Some(values) = map_at(secret, &[]).remove(field) else { continue };
        for (key, value) in values.as_object().ok_or(format!("has {field} that is not a map"))? {
            let text = value.as_str().ok_or(format!("has {field}.{key} that is not a string"))?;
            let bytes = match field {
                "data" => STANDARD
                    .decode(text.replace(['\r', '\n'], ""))
                    .or(Err(format!("has data.{key} that is not base64")))?,
                _ => text.into(),
            };
            data.insert(key.clone(), STANDARD.encode(bytes).into());
        }
    }
    if !data.is_empty() {
        map_at(secret, &[]).insert("data".into(), data.into());
    }
    Ok(())
}
