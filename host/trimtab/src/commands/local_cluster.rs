//! The throw-away cluster of `trimtab dev`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Result, ensure};
use tokio::process::Command;
use tracing::{info, warn};
use trimtab_local::{ControlPlane, FLAGS_FOR_PODS, Programs, run_pods};

use crate::project::{Project, step};

/// With these, kwok opens no port.
const KWOK_FLAGS: [&str; 4] =
    ["--kubeconfig=kubeconfig", "--manage-all-nodes", "--cidr=127.1.0.1/16", "--node-ip=127.0.0.1"];

pub struct LocalCluster {
    plane: ControlPlane,
    programs: Programs,
    settings: Settings,
}

/// A file of variables for a shell to source. It is removed with the cluster.
struct Settings(PathBuf);

impl Drop for Settings {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl LocalCluster {
    pub async fn start(project: &Project, fetches: bool) -> Result<Self> {
        if fetches && Programs::find().is_err() {
            let mut install = Command::from(Programs::installation()?);
            let installing = install.stdin(Stdio::null()).stdout(std::io::stderr()).kill_on_drop(true).status();
            let status = step("fetching a control plane", installing).await?;
            ensure!(status.success(), "cannot fetch a control plane ({status})");
        }
        let (programs, settings) = (Programs::find()?, project.workshop()?.join("env"));
        let _ = fs::remove_file(&settings);
        info!("starting a local control plane");
        let start = move || Ok(Self { plane: start_plane(&programs)?, programs, settings: Settings(settings) });
        tokio::task::spawn_blocking(start).await?
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.plane.kubeconfig()
    }

    /// The garbage collector starts after the CRD is applied, so that it knows the kind at once.
    pub fn open(mut self) -> Result<Self> {
        if self.programs.controllers.is_some() {
            self.plane = self.plane.with_controllers()?;
        } else {
            warn!("kube-controller-manager is not installed, so dependents will outlast their parents");
        }
        let quoted = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
        let (kubeconfig, tools) =
            (quoted(&self.plane.kubeconfig()), quoted(self.programs.kubectl.parent().unwrap_or(Path::new("/"))));
        fs::write(&self.settings.0, format!("export KUBECONFIG={kubeconfig}\nexport PATH=\"$PATH\":{tools}\n"))?;
        info!("for kubectl, run in another terminal: . {}", quoted(&self.settings.0));
        Ok(self)
    }
}

fn start_plane(programs: &Programs) -> Result<ControlPlane> {
    let Programs { kwok: Some(kwok), scheduler: Some(scheduler), controllers: Some(controllers), .. } = programs else {
        info!("workloads get no pods, since kwok, kube-scheduler and kube-controller-manager are not all installed");
        return ControlPlane::start(programs, &[]);
    };
    let plane = ControlPlane::start(programs, FLAGS_FOR_PODS)?;
    run_pods(&plane, scheduler, controllers, || plane.add(kwok, &KWOK_FLAGS))?;
    info!("kwok plays the kubelet: pods become ready, and no container starts");
    Ok(plane)
}
