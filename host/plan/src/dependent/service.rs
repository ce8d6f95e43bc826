//! What the replacement of a Service must know of the old one.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;

use crate::Object;

/// The addresses that a Service names.
pub fn cluster_ips(object: &Value) -> BTreeSet<IpAddr> {
    let named = object["spec"]["clusterIPs"].items().iter().chain([&object["spec"]["clusterIP"]]);
    named.filter_map(|ip| ip.text().parse().ok()).collect()
}
