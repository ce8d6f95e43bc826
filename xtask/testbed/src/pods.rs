//! A control plane that runs pods. kwok plays the kubelet, so no container starts.

use anyhow::{Context, Result};
use trimtab_local::{ControlPlane, FLAGS_FOR_PODS, find_program, run_pods};

use crate::kubelet;
use crate::tools::{kubernetes_folder, kwok, programs};

/// Like [`control_plane`](crate::control_plane), with one Node, the scheduler and the workload controllers.
/// A pod is ready at once, unless one of its images has `broken` in its name: that pod stays `Pending`.
pub fn control_plane_with_pods() -> Result<ControlPlane> {
    let (folders, kwok) = ([kubernetes_folder()?], kwok()?);
    let find = |name| find_program(name, &folders).with_context(|| format!("{name} is not installed"));
    let plane = ControlPlane::start(&programs()?, FLAGS_FOR_PODS)?;
    run_pods(&plane, &find("kube-scheduler")?, &find("kube-controller-manager")?, || kubelet::start(&plane, &kwok))?;
    Ok(plane)
}
