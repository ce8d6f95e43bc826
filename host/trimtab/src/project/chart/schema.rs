//! The schema of a parent's `spec`. It refuses nothing that the chart takes, and drops no field: the plugin checks the rest.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_plan::{Object, text};

use super::files::ChartFiles;

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
/// `kubectl apply` keeps a copy in an annotation, which may have 256 KiB.
const MAX_BYTES: usize = 180 << 10;
const MAX_DEPTH: usize = 12;
const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
/// Ends of names under which charts take both numbers and text.
const EITHER: [&str; 12] =
    ["port", "available", "surge", "cpu", "memory", "storage", "size", "tag", "version", "timeout", "value", "user"];

pub fn of_values(chart: &ChartFiles) -> Result<Value> {
    let given = chart
        .own
        .get("values.schema.json")
        .map(|json| serde_json::from_slice(json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json)));
    let given: Value = match given {
        Some(schema) => schema.context("values.schema.json")?,
        None => guessed("", &chart.document("values.yaml")?),
    };
    let mut depths = (0..=MAX_DEPTH).rev().filter_map(|depth| structural(&given, &given, depth, &mut { MAX_BYTES }));
    let mut schema = depths.next().unwrap_or_default();
    json_patch::merge(
        &mut schema,
        &json!({"type": "object", "nullable": null, "description": "The chart's values.", OPEN: true}),
    );
    Ok(schema)
}

/// An empty default is often a placeholder for any type.
fn guessed(name: &str, default: &Value) -> Value {
    match default {
        Value::Bool(_) => json!({"type": "boolean"}),
        Value::Array(items) if !items.is_empty() => json!({"type": "array"}),
        Value::Object(fields) if !fields.is_empty() => {
            json!({"type": "object", "properties": Value::from_iter(fields.iter().map(|(name, value)| (name, guessed(name, value))))})
        }
        _ if EITHER.iter().any(|end| name.to_lowercase().ends_with(end)) => json!({}),
        Value::Number(_) => json!({"type": "number"}),
        Value::String(text) if !text.is_empty() && text.parse::<f64>().is_err() => json!({"type": "string"}),
        _ => json!({}),
    }
}

/// `None` if it does not fit the room. Null is allowed everywhere, since it removes a default.
fn structural(schema: &Value, root: &Value, depth: usize, room: &mut usize) -> Option<Value> {
    let target = schema["$ref"].text().strip_prefix('#').and_then(|pointer| root.pointer(pointer));
    let (own, schema) = (schema, target.unwrap_or(schema));
    let mut result = json!({"nullable": true});
    if let Some(description) = own["description"].as_str().or(schema["description"].as_str()) {
        result["description"] = text::line(description, 200).into();
    }
    let mut types = Vec::from_iter(schema["type"].items().iter().chain([&schema["type"]]).filter_map(Value::as_str));
    types.retain(|name| TYPES.contains(name));
    if let [only] = types[..] {
        result["type"] = only.into();
    }
    if ["", "object"].contains(&result["type"].text()) {
        result[OPEN] = true.into();
    }
    *room = room.checked_sub(result.to_string().len())?;
    if result["type"] == "array" {
        result["items"] =
            structural(if depth > 0 { &schema["items"] } else { &Value::Null }, root, depth.saturating_sub(1), room)?;
    }
    for (name, field) in schema["properties"].members().filter(|_| depth > 0 && types == ["object"]) {
        *room = room.checked_sub(name.len() + 20)?;
        result["properties"][name] = structural(field, root, depth - 1, room)?;
    }
    Some(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_becomes_one_that_kubernetes_takes_and_one_that_recurs_ends() {
        let given = json!({"type": "object", "required": ["a"], "additionalProperties": false, "properties": {
            "a": {"type": ["integer", "null"], "default": 1}, "b": {"type": ["string", "object"]}, "c": {"$ref": "#"},
        }});
        let schema = structural(&given, &given, 2, &mut 10_000).unwrap();
        assert_eq!(schema["properties"]["a"], json!({"type": "integer", "nullable": true}));
        assert_eq!(schema["properties"]["b"], json!({OPEN: true, "nullable": true}));
        assert_eq!(
            schema["properties"]["c"]["properties"]["c"],
            json!({"type": "object", OPEN: true, "nullable": true})
        );
        assert!(schema["required"].is_null() && structural(&given, &given, MAX_DEPTH, &mut 1000).is_none());
    }
}
