//! Writes what offline commands know of built-in kinds, as a real API server tells it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_testbed::workspace_root;

const FILE: &str = "host/cluster/src/built-in.json";
const CREDIT: &str = "Derived from the OpenAPI documents of Kubernetes, by The Kubernetes Authors, under Apache-2.0";
/// All that the planner reads of a schema, besides extensions and what is nested.
const KEYWORDS: [&str; 3] = ["type", "default", "nullable"];

pub fn write() -> Result<()> {
    let plane = trimtab_testbed::control_plane(&[])?;
    let get = |path: &str| anyhow::Ok(serde_json::from_str::<Value>(&plane.ask(&["get", "--raw", path])?)?);
    let (mut kinds, mut schemas) = (BTreeMap::new(), BTreeMap::new());
    for api_version in plane.ask(&["api-versions"])?.lines() {
        let root = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let (discovery, document) = (get(&root)?, get(&format!("/openapi/v3{root}"))?);
        let (resources, known) =
            (discovery["resources"].as_array().context("no resources")?, &document["components"]["schemas"]);
        let mut described = Vec::new();
        for resource in resources
            .iter()
            .filter(|resource| resource["verbs"].as_array().is_some_and(|verbs| verbs.contains(&"list".into())))
        {
            let mut candidates = known.as_object().into_iter().flatten();
            let is_root = |schema: &Value| schema["x-kubernetes-group-version-kind"][0]["kind"] == resource["kind"];
            let (name, _) =
                candidates.find(|(_, schema)| is_root(schema)).with_context(|| format!("no schema for {resource}"))?;
            add_with_references(name, known, &mut schemas);
            let status = format!("{}/status", resource["name"].as_str().unwrap_or_default());
            described.push(json!({
                "kind": resource["kind"], "plural": resource["name"], "namespaced": resource["namespaced"],
                "status": resources.iter().any(|other| other["name"] == status), "schema": name,
            }));
        }
        kinds.insert(api_version.to_owned(), Value::from(described));
    }
    // One entry to a line keeps a diff readable.
    let lines = |map: BTreeMap<String, Value>| {
        Vec::from_iter(map.iter().map(|(key, value)| format!("{key:?}:{value}"))).join(",\n")
    };
    let text = format!(
        "{{\"credit\":{CREDIT:?},\n\"kinds\":{{\n{}\n}},\"schemas\":{{\n{}\n}}}}\n",
        lines(kinds),
        lines(schemas)
    );
    Ok(std::fs::write(workspace_root()?.join(FILE), text)?)
}

fn add_with_references(name: &str, known: &Value, schemas: &mut BTreeMap<String, Value>) {
    if !schemas.contains_key(name) {
        let mut references = Vec::new();
        schemas.insert(name.to_owned(), reduced(&known[name], &mut references));
        references.iter().for_each(|name| add_with_references(name, known, schemas));
    }
}

fn reduced(schema: &Value, references: &mut Vec<String>) -> Value {
    let mut kept = json!({});
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        kept[keyword] = match keyword.as_str() {
            "$ref" => {
                let name = value.as_str().and_then(|reference| reference.rsplit('/').next()).unwrap_or_default();
                references.push(name.to_owned());
                name.into()
            }
            "allOf" => json!([reduced(&value[0], references)]),
            "items" | "additionalProperties" => reduced(value, references),
            "properties" => value
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, field)| (name.clone(), reduced(field, references)))
                .collect(),
            "format" if value == "int-or-string" => value.clone(),
            "x-kubernetes-group-version-kind" | "x-kubernetes-unions" => continue,
            other if KEYWORDS.contains(&other) || other.starts_with("x-kubernetes-") => value.clone(),
            _ => continue,
        };
    }
    kept
}
