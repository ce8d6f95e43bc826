use std::path::Path;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use trimtab_object::Object;

use crate::{Error, Kind, Result};

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";

/// A CustomResourceDefinition from the parent's types, with room for the host's conditions. It needs the feature `crd`.
///
/// Doc comments become descriptions. The server checks neither an enum with data nor a recursive type past its top.
///
/// ```
/// #[derive(schemars::JsonSchema)]
/// struct Spec {
///     greeting: String,
/// }
///
/// let yaml = trimtab_sdk::Crd::new::<Spec, ()>(("example.com/v1", "Greeter"), "greeters").to_yaml()?;
/// assert!(yaml.contains("name: greeters.example.com"));
/// # Ok::<(), trimtab_sdk::Error>(())
/// ```
#[derive(Clone, Debug, serde::Serialize)]
#[must_use]
pub struct Crd(Value);

impl Crd {
    /// A namespaced kind. `Status` is `()` if the plugin sets only conditions.
    pub fn new<Spec: JsonSchema, Status: JsonSchema>((api_version, kind): Kind<'_>, plural: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or_default();
        let mut status =
            Some(schema::<Status>()).filter(|status| status["type"] == "object").unwrap_or(json!({"type": "object"}));
        // The host writes conditions before the plugin has set anything.
        status.as_object_mut().map(|keywords| keywords.remove("required"));
        let text = json!({"type": "string"});
        status["properties"]["observedGeneration"] = json!({"type": "integer"});
        status["properties"]["conditions"] = json!({
            "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"],
            "items": {"type": "object", "required": ["type", "status"], "properties": {
                "type": text, "status": text, "reason": text, "message": text,
                "observedGeneration": {"type": "integer"}, "lastTransitionTime": {"type": "string", "format": "date-time"},
            }},
        });
        let column = |name: &str, field: &str| json!({"name": name, "type": "string", "jsonPath": format!(r#".status.conditions[?(@.type=="{name}")].{field}"#)});
        let root =
            json!({"type": "object", "required": ["spec"], "properties": {"spec": schema::<Spec>(), "status": status}});
        Self(json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [{
                "name": version, "served": true, "storage": true, "subresources": {"status": {}},
                "additionalPrinterColumns": [column("Synced", "reason"), column("Ready", "status")],
                "schema": {"openAPIV3Schema": root},
            }]},
        }))
    }

    /// With no namespace.
    pub fn cluster_scoped(mut self) -> Self {
        self.0["spec"]["scope"] = "Cluster".into();
        self
    }

    /// For `kubectl apply`.
    pub fn to_yaml(&self) -> Result<String> {
        Ok(serde_saphyr::to_string(&self.0)?)
    }

    /// For a test that keeps a file current: if the file says something else, this rewrites it and fails.
    pub fn keep_in(&self, file: impl AsRef<Path>) -> Result<()> {
        let stored = std::fs::read_to_string(&file).ok().and_then(|text| serde_saphyr::from_str::<Value>(&text).ok());
        if stored.as_ref() == Some(&self.0) {
            return Ok(());
        }
        std::fs::write(&file, self.to_yaml()?)?;
        Err(Error::terminal("Outdated", format!("{} was out of date, and has been rewritten", file.as_ref().display())))
    }
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    structural(settings.into_generator().into_root_schema_for::<T>().as_value())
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
