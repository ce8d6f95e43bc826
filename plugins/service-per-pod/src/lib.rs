//! Gives each pod of an annotated StatefulSet a Service of the same name.

use trimtab_sdk::{Context, Error, Object, Output, Result, Value, json};

/// `port` or `port:targetPort`, separated by commas.
const PORTS: &str = "examples.trimtab.dev/service-per-pod";
const TYPE: &str = "examples.trimtab.dev/service-type";

#[derive(serde::Deserialize)]
struct Spec {
    replicas: Option<u64>,
    #[serde(default)]
    ordinals: Value,
}

fn reconcile(_: &Context, set: Object<Spec>) -> Result<Output> {
    let annotations = &set.metadata.annotations;
    let ports = annotations.get(PORTS).map_or("", String::as_str).split(',').map(port).collect::<Option<Vec<_>>>();
    let ports = ports
        .ok_or_else(|| Error::terminal("InvalidPorts", format!("{PORTS} must be like 5432, 80:8080, 443:https")))?;

    let first = set.spec.ordinals["start"].as_u64().unwrap_or(0);
    Output::new().with_all((first..first + set.spec.replicas.unwrap_or(1)).map(|ordinal| {
        let pod = format!("{}-{ordinal}", set.metadata.name);
        json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": pod},
            // Kubernetes puts that label on the pod. Addresses and node ports are not declared, so they stay.
            "spec": {"selector": {"statefulset.kubernetes.io/pod-name": pod}, "ports": ports, "type": annotations.get(TYPE)},
        })
    }))
}

fn port(entry: &str) -> Option<Value> {
    let (port, target) = entry.split_once(':').unwrap_or((entry, entry));
    let (port, target) = (port.trim().parse::<u16>().ok()?, target.trim());
    Some(
        json!({"name": format!("tcp-{port}"), "port": port, "targetPort": target.parse::<u16>().map_or(json!(target), Value::from)}),
    )
}

trimtab_sdk::export!(reconcile);

#[cfg(test)]
mod tests {
    use trimtab_sdk::testing::Scene;

    use super::*;

    fn services(ports: &str) -> Result<Output> {
        let spec = json!({"replicas": 2, "ordinals": {"start": 3}});
        Scene::new(json!({"metadata": {"name": "db", "annotations": {PORTS: ports}}, "spec": spec})).call(reconcile)
    }

    #[test]
    fn services_follow_the_ordinals_and_a_bad_port_is_terminal() {
        let output = services("5432, 443:https").unwrap();
        assert_eq!(output.objects().len(), 2);
        assert_eq!(output.object("Service", "db-4")["spec"]["ports"][1]["targetPort"], "https");
        assert!(services("http").unwrap_err().is_terminal());
    }
}
