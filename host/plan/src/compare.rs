//! Compares a declared value with a live one by meaning.

use serde_json::Value;

use crate::Quantity;
use crate::object::is_empty_collection;
use crate::schema::Node;

/// Defaults that the server sets inside atomic values of built-in kinds, and that OpenAPI does not list.
const HIDDEN_DEFAULTS: [(&str, &str); 12] = [
    ("apiGroup", r#""rbac.authorization.k8s.io""#),
    ("apiVersion", r#""v1""#),
    ("creationTimestamp", "null"),
    ("divisor", r#""0""#),
    ("expirationSeconds", "3600"),
    ("kind", r#""PersistentVolumeClaim""#),
    ("metadata", "{}"),
    ("protocol", r#""TCP""#),
    ("resources", "{}"),
    ("scope", r#""*""#),
    ("status", r#"{"phase":"Pending"}"#),
    ("volumeMode", r#""Filesystem""#),
];

/// Whether the live value is the declared one, apart from defaults.
pub(crate) fn same(declared: &Value, live: Option<&Value>, schema: Node<'_>) -> bool {
    agree(declared, live, schema, false)
}

/// Whether the live value may be what the server made of the declared one: it overlooks any field
/// added to a struct, and any zero missing from one.
pub(crate) fn covers(declared: &Value, live: Option<&Value>, schema: Node<'_>) -> bool {
    agree(declared, live, schema, true)
}

fn agree(declared: &Value, live: Option<&Value>, schema: Node<'_>, lenient: bool) -> bool {
    match (declared, live) {
        // An empty struct is never dropped, and often means everything, as an empty selector does.
        (Value::Object(_), None) if schema.is_struct() => false,
        // Whether `false` or 0 is dropped depends on a Go type that the schema does not show.
        (Value::Bool(_) | Value::Number(_), None) => lenient && is_zero(declared),
        (_, None) => is_zero(declared),
        (Value::Object(declared), Some(Value::Object(live))) => {
            let overlooked = |key, value| schema.is_struct() && (lenient || is_default(schema, key, value));
            live.iter().all(|(key, value)| declared.contains_key(key) || overlooked(key, value))
                && declared.iter().all(|(key, value)| {
                    let is_defaulted = |live| lenient && value == "" && is_default(schema, key, live);
                    (schema.is_struct() && live.get(key).is_some_and(is_defaulted))
                        || (schema.is_struct() || live.contains_key(key))
                            && agree(value, live.get(key), schema.field(key), lenient)
                })
        }
        (Value::Array(declared), Some(Value::Array(live))) => {
            declared.len() == live.len()
                && declared.iter().zip(live).all(|(one, other)| agree(one, Some(other), schema.item(), lenient))
        }
        (_, Some(live)) => {
            declared == live
                || meaning(declared, schema) == meaning(live, schema)
                || (schema.is_quantity() && is_rounded(declared, live))
        }
    }
}

/// The server rounds the resources of pods, quotas and claims up to thousandths.
fn is_rounded(declared: &Value, live: &Value) -> bool {
    Quantity::of(declared).zip(Quantity::of(live)).is_some_and(|(declared, live)| declared.in_thousandths() == live)
}

fn is_default(record: Node<'_>, name: &str, value: &Value) -> bool {
    record.field(name).default() == Some(value)
        || HIDDEN_DEFAULTS.iter().any(|(known, json)| *known == name && crate::canonical::text(value) == *json)
}

pub(crate) fn is_zero(value: &Value) -> bool {
    value.is_null() || value == "" || value == false || value.as_f64() == Some(0.0) || is_empty_collection(value)
}

/// The value with quantities and numbers in one spelling each.
pub(crate) fn meaning(value: &Value, schema: Node<'_>) -> Value {
    match value {
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), meaning(value, schema.field(key)))).collect(),
        Value::Array(items) => items.iter().map(|item| meaning(item, schema.item())).collect(),
        _ if schema.is_quantity() => Quantity::of(value).map_or_else(|| value.clone(), |q| q.canonical().into()),
        Value::Number(number) => match number.as_f64() {
            Some(float) if number.is_f64() && float.fract() == 0.0 && float.abs() < 9e15 => (float as i64).into(),
            _ => value.clone(),
        },
        _ => value.clone(),
    }
}
