//! The Deployment of a host.

use serde_json::{Value, json};

use super::installation::Installation;

pub const METRICS_PORT: u16 = 8080;
const CACHE: &str = "/var/cache/trimtab";
/// A pod that is to stop first waits until its Service no longer sends it admission requests.
const PRE_STOP_SECONDS: u32 = 5;
/// That wait, the host's 25 seconds of draining, and time to hand over its Leases.
const GRACE_SECONDS: u32 = 45;

pub struct Workload<'a> {
    pub image: &'a str,
    pub arguments: Vec<String>,
    pub metrics_port: u16,
    /// The port, and where the certificate and its key are mounted.
    pub webhooks: Option<(u16, Vec<Mount>)>,
}

/// A folder, and the names that keys of the certificate's Secret have in it.
pub struct Mount(pub String, pub Vec<(&'static str, String)>);

pub fn deployment(
    host: &Installation,
    Workload { image, mut arguments, metrics_port, webhooks }: Workload<'_>,
) -> Value {
    arguments.push(format!("--listen=:{metrics_port}"));
    let mut ports = vec![json!({"name": "metrics", "containerPort": metrics_port})];
    let mut mounts = vec![json!({"name": "cache", "mountPath": CACHE})];
    let mut volumes = vec![json!({"name": "cache", "emptyDir": {}})];
    if let Some((port, folders)) = webhooks {
        ports.push(json!({"name": "webhooks", "containerPort": port}));
        for (index, Mount(folder, files)) in folders.into_iter().enumerate() {
            let items = Value::from_iter(files.iter().map(|(key, path)| json!({"key": key, "path": path})));
            mounts.push(json!({"name": format!("tls-{index}"), "mountPath": folder, "readOnly": true}));
            volumes.push(json!({"name": format!("tls-{index}"), "secret": {"secretName": format!("{}-tls", host.name), "items": items}}));
        }
    }
    let probe = |path| json!({"httpGet": {"path": path, "port": "metrics"}});
    let container = json!({
        "name": "trimtab", "image": image, "command": ["trimtab"], "args": arguments,
        "env": [{"name": "TRIMTAB_CACHE_DIR", "value": CACHE}],
        "ports": ports, "volumeMounts": mounts,
        "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"),
        "lifecycle": {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS}}},
        "securityContext": {"allowPrivilegeEscalation": false},
    });
    let pod = json!({
        "serviceAccountName": host.name, "containers": [container], "volumes": volumes,
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
    });
    let spec = json!({"selector": {"matchLabels": host.labels()}, "template": {"metadata": {"labels": host.labels()}, "spec": pod}});
    host.object(("apps/v1", "Deployment"), "", json!({"spec": spec}))
}
