//! The flags that say where Reconcilers are.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use trimtab_cluster::Cluster;
use trimtab_plugins::{Loader, Origin};
use trimtab_spec::Reconciler;

use super::hosts::host_namespace;
use crate::supervisor::{Files, Writers};
use crate::whitebox::Config;

#[derive(clap::Args)]
pub struct InFiles {
    /// A file of Reconcilers; - is stdin
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A Whitebox Controller configuration
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl InFiles {
    pub fn are_given(&self) -> bool {
        !self.files.is_empty() || self.config.is_some()
    }

    /// Waits until no process has the files open for writing.
    pub async fn closed(&self) {
        Writers::new().closed(&Vec::from_iter(self.files.iter().chain(&self.config).cloned())).await;
    }

    pub fn read(&self) -> Result<(Files, Option<Config>)> {
        let config = self.config.as_deref().map(Config::read).transpose()?;
        Ok((Files::read(&self.files, config.as_ref())?, config))
    }
}

/// With no file, they are those in the cluster.
#[derive(clap::Args)]
pub struct Reconcilers {
    #[command(flatten)]
    pub files: InFiles,
    /// The folder from which Reconcilers in the cluster may name a file
    #[arg(long, value_name = "DIR")]
    plugin_dir: Option<PathBuf>,
    /// The namespace where modules are kept, and whose ConfigMaps need no sha256 [default: the host's, else the context's]
    #[arg(long, value_name = "NS")]
    host_namespace: Option<String>,
}

impl Reconcilers {
    pub fn host_namespace<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        self.host_namespace.as_deref().unwrap_or(cluster.api.default_namespace())
    }

    pub fn loader(&self, cluster: &Arc<Cluster>) -> Result<Loader> {
        let in_cluster = self.origin(self.host_namespace(cluster));
        Loader::new(cluster.clone(), if self.files.are_given() { Origin::File } else { in_cluster })
    }

    /// For a command that is no host itself.
    pub async fn loader_beside_host(&self, cluster: &Arc<Cluster>) -> Result<Loader> {
        if self.files.are_given() { self.loader(cluster) } else { self.loader_of_kept(cluster).await }
    }

    /// It gets the modules that the host has kept in the cluster.
    pub async fn loader_of_kept(&self, cluster: &Arc<Cluster>) -> Result<Loader> {
        let found = if self.host_namespace.is_none() { host_namespace(&cluster.api).await } else { None };
        Loader::new(cluster.clone(), self.origin(found.as_deref().unwrap_or(self.host_namespace(cluster))))
    }

    fn origin(&self, host_namespace: &str) -> Origin {
        Origin::Cluster { plugin_dir: self.plugin_dir.clone(), host_namespace: host_namespace.into() }
    }
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Consent {
    /// Call exec and http handlers, although they may have effects of their own
    #[arg(long)]
    call_handlers: bool,
}

impl Consent {
    /// The Reconcilers in these files, if all may be called.
    pub fn read(self, files: &[PathBuf]) -> Result<Vec<Reconciler>> {
        let reconcilers = Files::read(files, None)?.reconcilers();
        reconcilers.iter().try_for_each(|reconciler| self.check(reconciler)).map(|()| reconcilers)
    }

    pub fn check(self, reconciler: &Reconciler) -> Result<()> {
        let is_safe = self.call_handlers || !reconciler.spec.plugin.is_unconfined();
        ensure!(
            is_safe,
            "its handler runs outside the sandbox, where a call may have effects; --call-handlers allows it"
        );
        Ok(())
    }
}
