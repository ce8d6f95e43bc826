//! Frees a Service's node ports for a moment, and gives them back. It keeps its cluster IP and its load balancer.
//!
//! An annotation has what to give back, in case the host crashes in between. Every later release must read it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::finalizer::metadata_patch;
use crate::object::map_at;
use crate::path::pointer_to;
use crate::{Allocations, GroupKind, Object, marks};

/// Those that freeing a port can change.
const FIELDS: [&str; 5] =
    ["allocateLoadBalancerNodePorts", "externalTrafficPolicy", "healthCheckNodePort", "ports", "type"];

fn note(live: &Value) -> String {
    Value::from_iter(FIELDS.map(|name| (name, live["spec"][name].clone()))).to_string()
}

/// A JSON patch to try, which only adds the annotation.
pub fn rehearsal(live: &Value) -> Value {
    json!([{"op": "add", "path": pointer_to("/metadata/annotations", marks::PORTS_ASIDE), "value": note(live)}])
}

/// A merge patch that frees these ports. The server keeps a port that is merely left out.
pub fn free(live: &Value, ports: &BTreeSet<u64>) -> Value {
    let mut patch = metadata_patch(live, "annotations", json!({marks::PORTS_ASIDE: note(live)}));
    let mut ports = ports.clone();
    if live["spec"]["type"] == "LoadBalancer" {
        patch["spec"] = json!({"allocateLoadBalancerNodePorts": false});
    } else {
        patch["spec"] = json!({"type": "ClusterIP"});
        ports = Allocations::of([live]).ports;
    }
    let left = Allocations { ports, ..Allocations::default() }.without_ports(live.clone());
    patch["spec"]["ports"] = left["spec"]["ports"].clone();
    if left["spec"]["healthCheckNodePort"] != live["spec"]["healthCheckNodePort"] {
        patch["spec"]["externalTrafficPolicy"] = "Cluster".into();
        patch["spec"]["healthCheckNodePort"] = Value::Null;
    }
    patch
}

/// A merge patch that undoes `free`, if the Service has the annotation.
pub fn restore(live: &Value) -> Option<Value> {
    let noted = live.annotation(marks::PORTS_ASIDE).filter(|_| GroupKind::of(live).is("", "Service"))?;
    // For any version, since a load balancer's controller may have written the status meanwhile.
    let mut patch = json!({"metadata": {"uid": live.uid(), "annotations": {marks::PORTS_ASIDE: null}}});
    patch["spec"] = serde_json::from_str(noted).ok()?;
    map_at(&mut patch, &["spec"]).retain(|name, _| FIELDS.contains(&&**name));
    Some(patch)
}

/// A merge patch that gives each field back to the manager that had it `before`.
pub fn restore_managers(live: &Value, before: &Value) -> Value {
    metadata_patch(live, "managedFields", before.metadata()["managedFields"].clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_annotation_keeps_its_form_and_restores_only_what_concerns_ports() {
        let noted = r#"{"allocateLoadBalancerNodePorts":null,"externalTrafficPolicy":"Local","healthCheckNodePort":null,"ports":[{"nodePort":30001}],"type":"NodePort"}"#;
        let spec = json!({"type": "NodePort", "externalTrafficPolicy": "Local", "ports": [{"nodePort": 30001}]});
        let patch = free(&json!({"apiVersion": "v1", "kind": "Service", "spec": spec}), &[30001].into());
        assert_eq!(patch["spec"], json!({"type": "ClusterIP", "ports": [{}]}));
        assert_eq!(patch.annotation("state.trimtab.dev/ports-v1"), Some(noted));

        let annotations = json!({marks::PORTS_ASIDE: noted.replacen('{', r#"{"externalIPs":[],"#, 1)});
        let aside = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"annotations": annotations}});
        assert_eq!(restore(&aside).unwrap()["spec"], serde_json::from_str::<Value>(noted).unwrap());
    }
}
