//! A control plane that runs pods. kwok plays the kubelet, so no container starts.

use std::fs;

use anyhow::{Context, Result};
use trimtab_local::{ControlPlane, find_program, wait_for};

use crate::kubelet;
use crate::tools::{kubernetes_folder, kwok, programs};

const SERVER_FLAGS: &[&str] = &[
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

/// Like [`control_plane`](crate::control_plane), with one Node, the scheduler and the workload controllers.
/// A pod is ready at once, unless one of its images has `broken` in its name: that pod stays `Pending`.
pub fn control_plane_with_pods() -> Result<ControlPlane> {
    let (folders, kwok) = ([kubernetes_folder()?], kwok()?);
    let find = |name| find_program(name, &folders).with_context(|| format!("{name} is not installed"));
    let plane = ControlPlane::start(&programs()?, SERVER_FLAGS)?;
    fs::write(plane.path("node.yaml"), NODE)?;
    plane.ask(&["create", "--validate=false", "-f", &plane.path("node.yaml").display().to_string()])?;

    kubelet::start(&plane, &kwok)?;
    plane.add(&find("kube-scheduler")?, CLIENT_FLAGS)?;
    plane.add(&find("kube-controller-manager")?, &[CLIENT_FLAGS, &[CONTROLLERS]].concat())?;
    wait_for("the Node", || {
        plane.check_additions()?;
        Ok((plane.ask(&["get", "node/node", "-o", "jsonpath={.status.phase}"])? == "Running").then_some(()))
    })?;
    Ok(plane)
}
