//! The rights that it takes to make roles and bindings.
//!
//! The server lets an account grant what it holds itself, and bind a role on which it has `bind`. `escalate` lifts
//! the first rule altogether, so it is given only for the name of a role that cannot be made without it.

use serde_json::Value;
use trimtab_plan::{GroupKind, Object, ObjectId, Policy};
use trimtab_spec::{Rights, Spec, scope};

use super::rbac::NO_RESOURCE;

const GROUP: &str = "rbac.authorization.k8s.io";

pub fn is_rbac(kind: &GroupKind) -> bool {
    kind.group == GROUP
}

/// `examples` are like the objects that the plugin returns. Those of other kinds than it may write do not count.
pub fn to_grant(spec: &Spec, policy: &Policy, examples: &[Value]) -> Rights {
    let declared = |object: &Value| {
        let kind = ObjectId::of(object).kind;
        policy.dependents.iter().find(|entry| is_rbac(&kind) && entry.kind == kind && !spec.observe)
    };
    let mut rights = Rights::default();
    for (object, entry) in examples.iter().filter_map(|object| Some((object, declared(object)?))) {
        let is_namespaced = entry.info.as_ref().is_some_and(|info| info.namespaced);
        let namespaces = scope(spec, entry.options.namespaces.as_ref()).filter(|_| is_namespaced);
        let (kind, name) = match object.get("roleRef") {
            Some(role) => (role["kind"].text(), role["name"].text()),
            None => (object["kind"].text(), object.metadata()["name"].text()),
        };
        let plural = if kind == "Role" { "roles" } else { "clusterroles" };
        let is_named = |role: &&Value| role["kind"] == kind && role.metadata()["name"] == name;
        let made = Vec::from_iter(examples.iter().filter(is_named).filter(|role| declared(role).is_some()));
        let is_aggregated = made.iter().any(|role| !role["aggregationRule"].is_null());
        for namespace in namespaces.unwrap_or_else(|| [String::new()].into()) {
            if made.is_empty() || is_aggregated {
                let verb = if object.get("roleRef").is_some() { "bind" } else { "escalate" };
                rights.add(&namespace, (GROUP, plural), name, &[verb]);
            } else {
                made.iter().flat_map(|role| role["rules"].items()).for_each(|rule| hold(&mut rights, &namespace, rule));
            }
        }
    }
    rights
}

fn hold(rights: &mut Rights, namespace: &str, rule: &Value) {
    let list = |field: &str| Vec::from_iter(rule[field].items().iter().filter_map(Value::as_str));
    let (verbs, names) = (list("verbs"), Some(list("resourceNames")).filter(|names| !names.is_empty()));
    for group in list("apiGroups") {
        for resource in list("resources") {
            match &names {
                // To `Rights`, an empty name is every object.
                Some(names) => names
                    .iter()
                    .filter(|name| !name.is_empty())
                    .for_each(|name| rights.add(namespace, (group, resource), name, &verbs)),
                None => rights.add(namespace, (group, resource), "", &verbs),
            }
        }
    }
    for path in list("nonResourceURLs") {
        rights.add("", (NO_RESOURCE, path), "", &verbs);
    }
}
