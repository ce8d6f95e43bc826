//! The name and namespace that a host's objects share.

use serde_json::{Value, json};

/// What a host's Deployment, service account and Service are called, and where they are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize, serde::Serialize)]
pub struct Installation {
    pub name: String,
    pub namespace: String,
}

/// An empty namespace is cluster scope.
pub fn object((api_version, kind): (&str, &str), namespace: &str, name: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"], body["metadata"]["name"]) = (api_version.into(), kind.into(), name.into());
    if !namespace.is_empty() {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}

impl Installation {
    pub fn object(&self, kind: (&str, &str), suffix: &str, body: Value) -> Value {
        object(kind, &self.namespace, &format!("{}{suffix}", self.name), body)
    }

    pub fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": "trimtab", "app.kubernetes.io/instance": self.name})
    }

    pub fn service_account(&self) -> Value {
        self.object(("v1", "ServiceAccount"), "", json!({}))
    }
}
