//! The status that an object's own controller would give it once it is ready.

use serde_json::{Value, json};
use trimtab_plan::{GroupKind, Object};

pub fn ready_status(object: &Value) -> Value {
    let (kind, replicas) = (GroupKind::of(object), object["spec"]["replicas"].as_i64().unwrap_or(1));
    let conditions =
        |types: &[&str]| Value::from_iter(types.iter().map(|name| json!({"type": name, "status": "True"})));
    let counts = |names: &[&str], count: i64| {
        let counts = names.iter().map(|name| (*name, json!(count)));
        Value::from_iter(counts.chain([("observedGeneration", object.metadata()["generation"].clone())]))
    };
    match (&*kind.group, &*kind.kind) {
        ("apps", "Deployment" | "StatefulSet") => {
            counts(&["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], replicas)
        }
        ("apps", "ReplicaSet") => counts(&["replicas", "readyReplicas", "availableReplicas"], replicas),
        ("apps", "DaemonSet") => {
            counts(&["desiredNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable"], 1)
        }
        ("batch", "Job") => json!({"succeeded": 1, "conditions": conditions(&["Complete"])}),
        ("", "Pod") => json!({"phase": "Running", "conditions": conditions(&["Ready"])}),
        ("", "PersistentVolumeClaim") => json!({"phase": "Bound"}),
        ("", "Namespace") => json!({"phase": "Active"}),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            json!({"conditions": conditions(&["NamesAccepted", "Established"])})
        }
        _ => json!({"observedGeneration": object.metadata()["generation"], "conditions": conditions(&["Ready"])}),
    }
}

#[cfg(test)]
mod tests {
    use trimtab_plan::{Readiness, readiness};

    use super::*;

    #[test]
    fn the_host_takes_each_kind_for_ready() {
        let built_in = ["Deployment", "StatefulSet", "ReplicaSet", "DaemonSet"].map(|kind| ("apps/v1", kind));
        let others = [("batch/v1", "Job"), ("v1", "Pod"), ("v1", "PersistentVolumeClaim"), ("a.io/v1", "Thing")];
        for (api_version, kind) in built_in.into_iter().chain(others) {
            let mut object = json!({
                "apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": {"replicas": 3},
                "status": {"observedGeneration": 1},
            });
            assert_ne!(readiness(&object), Readiness::Ready, "{kind}");
            object["status"] = ready_status(&object);
            assert_eq!(readiness(&object), Readiness::Ready, "{kind}");
        }
    }
}
