//! The Reconciler document.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use trimtab_plan::{Object, or_default};

use crate::validate::validate_spec;
use crate::{Spec, is_dns_label};

pub const API_VERSION: &str = "trimtab.dev/v1";
/// The annotation that approves a module, a spec or held deletions.
pub const PROMOTE: &str = "trimtab.dev/promote";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reconciler {
    api_version: ApiVersion,
    kind: Kind,
    pub metadata: Metadata,
    pub spec: Spec,
    #[serde(default, rename = "status")]
    _status: IgnoredAny,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
enum ApiVersion {
    #[serde(rename = "trimtab.dev/v1")]
    V1,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
enum Kind {
    Reconciler,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_default")]
    pub annotations: BTreeMap<String, String>,
    // What `kubectl get -o yaml` adds.
    #[serde(default, rename = "uid")]
    _uid: IgnoredAny,
    #[serde(default, rename = "resourceVersion")]
    _resource_version: IgnoredAny,
    #[serde(default, rename = "generation")]
    _generation: IgnoredAny,
    #[serde(default, rename = "creationTimestamp")]
    _creation_timestamp: IgnoredAny,
    #[serde(default, rename = "finalizers")]
    _finalizers: IgnoredAny,
    #[serde(default, rename = "ownerReferences")]
    _owner_references: IgnoredAny,
    #[serde(default, rename = "managedFields")]
    _managed_fields: IgnoredAny,
}

impl Reconciler {
    /// Reads an object from the cluster, with `spec` in place of its own.
    pub fn from_object(object: &Value, spec: &Value) -> anyhow::Result<Self> {
        let kept = ["name", "labels", "annotations"].map(|key| (key, object.metadata()[key].clone()));
        let document = serde_json::json!({
            "apiVersion": API_VERSION,
            "kind": "Reconciler",
            "metadata": Value::from_iter(kept),
            "spec": spec,
        });
        let mut reconciler: Self =
            serde_path_to_error::deserialize(document).map_err(|error| anyhow::anyhow!("{error}"))?;
        reconciler.fill_in_defaults(|| Ok(spec.clone()))?;
        reconciler.validate().map(|()| reconciler)
    }

    /// Moves `dependentDefaults` into the entries, so that nothing else has to know of them.
    pub(crate) fn fill_in_defaults(&mut self, written: impl FnOnce() -> anyhow::Result<Value>) -> anyhow::Result<()> {
        let Some(defaults) = self.spec.dependent_defaults.take() else { return Ok(()) };
        defaults.fill_in(&mut self.spec.dependents, &written()?["dependents"]).context("spec.dependentDefaults")
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    /// The digest in [`PROMOTE`].
    pub fn promoted(&self) -> Option<String> {
        self.annotation(PROMOTE).map(|given| format!("sha256:{}", given.trim().trim_start_matches("sha256:")))
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn validate(&self) -> anyhow::Result<()> {
        ensure!(
            self.name().len() <= 63 && self.name().split('.').all(is_dns_label),
            "metadata.name must be at most 63 lower-case letters, digits, dashes and dots"
        );
        validate_spec(&self.spec)
    }
}
