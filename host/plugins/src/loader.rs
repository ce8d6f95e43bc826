//! Gets modules from their sources, checks them, and has them compiled.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::Notify;
use tokio::time::Instant;
use trimtab_cluster::{Cluster, Filter, Listener, Url};
use trimtab_contract::{digest, is_digest};
use trimtab_controller::Plugin;
use trimtab_sandbox::{CompiledPlugin, Determinism, MAX_MODULE_BYTES, Sandbox};
use trimtab_spec::{ConfigMapKey, PluginSpec, Record, Source};

use crate::module::{Code, Module};
use crate::sources::{FileWatch, ModuleCache, Registry, SourceWatch, download, kept, pull, pull_secrets, read_module};
use crate::transports::{Handler, Service};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(300);
const NO_EXEC: &str = "spec.plugin.exec works only in a file";

/// Where a Reconciler is defined, which decides the sources that it may use.
#[derive(Clone, Debug)]
pub enum Origin {
    File,
    Cluster { plugin_dir: Option<PathBuf>, host_namespace: String },
}

pub struct Loader {
    sandbox: Sandbox,
    cache: ModuleCache,
    cluster: Arc<Cluster>,
    origin: Origin,
}

impl Loader {
    pub fn new(cluster: Arc<Cluster>, origin: Origin) -> Result<Self> {
        let sandbox = sandbox(if cluster.api.is_offline() { Determinism::Fixed } else { Determinism::Real })?;
        Ok(Self { cache: ModuleCache::new(sandbox.cache_folder()), sandbox, cluster, origin })
    }

    /// Whoever can change an unpinned source chooses the code, so a Reconciler in the cluster is restricted.
    pub fn check(&self, spec: &PluginSpec) -> Result<()> {
        let Origin::Cluster { plugin_dir, host_namespace } = &self.origin else { return Ok(()) };
        match spec.source()? {
            Source::File(_) => ensure!(plugin_dir.is_some(), "spec.plugin.file needs --plugin-dir on the host"),
            Source::Url(_) => ensure!(spec.pin().is_some(), "spec.plugin.url needs sha256"),
            Source::ConfigMap(source) => ensure!(
                spec.pin().is_some() || source.namespace == *host_namespace,
                "spec.plugin.configMap needs sha256, since it is outside the host's namespace, {host_namespace}"
            ),
            Source::Exec(_) => bail!(NO_EXEC),
            Source::Oci(_) | Source::Http(_) => {}
        }
        Ok(())
    }

    /// The module that the source offers now.
    pub async fn offered(&self, spec: &PluginSpec) -> Result<(Record, Module)> {
        let source = spec.source()?;
        let loaded = self.load(spec, &source).await;
        let (mut module, pinned) = loaded.with_context(|| format!("cannot load the plugin {source}"))?;
        if let Some(finalizer) = spec.whitebox.as_ref().and_then(|options| options.finalizer.as_ref()) {
            module.finalizer = Some(Arc::new(Box::pin(self.offered(finalizer)).await?.1));
        }
        let digest = module.digest().to_owned();
        let record = Record {
            finalizes: module.abilities().finalizes,
            source: PluginSpec { sha256: digest.clone(), ..pinned },
            digest,
        };
        Ok((record, module))
    }

    /// Returns the module, and its source pinned to this version.
    async fn load(&self, spec: &PluginSpec, source: &Source<'_>) -> Result<(Module, PluginSpec)> {
        let unconfined = |handler| {
            let digest = digest(&serde_json::to_vec(&(&spec.exec, &spec.http))?);
            Ok((Module::new(Code::Handler(handler), &digest, spec)?, spec.clone()))
        };
        match source {
            // A source may also come from a status, which `check` has not seen.
            Source::Exec(_) if !matches!(self.origin, Origin::File) => bail!(NO_EXEC),
            Source::Exec(exec) => return unconfined(Handler::Process(Arc::new((*exec).clone()))),
            Source::Http(http) => {
                return unconfined(Handler::Service(Arc::new(Service::new(http, |file| self.resolve(file))?)));
            }
            _ => {}
        }
        let (wasm, digest, pinned) = self.fetch(spec, source).await?;
        let module = Module::new(self.sandbox.load(&wasm).await?.into(), &digest, spec)?;
        if self.is_cached(source) {
            self.cache.keep(
                spec,
                &Record { digest, finalizes: module.abilities().finalizes, source: pinned.clone() },
                &wasm,
            );
        }
        Ok((module, pinned))
    }

    /// Returns the module's bytes, their digest, and its source pinned to this version.
    async fn fetch(&self, spec: &PluginSpec, source: &Source<'_>) -> Result<(Vec<u8>, String, PluginSpec)> {
        let mut pinned = spec.clone();
        let wasm = match source {
            Source::Exec(_) | Source::Http(_) => bail!("a handler has no module"),
            Source::File(file) => {
                let path = self.resolve(file)?;
                tokio::task::spawn_blocking(move || read_module(&path)).await??
            }
            Source::ConfigMap(source) => self.read_config_map(source).await?,
            Source::Url(url) => match spec.pin().and_then(|pin| self.cache.module(&pin)) {
                Some(wasm) => wasm,
                None => {
                    download::body(download::send(download::client()?.get(url.clone())).await?, MAX_MODULE_BYTES)
                        .await?
                }
            },
            Source::Oci(reference) => {
                let secrets = pull_secrets(&self.cluster.api, &spec.pull_secrets).await?;
                let registry = Registry::open(reference, spec.plain_http, secrets).await?;
                let (wasm, manifest) = pull(&registry, reference, &spec.public_keys()?, &self.cache).await?;
                pinned.oci = Some(reference.at(&manifest).to_string());
                wasm
            }
        };
        let digest = digest(&wasm);
        ensure!(spec.pin().is_none_or(|pin| pin == digest), "its digest is {digest}, which is not spec.plugin.sha256");
        Ok((wasm, digest, pinned))
    }

