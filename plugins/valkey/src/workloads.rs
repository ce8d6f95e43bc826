//! The objects of a Valkey.

use trimtab_sdk::{Value, json};

use crate::server::NOWHERE;
use crate::{ROLE, Spec};

pub fn secret(name: &str, password: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"password": password}})
}

pub fn servers(name: &str, spec: &Spec, replicas: u64) -> Value {
    // Every write is on disk before it is answered, and a primary without replicas takes none.
    let arguments = format!(
        "valkey-server --dir /data --appendonly yes --appendfsync always --min-replicas-to-write 1 --replicaof {} \
         --repl-diskless-sync-delay 0 --requirepass $(PASSWORD) --primaryauth $(PASSWORD)",
        NOWHERE.join(" ")
    );
    let container = json!({
        "name": "valkey", "image": spec.image, "args": Vec::from_iter(arguments.split(' ')),
        "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": name, "key": "password"}}}],
        "ports": [{"containerPort": 6379}], "readinessProbe": {"tcpSocket": {"port": 6379}},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": spec.storage}}});
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name},
        "spec": {
            "serviceName": name, "replicas": replicas, "selector": {"matchLabels": labels(name)},
            "podManagementPolicy": "Parallel", "updateStrategy": {"type": "OnDelete"},
            "template": {"metadata": {"labels": labels(name)}, "spec": {"containers": [container]}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        },
    })
}

pub fn around_servers(name: &str) -> [Value; 2] {
    let mut primary = labels(name);
    primary[ROLE] = "primary".into();
    [
        json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
            "spec": {"selector": primary, "ports": [{"name": "valkey", "port": 6379}]},
        }),
        json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name},
            "spec": {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": labels(name)}},
        }),
    ]
}

fn labels(name: &str) -> Value {
    json!({"app.kubernetes.io/name": "valkey", "app.kubernetes.io/instance": name})
}
