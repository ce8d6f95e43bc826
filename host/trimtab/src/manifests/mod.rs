//! The objects that a host and its Reconcilers need in a cluster.

mod install;
pub mod rbac;
pub mod webhooks;
pub mod whitebox;
pub mod workload;

use serde_json::{Value, json};

/// What a host's Deployment, service account and Service are called, and where they are.
#[derive(Clone)]
pub struct Installation {
    pub name: String,
    pub namespace: String,
}

/// An empty namespace is cluster scope.
fn object((api_version, kind): (&str, &str), namespace: &str, name: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"], body["metadata"]["name"]) = (api_version.into(), kind.into(), name.into());
    if !namespace.is_empty() {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}

impl Installation {
    fn object(&self, kind: (&str, &str), suffix: &str, body: Value) -> Value {
        object(kind, &self.namespace, &format!("{}{suffix}", self.name), body)
    }

    pub fn service_account(&self) -> Value {
        self.object(("v1", "ServiceAccount"), "", json!({}))
    }
}
