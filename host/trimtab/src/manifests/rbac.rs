//! Roles and bindings.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trimtab_spec::{Right, Rights};

use super::installation::{Installation, object};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// Its value is the host's `<namespace>.<name>`, so that two hosts do not share their rights.
const AGGREGATE: &str = "trimtab.dev/aggregate-to";
/// Stands for the group of a right whose resource is a path, such as `/metrics`.
pub const NO_RESOURCE: &str = "/";

/// How cluster-wide rights are granted to the service account.
#[derive(Clone, Copy, PartialEq)]
pub enum Through {
    Aggregation,
    Binding,
}

pub fn aggregation_label(host: &Installation) -> Value {
    json!({AGGREGATE: format!("{}.{}", host.namespace, host.name)})
}

/// Roles and bindings that grant the rights to the host's service account.
pub fn grant(host: &Installation, role: &str, rights: &Rights, through: Through) -> Vec<Value> {
    let mut rules = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for Right { namespace, group, resource, name, verb } in &rights.0 {
        rules.entry(namespace).or_default().entry((group, resource, name)).or_default().push(verb);
    }
    let mut objects = Vec::new();
    for (namespace, rules) in rules {
        let rules = rules.into_iter().map(|((group, resource, name), verbs)| {
            if group == NO_RESOURCE {
                return json!({"nonResourceURLs": [resource], "verbs": verbs});
            }
            let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
            if !name.is_empty() {
                rule["resourceNames"] = json!([name]);
            }
            rule
        });
        let mut body = json!({"rules": Value::from_iter(rules)});
        let aggregated = namespace.is_empty() && through == Through::Aggregation;
        if aggregated {
            body["metadata"] = json!({"labels": aggregation_label(host)});
        }
        objects.extend(role_and_binding(host, namespace, role, body).into_iter().take(if aggregated { 1 } else { 2 }));
    }
    objects
}

pub fn role_and_binding(host: &Installation, namespace: &str, name: &str, body: Value) -> [Value; 2] {
    let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": host.namespace, "name": host.name}],
    });
    [object((RBAC, kind), namespace, name, body), object((RBAC, &format!("{kind}Binding")), namespace, name, binding)]
}
