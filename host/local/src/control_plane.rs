//! etcd, kube-apiserver and kube-controller-manager on loopback.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use crate::{Process, Programs, Scratch, wait_for};

/// A cluster with no nodes. Dropping it stops its processes and removes its files.
pub struct ControlPlane {
    additions: Mutex<Vec<Addition>>,
    etcd: Mutex<Option<Process>>,
    controllers: Mutex<Option<Process>>,
    server: Mutex<Option<Process>>,
    folder: Scratch,
    programs: Programs,
    ports: [u16; 3],
    server_flags: Vec<String>,
}

struct Addition {
    program: PathBuf,
    flags: Vec<String>,
    process: Process,
}

impl ControlPlane {
    /// Starts an API server with no controllers.
    pub fn start(programs: &Programs, server_flags: &[&str]) -> Result<Self> {
        // Another process can take a port between our choosing it and the server's binding it.
        match Self::start_once(programs, server_flags) {
            Err(error) if error.to_string().contains("address already in use") => {
                Self::start_once(programs, server_flags)
            }
            started => started,
        }
    }

    fn start_once(programs: &Programs, server_flags: &[&str]) -> Result<Self> {
        let plane = Self {
            additions: Mutex::default(),
            etcd: Mutex::default(),
            controllers: Mutex::default(),
            server: Mutex::default(),
            folder: Scratch::new()?,
            programs: programs.clone(),
            ports: free_ports()?,
            server_flags: server_flags.iter().copied().map(String::from).collect(),
        };
        plane.write_credentials()?;
        plane.start_etcd()?;
        plane.restart_server()?;
        Ok(plane)
    }

    fn start_etcd(&self) -> Result<()> {
        let (etcd, peer) = (self.etcd_url(), format!("http://127.0.0.1:{}", self.ports[1]));
        let flags = [
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            &format!("--listen-client-urls={etcd}"),
            &format!("--advertise-client-urls={etcd}"),
            &format!("--listen-peer-urls={peer}"),
            &format!("--initial-advertise-peer-urls={peer}"),
            &format!("--initial-cluster=default={peer}"),
        ];
        *slot(&self.etcd) = Some(self.spawn(&self.programs.etcd, &flags)?);
        Ok(())
    }

    /// Stops everything, hands over etcd's data folder, as for a backup or a restore, and starts it all again.
    pub fn while_stopped(&self, action: impl FnOnce(&Path)) -> Result<()> {
        let had_controllers = slot(&self.controllers).take().is_some();
        let additions = Vec::from_iter(slot(&self.additions).drain(..).map(|added| (added.program, added.flags)));
        self.stop_server();
        if let Some(mut etcd) = slot(&self.etcd).take() {
            etcd.signal(rustix::process::Signal::TERM)?;
            wait_for("etcd to stop", || etcd.exited())?;
        }
        action(&self.folder.join("etcd"));
        self.start_etcd()?;
        self.restart_server()?;
        for (program, flags) in additions {
            self.add(&program, &Vec::from_iter(flags.iter().map(String::as_str)))?;
        }
        if had_controllers { self.restart_controllers() } else { Ok(()) }
    }

    /// Stops every process, for an owner that cannot drop this.
    pub fn stop(&self) {
        slot(&self.additions).clear();
        slot(&self.controllers).take();
        self.stop_server();
        slot(&self.etcd).take();
    }

    fn stop_server(&self) {
        slot(&self.server).take();
    }

    /// Kills the API server if it runs, starts it, and waits until it is ready.
    pub fn restart_server(&self) -> Result<()> {
        let mut server = slot(&self.server);
        *server = None;
        let port = self.ports[2];
        let flags = [
            &format!("--etcd-servers={}", self.etcd_url()),
            &format!("--secure-port={port}"),
            &format!("--service-account-issuer=https://127.0.0.1:{port}"),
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
        ];
        let flags: Vec<&str> = flags.into_iter().chain(self.server_flags.iter().map(String::as_str)).collect();
        let server = server.insert(self.spawn(&self.programs.server, &flags)?);
        wait_for("the API server", || {
            if let Some(status) = server.exited()? {
                let end = |log: String| log[log.floor_char_boundary(log.len().saturating_sub(1000))..].to_owned();
                bail!(
                    "the API server stopped ({status}): {}\netcd: {}",
                    end(server.log()),
                    end(slot(&self.etcd).as_ref().map(Process::log).unwrap_or_default())
                );
            }
            Ok(self.ask(&["get", "--raw", "/readyz"]).ok().map(drop))
        })
    }

    /// Adds garbage collection, the removal of namespaces and the aggregation of roles.
    pub fn with_controllers(self) -> Result<Self> {
        self.restart_controllers().map(|()| self)
    }

    /// They then know every kind at once, which otherwise takes up to 30 seconds.
    pub fn restart_controllers(&self) -> Result<()> {
        let program = self.programs.controllers.as_ref().context("kube-controller-manager is not installed")?;
        let flags = [
            "--kubeconfig=kubeconfig",
            "--secure-port=0",
            "--leader-elect=false",
            // As on real clusters. The retention policy knows the garbage collector by its account.
            "--use-service-account-credentials",
            "--controllers=garbagecollector,namespace,clusterrole-aggregation",
        ];
        *slot(&self.controllers) = Some(self.spawn(program, &flags)?);
        Ok(())
    }

    /// Runs one more program as a part of the cluster, in the folder that holds `kubeconfig`.
    pub fn add(&self, program: &Path, flags: &[&str]) -> Result<()> {
        let process = self.spawn(program, flags)?;
        let flags = flags.iter().copied().map(String::from).collect();
        slot(&self.additions).push(Addition { program: program.to_owned(), flags, process });
        Ok(())
    }

    /// Fails if an added program has stopped.
    pub(crate) fn check_additions(&self) -> Result<()> {
        for Addition { program, process, .. } in slot(&self.additions).iter_mut() {
            if let Some(status) = process.exited()? {
                bail!("{} stopped ({status}): {}", program.display(), process.log());
            }
        }
        Ok(())
    }

    /// A file in the cluster's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// etcd's address, which also takes JSON under `/v3`.
    pub fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports[0])
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    /// A `kubectl` that leaves the user's configuration and cache alone.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(&self.programs.kubectl);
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

    fn spawn(&self, program: &Path, arguments: &[&str]) -> Result<Process> {
        let mut command = Command::new(program);
        // In a group of its own it outlasts Ctrl-C for as long as its owner needs it.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        // kwok would otherwise read the user's own configuration too.
        command.env("KWOK_WORKDIR", self.folder.join("kwok"));
        let log = format!("{}.log", program.file_name().unwrap_or_default().display());
        Process::spawn(command.args(arguments).current_dir(self.folder.join(".")), &self.folder.join(&log))
    }

    fn write_credentials(&self) -> Result<()> {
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
                "server": format!("https://127.0.0.1:{}", self.ports[2]),
                "certificate-authority": self.folder.join("certs/apiserver.crt"),
            }}],
        });
        Ok(fs::write(self.kubeconfig(), kubeconfig.to_string())?)
    }
}

fn slot<T>(process: &Mutex<T>) -> MutexGuard<'_, T> {
    process.lock().unwrap_or_else(PoisonError::into_inner)
}

fn free_ports() -> Result<[u16; 3]> {
    let bind = || TcpListener::bind("127.0.0.1:0");
    let (first, second, third) = (bind()?, bind()?, bind()?);
    Ok([first.local_addr()?.port(), second.local_addr()?.port(), third.local_addr()?.port()])
}
