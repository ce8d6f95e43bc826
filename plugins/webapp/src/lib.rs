//! Turns a WebApp into a Deployment and a Service, and rolls the pods when its ConfigMap changes.

use k8s_openapi::api::core::v1::ConfigMap;
use sha2::{Digest, Sha256};
use trimtab_sdk::{Context, Object, Output, Result, json};

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    image: String,
    replicas: Option<u32>,
    port: u16,
    config_map_ref: Option<String>,
}

pub fn reconcile(cx: &Context, app: Object<Spec>) -> Result<Output> {
    let (name, spec) = (app.metadata.name, app.spec);
    let labels = json!({"app.kubernetes.io/name": name});
    let mut pod = json!({
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "app", "image": spec.image, "ports": [{"containerPort": spec.port}]}]},
    });
    if let Some(config_name) = spec.config_map_ref {
        let Some(config) = cx.references::<ConfigMap>(("v1", "ConfigMap"))?.pop() else {
            return Ok(Output::wait(format!("ConfigMap/{config_name} does not exist")));
        };
        let digest = Sha256::digest(json!([config.data, config.binary_data]).to_string());
        pod["metadata"]["annotations"] = json!({"examples.trimtab.dev/config": format!("{digest:x}")});
        pod["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": config_name}}]);
    }
    if cfg!(feature = "probes") {
        pod["spec"]["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": spec.port}});
    }
    if cfg!(feature = "broken") {
        pod["spec"]["containers"][0]["image"] = json!(format!("broken.invalid/{}", spec.image));
    }
    cx.set_status(json!({"url": format!("http://{name}.{}", app.metadata.namespace.unwrap_or_default())}))?;

    Output::new().with_all([
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "labels": labels},
            "spec": {"replicas": spec.replicas, "selector": {"matchLabels": labels}, "template": pod},
        }),
        json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "labels": labels},
            "spec": {"selector": labels, "ports": [{"name": "http", "port": 80, "targetPort": spec.port}]},
        }),
    ])
}

trimtab_sdk::export!(reconcile);
