//! Gets the bytes of a module or an asset from its source, and checks them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;
use trimtab_cluster::{Cluster, Filter, Listener, Url};
use trimtab_contract::{digest, is_digest};
use trimtab_sandbox::MAX_MODULE_BYTES;
use trimtab_spec::{ConfigMapKey, Location, Source};

use super::oci::{self, Content};
use super::{
    FileWatch, ModuleCache, Registry, SourceWatch, chart_repository, download, folder, kept, pull_secrets, read_module,
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(300);

/// Where a Reconciler is defined, which decides the sources that it may use.
#[derive(Clone, Debug)]
pub enum Origin {
    File,
    Cluster { plugin_dir: Option<PathBuf>, host_namespace: String },
}

pub struct Fetcher {
    pub cache: ModuleCache,
    pub cluster: Arc<Cluster>,
    pub origin: Origin,
}

impl Fetcher {
    /// Whoever can change an unpinned source chooses the code, so a Reconciler in the cluster is restricted.
    pub fn check(&self, path: &str, location: &Location) -> Result<()> {
        let Origin::Cluster { plugin_dir, host_namespace } = &self.origin else { return Ok(()) };
        match location.source()? {
            Source::File(_) => ensure!(plugin_dir.is_some(), "{path}.file needs --plugin-dir on the host"),
            Source::Url(_) => ensure!(location.pin().is_some(), "{path}.url needs sha256"),
            Source::ConfigMap(source) => ensure!(
                location.pin().is_some() || source.namespace == *host_namespace,
                "{path}.configMap needs sha256, since it is outside the host's namespace, {host_namespace}"
            ),
            Source::Oci(_) | Source::Helm(..) => {}
        }
        Ok(())
    }

    /// What the source offers now, and its location pinned to that.
    pub async fn fetch(&self, location: &Location, content: Content) -> Result<(Vec<u8>, Location)> {
        let mut pinned = location.clone();
        let cached = || location.pin().and_then(|pin| self.cache.module(&pin));
        let bytes = match location.source()? {
            Source::File(file) => {
                let (path, within) = (self.resolve(file)?, self.plugin_dir()?);
                let read = move || match content == Content::Asset && path.is_dir() {
                    true => folder::archive(&path, within.as_deref().map(|folder| (folder, "--plugin-dir")), |_| true),
                    false => read_module(&path),
                };
                tokio::task::spawn_blocking(read).await??
            }
            Source::ConfigMap(source) => self.read_config_map(source).await?,
            Source::Url(_) | Source::Helm(..) if let Some(bytes) = cached() => bytes,
            Source::Url(url) => download::get(url, MAX_MODULE_BYTES).await?,
            Source::Helm(repository, chart) => {
                let (archive, version) = chart_repository::pull(&repository, chart, &self.cache).await?;
                pinned.helm.iter_mut().for_each(|chart| chart.version.clone_from(&version));
                archive
            }
            Source::Oci(reference) => {
                let secrets = pull_secrets(&self.cluster.api, &location.pull_secrets).await?;
                let registry = Registry::open(&reference, location.plain_http, secrets).await?;
                let (bytes, manifest) =
                    oci::pull(&registry, &reference, (content, location.pin()), &location.public_keys()?, &self.cache)
                        .await?;
                pinned.oci = Some(reference.at(&manifest).to_string());
                bytes
            }
        };
        pinned.sha256 = digest(&bytes);
        let field = if content == Content::Module { "spec.plugin.sha256" } else { "its sha256" };
        ensure!(
            location.pin().is_none_or(|pin| pin == pinned.sha256),
            "its digest is {}, which is not {field}",
            pinned.sha256
        );
        Ok((bytes, pinned))
    }

    /// A file that was offered earlier: from the cache, or else from its source, or else from the copy in the cluster.
    pub async fn recall(&self, pinned: &Location, content: Content) -> Result<Vec<u8>> {
        let (cache, digest) = (self.cache.clone(), pinned.sha256.clone());
        if let Some(bytes) = tokio::task::spawn_blocking(move || cache.module(&digest)).await? {
            return Ok(bytes);
        }
        ensure!(is_digest(&pinned.sha256), "the status names no digest");
        let fetched = self.fetch(pinned, content).await.with_context(|| cannot_load(pinned, content));
        let bytes = match (fetched, self.host_namespace().filter(|_| kept::is_needed_for(pinned))) {
            (Err(error), Some(namespace)) => match kept::read(&self.cluster.api, namespace, &pinned.sha256).await {
                Ok(copy) => copy.ok_or(error)?,
                Err(fault) => bail!("{error:#}; nor its copy in the namespace {namespace}: {fault:#}"),
            },
            (fetched, _) => fetched?.0,
        };
        self.keep(pinned, &bytes);
        Ok(bytes)
    }

    pub fn keep(&self, pinned: &Location, bytes: &[u8]) {
        if self.is_cached(pinned) {
            self.cache.keep_module(&pinned.sha256, bytes);
        }
    }

    /// A Reconciler from a file never needs an earlier version of another file.
    pub fn is_cached(&self, location: &Location) -> bool {
        !matches!(self.origin, Origin::File) || location.file.is_none()
    }

    /// Where the modules of Reconcilers in the cluster are kept.
    pub fn host_namespace(&self) -> Option<&str> {
        if let Origin::Cluster { host_namespace, .. } = &self.origin { Some(host_namespace) } else { None }
    }

    /// Call it before reading the source, so that no change is missed.
    pub async fn watch(&self, location: &Location) -> Option<SourceWatch> {
        let interval = location.interval.map_or(DEFAULT_INTERVAL, |interval| interval.0);
        let polled = SourceWatch::Until(Instant::now() + interval.mul_f64(0.9 + fastrand::f64() / 10.0));
        match location.source().ok()? {
            Source::File(file) => Some(SourceWatch::File(FileWatch::new([self.place(file)]))),
            Source::Oci(reference) => reference.digest.is_none().then_some(polled),
            Source::Url(_) | Source::Helm(..) => location.pin().is_none().then_some(polled),
            Source::ConfigMap(source) => {
                let Ok(Some(info)) = self.cluster.discovery.kind_if_served("v1", "ConfigMap").await else {
                    return Some(polled);
                };
                let watches = self.cluster.watches.open(
                    &info,
                    Some([source.namespace.clone()].into()),
                    Filter::Named(source.name.clone()),
                );
                watches.started().await;
                let changed = Arc::new(Notify::new());
                let notify = changed.clone();
                let listener: Arc<Listener> = Arc::new(move |_| notify.notify_one());
                watches.listen(&listener);
                Some(SourceWatch::ConfigMap { changed, _watches: watches, _listener: listener })
            }
        }
    }

    fn place(&self, file: &Path) -> PathBuf {
        match &self.origin {
            Origin::Cluster { plugin_dir: Some(folder), .. } => folder.join(file),
            _ => file.to_owned(),
        }
    }

    /// The folder that files must be in, if there is one.
    fn plugin_dir(&self) -> Result<Option<PathBuf>> {
        let Origin::Cluster { plugin_dir, .. } = &self.origin else { return Ok(None) };
        Ok(Some(
            plugin_dir.as_ref().context("it needs --plugin-dir")?.canonicalize().context("cannot open --plugin-dir")?,
        ))
    }

    pub fn resolve(&self, file: &Path) -> Result<PathBuf> {
        let Some(folder) = self.plugin_dir()? else { return Ok(file.to_owned()) };
        // Both cases give the same error, so that a Reconciler cannot learn which other files exist.
        self.place(file)
            .canonicalize()
            .ok()
            .filter(|path| path.starts_with(folder))
            .context("there is no such file under --plugin-dir")
    }

    async fn read_config_map(&self, ConfigMapKey { namespace, name, key }: &ConfigMapKey) -> Result<Vec<u8>> {
        let url = Url::group("v1").segment("namespaces").segment(namespace).segment("configmaps").segment(name);
        let config_map: Value = self.cluster.api.get(&url).await?.context("there is no such ConfigMap")?;
        if let Some(text) = config_map["data"][key].as_str() {
            return Ok(text.into());
        }
        let encoded = config_map["binaryData"][key].as_str().context("it has no such key")?;
        Ok(base64::engine::general_purpose::STANDARD.decode(encoded)?)
    }
}

pub fn cannot_load(location: &Location, content: Content) -> String {
    let source = location.source().map(|source| source.to_string()).unwrap_or_default();
    format!("cannot load the {} {source}", if content == Content::Module { "plugin" } else { "asset" })
}
