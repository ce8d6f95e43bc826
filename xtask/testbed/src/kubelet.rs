//! kwok as the kubelet: it gives pods their loopback addresses, forwards their ports and runs their commands.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_local::ControlPlane;

const GROUP: &str = "kwok.x-k8s.io";

pub(crate) fn start(plane: &ControlPlane, kwok: &Path) -> Result<()> {
    fs::write(plane.path("kwok.yaml"), include_str!("kwok.yaml"))?;
    let crds = ["PortForward", "Exec"].map(|kind| {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{GROUP}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {
                "group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
            },
        })
    });
    apply(plane, &json!({"apiVersion": "v1", "kind": "List", "items": crds}))?;
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let flags = [
        "--kubeconfig=kubeconfig",
        "--config=kwok.yaml",
        "--manage-all-nodes",
        // Pods of two clusters on one machine may listen on the same port.
        &format!("--cidr=127.{}.{}.1/20", fastrand::u8(1..255), fastrand::u8(0..16) * 16),
        "--node-ip=127.0.0.1",
        &format!("--node-port={port}"),
        &format!("--server-address=127.0.0.1:{port}"),
        "--enable-crds=PortForward,Exec",
    ];
    plane.add(kwok, &flags)
}

/// Forwards these ports, and no others, to the pod's address.
pub fn forward_ports(plane: &ControlPlane, pod: &Value, ports: &[u16]) -> Result<()> {
    let forward = |port| json!({"ports": [port], "target": {"address": pod["status"]["podIP"], "port": port}});
    configure(plane, "PortForward", pod, json!({"forwards": Value::from_iter(ports.iter().map(forward))}))
}

/// The pod's commands run on this machine.
pub fn allow_commands(plane: &ControlPlane, pod: &Value) -> Result<()> {
    configure(plane, "Exec", pod, json!({"execs": [{"local": {}}]}))
}

fn configure(plane: &ControlPlane, kind: &str, pod: &Value, spec: Value) -> Result<()> {
    let metadata = json!({"namespace": pod["metadata"]["namespace"], "name": pod["metadata"]["name"]});
    apply(plane, &json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": kind, "metadata": metadata, "spec": spec}))
}

pub(crate) fn apply(plane: &ControlPlane, object: &Value) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(plane.path(""))?;
    write!(file, "{object}")?;
    plane.ask(&["apply", "--server-side", "--validate=false", "-f", &file.path().display().to_string()]).map(drop)
}
