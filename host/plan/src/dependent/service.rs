//! What the replacement or successor of a Service must know of the old one.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;

use crate::{GroupKind, Object};

/// The addresses that a Service names.
pub fn cluster_ips(object: &Value) -> BTreeSet<IpAddr> {
    let named = object["spec"]["clusterIPs"].items().iter().chain([&object["spec"]["clusterIP"]]);
    named.filter_map(|ip| ip.text().parse().ok()).collect()
}

/// The node ports and cluster IPs of Services, which only one can have at a time.
#[derive(Debug, Default, PartialEq)]
pub struct Allocations {
    pub ports: BTreeSet<u64>,
    pub ips: BTreeSet<IpAddr>,
}

impl Allocations {
    pub fn of<'v>(objects: impl IntoIterator<Item = &'v Value>) -> Self {
        let mut all = Self::default();
        for service in objects.into_iter().filter(|object| GroupKind::of(object).is("", "Service")) {
            let spec = &service["spec"];
            let ports =
                spec["ports"].items().iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
            all.ports.extend(ports.filter_map(Value::as_u64).filter(|port| *port != 0));
            all.ips.extend(cluster_ips(service));
        }
        all
    }

    pub fn overlap(&self, other: &Self) -> bool {
        !(self.ports.is_disjoint(&other.ports) && self.ips.is_disjoint(&other.ips))
    }

    /// Whether its other node ports are in the default range. The server's dry run does not check that.
    pub fn are_in_range_besides(&self, held: &Self) -> bool {
        self.ports.iter().all(|port| held.ports.contains(port) || (30_000..=32_767).contains(port))
    }

    /// The Service without these node ports, so that the server picks others.
    pub fn without_ports(&self, mut service: Value) -> Value {
        let is_taken = |port: &Value| port.as_u64().is_some_and(|port| self.ports.contains(&port));
        if let Some(Value::Object(spec)) = service.get_mut("spec") {
            spec.retain(|name, value| name != "healthCheckNodePort" || !is_taken(value));
            let ports = spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
            for port in ports.filter_map(Value::as_object_mut) {
                port.retain(|name, value| name != "nodePort" || !is_taken(value));
            }
        }
        service
    }
}
