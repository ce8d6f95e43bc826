//! Keeps a webhook that fails closed away from the objects without which its host cannot come back.

use serde_json::{Value, json};
use trimtab_plan::Object;

use super::installation::Installation;

/// A match condition that leaves them out, if the webhook's rule can meet any.
pub fn sparing(host: &Installation, rule: &Value) -> Option<Value> {
    let Installation { name, namespace } = host;
    let label = |key: &str, value: &str| format!("object.metadata.?labels[?'{key}'].orValue('') == '{value}'");
    let within = |test: String| format!("request.namespace == '{namespace}' && {test}");
    let is_own = match (rule["apiGroups"][0].text(), rule["resources"][0].text()) {
        ("", "pods") | ("apps", "replicasets") => {
            within(Vec::from_iter(host.labels().members().map(|(key, value)| label(key, value.text()))).join(" && "))
        }
        ("discovery.k8s.io", "endpointslices") => within(label("kubernetes.io/service-name", name)),
        // A host is not ready, and so gets no requests, while it cannot use its Leases.
        ("coordination.k8s.io", "leases") => {
            format!("request.userInfo.username == 'system:serviceaccount:{namespace}:{name}'")
        }
        // Shards and certificate requests are numbered, and cert-manager generates a name for the next key.
        ("", "configmaps" | "endpoints" | "secrets" | "serviceaccounts" | "services")
        | ("apps", "deployments")
        | ("cert-manager.io", "certificaterequests" | "certificates" | "issuers") => within(format!(
            "object.metadata.?generateName.orValue(object.metadata.?name.orValue(''))\
             .matches('^{name}(-(authority|ca|tls|self-signed|reconcilers)-?)?(-[0-9]+)?$')"
        )),
        _ => return None,
    };
    Some(json!({"name": "not-the-hosts-own", "expression": format!("!({is_own})")}))
}
