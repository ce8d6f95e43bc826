//! Helpers for JSON values.

use serde_json::{Map, Value};

/// The map at `keys`. It is created if it is missing, and replaces any other value.
pub(crate) fn map_at<'v>(value: &'v mut Value, keys: &[&str]) -> &'v mut Map<String, Value> {
    match value {
        Value::Object(map) => match keys.split_first() {
            Some((key, rest)) => map_at(map.entry(*key).or_insert(Value::Null), rest),
            None => map,
        },
        other => {
            *other = Value::Object(Map::new());
            map_at(other, keys)
        }
    }
}

pub(crate) fn is_empty_collection(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

/// A scalar as a path spells it.
pub(crate) fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
