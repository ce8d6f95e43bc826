//! One Node, the scheduler and the workload controllers. kwok plays the kubelet, so no container starts.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::{ControlPlane, wait_for};

/// For the API server of a cluster that is to run pods.
pub const FLAGS_FOR_PODS: &[&str] = &[
    // With it and etcd 3.4, kwok's watches fail.
    "--feature-gates=WatchList=false",
    // The Node's name is not one to look up.
    "--kubelet-preferred-address-types=InternalIP",
    // No controller is here to lift the `not-ready` taint.
    "--disable-admission-plugins=TaintNodesByCondition",
];
const CLIENT_FLAGS: &[&str] = &[
    "--kubeconfig=kubeconfig",
    "--secure-port=0",
    "--leader-elect=false",
    "--kube-api-qps=1000",
    "--kube-api-burst=1000",
];
/// Without `endpointslice`, because the server refuses loopback addresses there.
const CONTROLLERS: &str = "--controllers=deployment,replicaset,statefulset,daemonset,job,disruption,\
    persistentvolume-binder,pv-protection,pvc-protection";
const NODE: &str = "\
apiVersion: v1
kind: Node
metadata: {name: node, labels: {kubernetes.io/hostname: node, kubernetes.io/os: linux}}
status:
  capacity: &room {cpu: 10k, memory: 100Ti, ephemeral-storage: 100Ti, pods: 10k}
  allocatable: *room
";

/// `start_kubelet` adds kwok to the control plane.
pub fn run_pods(
    plane: &ControlPlane,
    scheduler: &Path,
    controllers: &Path,
    start_kubelet: impl FnOnce() -> Result<()>,
) -> Result<()> {
    fs::write(plane.path("node.yaml"), NODE)?;
    plane.ask(&["create", "--validate=false", "-f", &plane.path("node.yaml").display().to_string()])?;
    start_kubelet()?;
    plane.add(scheduler, CLIENT_FLAGS)?;
    plane.add(controllers, &[CLIENT_FLAGS, &[CONTROLLERS]].concat())?;
    wait_for("the Node", || {
        plane.check_additions()?;
        Ok((plane.ask(&["get", "node/node", "-o", "jsonpath={.status.phase}"])? == "Running").then_some(()))
    })
}
