//! The Reconciler's CustomResourceDefinition, made from the types that read its file form.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::gates::{GATES, description_of};
use crate::{Spec, Status};

const DESCRIPTION: &str =
    "A Reconciler runs a WebAssembly plugin for each object of one kind. Writing one gives the host's rights.";

pub fn crd() -> Value {
    let rule = |rule: &str, message: &str| json!({"rule": rule, "message": message});
    let group = |of: &str| format!("({of}.apiVersion.contains('/') ? {of}.apiVersion.split('/')[0] : '')");
    let mut spec = schema::<Spec>();
    spec["properties"]["resource"]["x-kubernetes-validations"] = json!([rule(
        &format!("self.kind == oldSelf.kind && {} == {}", group("self"), group("oldSelf")),
        "the group and kind are immutable",
    )]);
    spec["properties"]["plugin"]["x-kubernetes-validations"] = json!([
        rule("!has(self.exec)", "exec works only in a file"),
        rule(
            "[has(self.file), has(self.oci), has(self.url), has(self.configMap), has(self.http)].exists_one(set, set)",
            "needs exactly one of file, oci, url, configMap and http"
        ),
        rule("!has(self.verify) || has(self.oci)", "verify applies only to oci"),
    ]);
    for (gate, field) in GATES.iter().flat_map(|gate| gate.fields.iter().map(|field| (gate.name, field))) {
        if let Some(description) = spec.pointer_mut(&description_of(field)) {
            let switches =
                format!("the host's --preview={gate} and the annotation trimtab.dev/preview-allowed: \"true\"");
            *description = format!("{} In preview: it needs {switches}.", description.text()).into();
        }
    }

    let column =
        |name: &str, path: &str, rank: u8| json!({"name": name, "type": "string", "jsonPath": path, "priority": rank});
    let ready = |field: &str| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "reconcilers.trimtab.dev"},
        "spec": {
            "group": "trimtab.dev",
            "scope": "Cluster",
            "names": {"kind": "Reconciler", "plural": "reconcilers", "singular": "reconciler"},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Resource", ".spec.resource.kind", 0),
                    column("Ready", &ready("status"), 0),
                    column("Reason", &ready("reason"), 0),
                    column("Plugin", ".status.plugin.digest", 1),
                    column("Message", &ready("message"), 1),
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": DESCRIPTION,
                    "required": ["spec"],
                    "properties": {
                        "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}},
                        "spec": spec,
                        "status": schema::<Status>(),
                    },
                }},
            }],
        },
    })
}

fn schema<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::openapi3().with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

/// Kubernetes takes a subset of JSON Schema. Defaults stay the host's, so that stored objects remain as written.
fn make_structural(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if let Some(Value::Array(mut choices)) = keywords.remove("anyOf")
        && let Value::Object(not_null) = choices.swap_remove(0)
    {
        not_null.into_iter().for_each(|(keyword, value)| _ = keywords.entry(keyword).or_insert(value));
    }
    keywords.retain(|keyword, value| match keyword.as_str() {
        "title" | "default" | "nullable" => false,
        "additionalProperties" => value.is_object(),
        "format" => !value.text().starts_with("uint"),
        _ => true,
    });
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if !keywords.contains_key("type") && !keywords.contains_key("x-kubernetes-int-or-string") {
        keywords.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    for (keyword, below) in keywords {
        match (keyword.as_str(), below) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(make_structural),
            ("items" | "additionalProperties", below) => make_structural(below),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gates::Gate;

    #[test]
    fn every_real_gate_is_upper_camel_case_and_its_fields_say_so_in_the_crd() {
        let crd = crd();
        let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        for Gate { name, fields } in GATES {
            assert!(
                name.starts_with(char::is_uppercase)
                    && name.chars().all(char::is_alphanumeric)
                    && name.contains(char::is_lowercase)
            );
            for field in *fields {
                let description = spec.pointer(&description_of(field)).unwrap();
                assert!(description.as_str().unwrap().contains(name));
            }
        }
    }
}
