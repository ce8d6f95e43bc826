//! etcd, kube-apiserver and kube-controller-manager on loopback.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use crate::{Process, Scratch, kubernetes_tool, wait_for};

/// A cluster with no nodes. Dropping it stops its processes and removes its files.
pub struct ControlPlane {
    processes: Vec<Process>,
    folder: Scratch,
    kubectl: PathBuf,
}

impl ControlPlane {
    /// Starts an API server with no controllers.
    pub fn start() -> Result<Self> {
        // Another process can take a port between our choosing it and the server's binding it.
        match Self::start_once() {
            Err(error) if error.to_string().contains("address already in use") => Self::start_once(),
            started => started,
        }
    }

    fn start_once() -> Result<Self> {
        let mut plane = Self { processes: Vec::new(), folder: Scratch::new()?, kubectl: kubernetes_tool("kubectl")? };
        let [etcd, peer, server] = free_ports()?;
        let (etcd, peer) = (format!("http://127.0.0.1:{etcd}"), format!("http://127.0.0.1:{peer}"));
        plane.write_credentials(server)?;

        plane.spawn(
            "etcd",
            &[
                "--data-dir=etcd",
                "--unsafe-no-fsync",
                &format!("--listen-client-urls={etcd}"),
                &format!("--advertise-client-urls={etcd}"),
                &format!("--listen-peer-urls={peer}"),
                &format!("--initial-advertise-peer-urls={peer}"),
                &format!("--initial-cluster=default={peer}"),
            ],
        )?;
        plane.spawn(
            "kube-apiserver",
            &[
                &format!("--etcd-servers={etcd}"),
                &format!("--secure-port={server}"),
                &format!("--service-account-issuer=https://127.0.0.1:{server}"),
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--cert-dir=certs",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--service-cluster-ip-range=10.0.0.0/16",
                "--service-account-key-file=accounts.pub",
                "--service-account-signing-key-file=accounts.key",
                "--disable-admission-plugins=ServiceAccount",
            ],
        )?;
        wait_for("the API server", || {
            for process in &mut plane.processes {
                if let Some(status) = process.exited()? {
                    bail!("the control plane stopped ({status}):\n{}", process.log());
                }
            }
            let ready = plane.kubectl().args(["get", "--raw", "/readyz"]).output()?.status.success();
            Ok(ready.then_some(()))
        })?;
        Ok(plane)
    }

    /// Adds garbage collection, the removal of namespaces and the aggregation of roles.
    pub fn with_controllers(mut self) -> Result<Self> {
        self.spawn(
            "kube-controller-manager",
            &[
                "--kubeconfig=kubeconfig",
                "--secure-port=0",
                "--leader-elect=false",
                "--controllers=garbagecollector,namespace,clusterrole-aggregation",
            ],
        )?;
        Ok(self)
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    /// A `kubectl` that leaves the user's configuration and cache alone.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(&self.kubectl);
        command.arg("--kubeconfig").arg(self.kubeconfig()).arg("--cache-dir").arg(self.folder.join("kubectl"));
        command.env("KUBERC", "off");
        command
    }

    /// What `kubectl` prints, if it succeeds.
    pub fn ask(&self, arguments: &[&str]) -> Result<String> {
        let output = self.kubectl().args(arguments).output()?;
        ensure!(
            output.status.success(),
            "kubectl {}: {}",
            arguments.join(" "),
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn spawn(&mut self, tool: &str, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(kubernetes_tool(tool)?);
        command.args(arguments).current_dir(self.folder.join("."));
        self.processes.push(Process::spawn(&mut command, &self.folder.join(&format!("{tool}.log")))?);
        Ok(())
    }

    fn write_credentials(&self, port: u16) -> Result<()> {
        let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        fs::write(self.folder.join("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
        let key = rcgen::KeyPair::generate()?;
        fs::write(self.folder.join("accounts.key"), key.serialize_pem())?;
        fs::write(self.folder.join("accounts.pub"), key.public_key_pem())?;
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "clusters": [{"name": "local", "cluster": {
                "server": format!("https://127.0.0.1:{port}"),
                "certificate-authority": self.folder.join("certs/apiserver.crt"),
            }}],
        });
        Ok(fs::write(self.kubeconfig(), kubeconfig.to_string())?)
    }
}

fn free_ports() -> Result<[u16; 3]> {
    let bind = || TcpListener::bind("127.0.0.1:0");
    let (first, second, third) = (bind()?, bind()?, bind()?);
    Ok([first.local_addr()?.port(), second.local_addr()?.port(), third.local_addr()?.port()])
}
