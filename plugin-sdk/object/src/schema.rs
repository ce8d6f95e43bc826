//! The schema of a parent, as a CustomResourceDefinition takes it.

use serde_json::{Value, json};

use crate::Object;

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";

/// From the JSON Schemas of `spec` and `status`, which must have no references.
pub fn parent_schema(spec: &Value, status: &Value) -> Value {
    let mut status = Some(structural(status)).filter(|status| status["type"] == "object").unwrap_or_default();
    // A type's own idea of a condition may lack fields that the host writes.
    status.get_mut("properties").and_then(Value::as_object_mut).map(|fields| fields.remove("conditions"));
    json!({"type": "object", "required": ["spec"], "properties": {"spec": structural(spec), "status": with_conditions(status)}})
}

/// The schema of a status, or null, with room for what the host writes.
pub fn with_conditions(mut status: Value) -> Value {
    status["type"] = "object".into();
    // The host writes conditions before the plugin has set anything.
    status.as_object_mut().map(|keywords| keywords.remove("required"));
    // A map cannot have named fields too.
    if status.as_object_mut().and_then(|keywords| keywords.remove("additionalProperties")).is_some() {
        status[OPEN] = true.into();
    }
    let text = json!({"type": "string"});
    let condition = json!({"type": "object", "required": ["type", "status"], "properties": {
        "type": text, "status": text, "reason": text, "message": text,
        "observedGeneration": {"type": "integer"}, "lastTransitionTime": {"type": "string", "format": "date-time"},
    }});
    let conditions = json!({
        "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"],
        "items": condition,
    });
    for (name, schema) in [("observedGeneration", json!({"type": "integer"})), ("conditions", conditions)] {
        if status["properties"][name].is_null() {
            status["properties"][name] = schema;
        }
    }
    // A type's own idea of a condition must also fit those of the host.
    if let Some(own @ Value::Object(_)) = status.pointer_mut("/properties/conditions/items") {
        own["required"] = condition["required"].clone();
        for (name, field) in condition["properties"].members() {
            match own["properties"][name].as_object_mut() {
                Some(keywords) => _ = keywords.remove("enum"),
                None => own["properties"][name] = field.clone(),
            }
        }
    }
    status
}

/// Kubernetes takes only schemas in which each place has one type, stated there.
fn structural(schema: &Value) -> Value {
    let choices = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|keyword| schema[keyword].items());
    let choices: Vec<Value> = choices.filter(|choice| choice["type"] != "null").map(structural).collect();
    let types = schema["type"].items().iter().chain([&schema["type"]]).filter_map(Value::as_str);
    let mut kept = match (&choices[..], &Vec::from_iter(types.filter(|name| *name != "null"))[..]) {
        _ if schema["x-kubernetes-int-or-string"] == true => json!({}),
        ([only], []) => only.clone(),
        ([], [name]) => json!({"type": name}),
        ([_, ..], _) if choices.iter().all(|choice| choice["type"] == "string" && choice["enum"].is_array()) => {
            json!({"type": "string", "enum": Vec::from_iter(choices.iter().flat_map(|choice| choice["enum"].items()))})
        }
        (_, [name]) => json!({"type": name, OPEN: true}),
        _ => json!({OPEN: true}),
    };
    for (keyword, value) in schema.members().filter(|(_, value)| !value.is_null()) {
        match keyword.as_str() {
            "properties" => kept[keyword] = value.members().map(|(name, field)| (name, structural(field))).collect(),
            "additionalProperties" if *value == false => {}
            "additionalProperties" if schema.get("properties").is_some() => kept[OPEN] = true.into(),
            "additionalProperties" | "items" => kept[keyword] = structural(value),
            // Generators have formats for numbers that Kubernetes does not know.
            "format" if kept["type"] == "string" => kept[keyword] = value.clone(),
            "const" => kept["enum"] = json!([value]),
            "enum" => kept[keyword] = value.items().iter().filter(|item| !item.is_null()).cloned().collect(),
            "description" | "default" | "required" | "pattern" | "minimum" | "maximum" | "minLength" | "maxLength"
            | "minItems" | "maxItems" | "maxProperties" => kept[keyword] = value.clone(),
            other if other.starts_with("x-kubernetes-") => kept[keyword] = value.clone(),
            _ => {}
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_of_the_authors_own_gets_room_for_the_hosts() {
        let own = json!({"required": ["type", "since"], "properties": {"type": {"type": "string", "enum": ["Up"]}, "since": {}}});
        let status = with_conditions(json!({"required": ["a"], "properties": {"conditions": {"items": own}}}));
        let item = &status["properties"]["conditions"]["items"];
        assert_eq!([&status["required"], &item["required"]], [&Value::Null, &json!(["type", "status"])]);
        assert_eq!([&item["properties"]["type"], &item["properties"]["reason"]], [&json!({"type": "string"}); 2]);
        assert!(item["properties"]["since"].is_object());
    }
}
