//! What a handler is sent.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::Policy;

/// Objects by [`type_key`].
pub type ByType = BTreeMap<String, Vec<Value>>;

/// `deployment.v1.apps`, or for the core group `configmap.v1`.
pub fn type_key(api_version: &str, kind: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("{kind}.{version}.{group}"),
        None => format!("{kind}.{api_version}"),
    }
    .to_lowercase()
}

pub fn input(policy: &Policy, parent: &Value, dependents: &ByType, references: &ByType) -> Value {
    let mut input = json!({"object": policy.without_host_conditions(parent.clone())});
    for (key, objects) in [("dependents", dependents), ("references", references)] {
        if !objects.is_empty() {
            input[key] = json!(objects);
        }
    }
    input
}

/// All that an observer learns of a parent that is gone.
pub fn stub(parent: &Value) -> Value {
    let mut metadata = parent["metadata"].as_object().cloned().unwrap_or_default();
    metadata.retain(|name, _| name == "name" || name == "namespace");
    json!({"apiVersion": parent["apiVersion"], "kind": parent["kind"], "metadata": metadata})
}
