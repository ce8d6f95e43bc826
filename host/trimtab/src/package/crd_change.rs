//! Whether a new form of a CRD would lose what the cluster has stored.

use serde_json::Value;
use trimtab_plan::Object;

/// A version in which objects may be stored, and that `next` lacks.
pub fn dropped_version<'v>(live: &'v Value, next: &Value) -> Option<&'v str> {
    live["status"]["storedVersions"].items().iter().map(Object::text).find(|name| version(next, name).is_none())
}

/// A field of the object for which `next` has no room.
pub fn dropped_field(object: &Value, live: &Value, next: &Value) -> Option<String> {
    let name = object["apiVersion"].text().rsplit('/').next()?;
    // Without a webhook, an object goes into the stored version as it is.
    let is_converted = next["spec"]["conversion"]["strategy"] == "Webhook";
    let stored = next["spec"]["versions"].items().iter().find(|one| one["storage"] == true && !is_converted);
    let old = &version(live, name)?["schema"]["openAPIV3Schema"];
    version(next, name).into_iter().chain(stored).find_map(|version| {
        let mut members =
            object.members().filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
        members.find_map(|(key, value)| member(key, value, old, &version["schema"]["openAPIV3Schema"]))
    })
}

fn version<'v>(crd: &'v Value, name: &str) -> Option<&'v Value> {
    crd["spec"]["versions"].items().iter().find(|version| version["name"] == name)
}

fn schema_of<'s>(map: &'s Value, key: &str) -> Option<&'s Value> {
    map["properties"].get(key).or(map.get("additionalProperties").filter(|schema| schema.is_object()))
}

fn member(key: &str, value: &Value, old: &Value, new: &Value) -> Option<String> {
    let is_standard =
        new["x-kubernetes-embedded-resource"] == true && ["apiVersion", "kind", "metadata"].contains(&key);
    let old = schema_of(old, key).unwrap_or(&Value::Null);
    match schema_of(new, key) {
        _ if is_standard => None,
        Some(new) => inside(value, old, new).map(|rest| format!("{key}{rest}")),
        // No one has chosen a default.
        None => (new["x-kubernetes-preserve-unknown-fields"] != true && !is_default(value, old)).then(|| key.into()),
    }
}

fn is_default(value: &Value, schema: &Value) -> bool {
    let Some(default) = schema.get("default") else { return false };
    let is_filled_in = |(key, inner): (&String, &Value)| {
        default.get(key) == Some(inner) || schema_of(schema, key).is_some_and(|schema| is_default(inner, schema))
    };
    default == value || (value.is_object() && value.members().all(is_filled_in))
}

fn inside(value: &Value, old: &Value, new: &Value) -> Option<String> {
    match (value, new["type"].text()) {
        (Value::Object(map), "object" | "") => {
            map.iter().find_map(|(key, value)| member(key, value, old, new)).map(|rest| format!(".{rest}"))
        }
        (Value::Array(items), "array") => (0..).zip(items).find_map(|(index, item): (usize, _)| {
            inside(item, &old["items"], &new["items"]).map(|rest| format!("[{index}]{rest}"))
        }),
        (Value::Null, _) | (_, "") | (Value::String(_), "string") | (Value::Bool(_), "boolean") => None,
        (Value::Number(number), kind) if kind == "number" || (kind == "integer" && !number.is_f64()) => None,
        _ => Some(String::new()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(versions: &[(&str, &Value)]) -> Value {
        let version = |(index, (name, spec)): (usize, &(&str, &Value))| json!({"name": name, "storage": index == 0, "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}});
        json!({"spec": {"versions": Value::from_iter(versions.iter().enumerate().map(version))}, "status": {"storedVersions": ["v1"]}})
    }

    #[test]
    fn only_what_was_set_and_would_be_lost_counts() {
        let map = |properties| json!({"type": "object", "properties": properties});
        let old = map(json!({"d": {"default": 1}, "e": {"default": {}, "properties": {"f": {"default": 2}}}}));
        let list = map(json!({"a": {"type": "array", "items": map(json!({"b": {"type": "string"}}))}}));
        for (spec, new, lost) in [
            (json!({"a": [{"b": "x"}]}), list.clone(), None),
            (json!({"a": [{"b": "x"}, {"c": 1}]}), list.clone(), Some("spec.a[1].c")),
            (json!({"a": [{"b": 1}]}), list.clone(), Some("spec.a[0].b")),
            (json!({"a": {"b": "x"}}), list.clone(), Some("spec.a")),
            (json!({"d": 1, "e": {"f": 2}}), list.clone(), None),
            (json!({"d": 2}), list.clone(), Some("spec.d")),
            (json!({"e": {"f": 3}}), list.clone(), Some("spec.e")),
            (json!({"x": {"y": 1}}), json!({"x-kubernetes-preserve-unknown-fields": true}), None),
            (json!({"x": {"y": 1}}), json!({"additionalProperties": map(json!({}))}), Some("spec.x.y")),
            (json!({"kind": "A"}), json!({"x-kubernetes-embedded-resource": true}), None),
        ] {
            let object = json!({"apiVersion": "a.example/v1", "spec": spec});
            assert_eq!(dropped_field(&object, &crd(&[("v1", &old)]), &crd(&[("v1", &new)])).as_deref(), lost, "{spec}");
        }

        let (same, with_status) = (crd(&[("v1", &old)]), json!({"apiVersion": "a.example/v1", "status": {"id": 1}}));
        assert_eq!(dropped_field(&with_status, &same, &same).as_deref(), Some("status"));

        let (live, object) = (crd(&[("v1", &list)]), json!({"apiVersion": "a.example/v1", "spec": {"a": []}}));
        let mut next = crd(&[("v2", &old), ("v1", &list)]);
        assert_eq!(dropped_field(&object, &live, &next).as_deref(), Some("spec.a"));
        next["spec"]["conversion"]["strategy"] = "Webhook".into();
        assert_eq!((dropped_field(&object, &live, &next), dropped_version(&live, &next)), (None, None));
        assert_eq!(dropped_version(&live, &crd(&[("v2", &old)])), Some("v1"));
    }
}
