use std::path::Path;

use schemars::JsonSchema;
use serde_json::{Value, json};
use trimtab_object::parent_schema;

use crate::schema::json_schema;
use crate::{Error, Kind, Result};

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
        let column = |name: &str, field: &str| json!({"name": name, "type": "string", "jsonPath": format!(r#".status.conditions[?(@.type=="{name}")].{field}"#)});
        let root = parent_schema(&json_schema::<Spec>(), &json_schema::<Status>());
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