    /// Loads a module that was offered earlier.
    pub async fn recall(&self, record: &Record) -> Result<Module> {
        if record.source.whitebox.is_some() || matches!(record.source.source(), Ok(Source::Exec(_) | Source::Http(_))) {
            return Ok(self.offered(&record.source).await?.1);
        }
        let wasm = self.bytes_of(record).await?;
        Module::new(self.sandbox.load(&wasm).await?.into(), &record.digest, &record.source)
    }

    /// From the cache, or else from its source, or else from the copy in the cluster.
    pub async fn bytes_of(&self, record: &Record) -> Result<Vec<u8>> {
        let (cache, digest) = (self.cache.clone(), record.digest.clone());
        if let Some(wasm) = tokio::task::spawn_blocking(move || cache.module(&digest)).await? {
            return Ok(wasm);
        }
        ensure!(is_digest(&record.digest), "the status names no digest");
        let spec = PluginSpec { sha256: record.digest.clone(), ..record.source.clone() };
        let source = spec.source()?;
        let fetched = self.fetch(&spec, &source).await.with_context(|| format!("cannot load the plugin {source}"));
        let wasm = match (fetched, self.host_namespace().filter(|_| kept::is_needed_for(record))) {
            (Err(error), Some(namespace)) => match kept::read(&self.cluster.api, namespace, &record.digest).await {
                Ok(copy) => copy.ok_or(error)?,
                Err(fault) => bail!("{error:#}; nor its copy in the namespace {namespace}: {fault:#}"),
            },
            (fetched, _) => fetched?.0,
        };
        if self.is_cached(&source) {
            self.cache.keep_module(&record.digest, &wasm);
        }
        Ok(wasm)
    }

    /// A Reconciler from a file never needs an earlier version of a module file.
    fn is_cached(&self, source: &Source<'_>) -> bool {
        !matches!((&self.origin, source), (Origin::File, Source::File(_)))
    }

    /// Where the modules of Reconcilers in the cluster are kept.
    pub fn host_namespace(&self) -> Option<&str> {
        if let Origin::Cluster { host_namespace, .. } = &self.origin { Some(host_namespace) } else { None }
    }

    pub fn cache_folder(&self) -> &Path {
        self.sandbox.cache_folder()
    }

    /// What this source offered when it was last reachable.
    pub fn last_offered(&self, spec: &PluginSpec) -> Option<Record> {
        self.cache.last_offered(spec)
    }

    /// Call it before reading the source, so that no change is missed.
    pub async fn watch(&self, spec: &PluginSpec) -> SourceWatch {
        let interval = spec.interval.map_or(DEFAULT_INTERVAL, |interval| interval.0);
        let polled = SourceWatch::Until(Instant::now() + interval.mul_f64(0.9 + fastrand::f64() / 10.0));
        match self.check(spec).and_then(|()| spec.source()) {
            Ok(Source::File(_) | Source::Exec(_) | Source::Http(_)) => {
                let finalizer = spec.whitebox.as_ref().and_then(|options| options.finalizer.as_ref());
                let files = [spec].into_iter().chain(finalizer).filter_map(|spec| spec.file.as_ref());
                SourceWatch::File(FileWatch::new(files.map(|file| self.place(file))))
            }
            Ok(Source::Oci(reference)) if reference.digest.is_none() => polled,
            Ok(Source::Url(_)) if spec.pin().is_none() => polled,
            Ok(Source::ConfigMap(source)) => {
                let Ok(Some(info)) = self.cluster.discovery.kind_if_served("v1", "ConfigMap").await else {
                    return polled;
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
                SourceWatch::ConfigMap { changed, _watches: watches, _listener: listener }
            }
            _ => SourceWatch::Never,
        }
    }

    fn place(&self, file: &Path) -> PathBuf {
        match &self.origin {
            Origin::Cluster { plugin_dir: Some(folder), .. } => folder.join(file),
            _ => file.to_owned(),
        }
    }

    fn resolve(&self, file: &Path) -> Result<PathBuf> {
        let Origin::Cluster { plugin_dir, .. } = &self.origin else { return Ok(file.to_owned()) };
        let folder =
            plugin_dir.as_ref().context("it needs --plugin-dir")?.canonicalize().context("cannot open --plugin-dir")?;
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
        let encoded = config_map["binaryData"][key].as_str().context("its binaryData has no such key")?;
        Ok(base64::engine::general_purpose::STANDARD.decode(encoded)?)
    }
}

fn sandbox(determinism: Determinism) -> Result<Sandbox> {
    let set = |name| env::var_os(name).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let shared = || Some(set("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?.join("trimtab"));
    let folder = set("TRIMTAB_CACHE_DIR").or_else(shared).map(|folder| folder.join("modules"));
    Sandbox::new(folder.as_deref(), compiler, determinism).or_else(|error| {
        tracing::warn!("{error:#}; using a temporary folder instead");
        Sandbox::new(None, compiler, determinism)
    })
}

/// A module in a file, checked as a host would.
pub async fn load_file(path: &Path) -> Result<(Vec<u8>, Arc<CompiledPlugin>)> {
    let load = async {
        let wasm = read_module(path)?;
        let plugin = sandbox(Determinism::Real)?.load(&wasm).await?;
        anyhow::Ok((wasm, plugin))
    };
    load.await.with_context(|| format!("cannot load the plugin {}", path.display()))
}

fn compiler() -> Command {
    // Linux keeps this link to the running binary even after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg("compile-module");
    command
}
