//! Gets modules from their sources, checks them, and has them compiled.

mod cosign;
mod credentials;
mod download;
mod module;
mod oci;
mod reference;
mod registry;
mod shelf;
mod watch;

use std::env;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
pub use cosign::PublicKey;
pub use download::{is_loopback, is_outage};
pub use module::{Code, Module};
pub use oci::push;
pub use reference::{OciReference, is_digest};
pub use registry::Registry;
use serde_json::Value;
use tokio::process::Command;
use trimtab_sandbox::{Chance, MAX_MODULE_BYTES, Sandbox, digest};
pub use watch::{FileWatch, SourceWatch};

use self::shelf::Shelf;
use crate::cluster::{Cluster, Url};
use crate::handlers::{Handler, Service};
use crate::spec::{ConfigMapKey, PluginSpec, Record, Source};

const NO_EXEC: &str = "spec.plugin.exec works only in a file";

/// Where a Reconciler was written, which decides what it may name.
#[derive(Clone, Debug)]
pub enum Origin {
    File,
    Cluster { plugin_dir: Option<PathBuf>, host_namespace: String },
}

pub struct Modules {
    sandbox: Sandbox,
    shelf: Shelf,
    cluster: Arc<Cluster>,
    origin: Origin,
}

impl Modules {
    pub fn new(cluster: Arc<Cluster>, origin: Origin) -> Result<Self> {
        let sandbox = sandbox(if cluster.api.is_offline() { Chance::Fixed } else { Chance::Real })?;
        Ok(Self { shelf: Shelf::new(sandbox.cache_folder()), sandbox, cluster, origin })
    }

    /// Whoever can change an unpinned source chooses the code, so a Reconciler in the cluster may name few.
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
        if let Some(finalizer) = spec.whitebox.as_ref().and_then(|habits| habits.finalizer.as_ref()) {
            module.finalizer = Some(Arc::new(Box::pin(self.offered(finalizer)).await?.1));
        }
        let digest = module.digest().to_owned();
        let record =
            Record { finalizes: module.finalizes(), source: PluginSpec { sha256: digest.clone(), ..pinned }, digest };
        Ok((record, module))
    }

    /// The module, and a source that will not move on from it.
    async fn load(&self, spec: &PluginSpec, source: &Source<'_>) -> Result<(Module, PluginSpec)> {
        let unconfined = |handler| {
            let digest = digest(&serde_json::to_vec(&(&spec.exec, &spec.http))?);
            Ok((Module::new(Code::Handler(handler), &digest, spec)?, spec.clone()))
        };
        let mut pinned = spec.clone();
        let wasm = match source {
            // A status names sources too, and has passed no check.
            Source::Exec(_) if !matches!(self.origin, Origin::File) => bail!(NO_EXEC),
            Source::Exec(exec) => return unconfined(Handler::Process(Arc::new((*exec).clone()))),
            Source::Http(http) => {
                return unconfined(Handler::Service(Arc::new(Service::new(http, |file| self.resolve(file))?)));
            }
            Source::File(file) => {
                let path = self.resolve(file)?;
                tokio::task::spawn_blocking(move || read_module(&path)).await??
            }
            Source::ConfigMap(source) => self.read_config_map(source).await?,
            Source::Url(url) => match spec.pin().and_then(|pin| self.shelf.module(&pin)) {
                Some(wasm) => wasm,
                None => {
                    download::body(download::send(download::client()?.get(url.clone())).await?, MAX_MODULE_BYTES)
                        .await?
                }
            },
            Source::Oci(reference) => {
                let secrets = credentials::pull_secrets(&self.cluster.api, &spec.pull_secrets).await?;
                let registry = Registry::open(reference, spec.plain_http, secrets).await?;
                let (wasm, manifest) = oci::pull(&registry, reference, &spec.public_keys()?, &self.shelf).await?;
                pinned.oci = Some(reference.at(&manifest).to_string());
                wasm
            }
        };
        let digest = digest(&wasm);
        ensure!(spec.pin().is_none_or(|pin| pin == digest), "its digest is {digest}, which is not spec.plugin.sha256");
        let module = Module::new(self.sandbox.load(&wasm).await?.into(), &digest, spec)?;
        // A file's own Reconciler never needs an earlier version of it.
        if !matches!((&self.origin, source), (Origin::File, Source::File(_))) {
            self.shelf.keep(spec, &Record { digest, finalizes: module.finalizes(), source: pinned.clone() }, &wasm);
        }
        Ok((module, pinned))
    }

    /// A module that was offered earlier: from the cache, or else from its source if that still has it.
    pub async fn recall(&self, record: &Record) -> Result<Module> {
        match self.shelf.module(&record.digest).filter(|_| record.source.whitebox.is_none()) {
            Some(wasm) => Module::new(self.sandbox.load(&wasm).await?.into(), &record.digest, &record.source),
            None => Ok(self.offered(&record.source).await?.1),
        }
    }

    /// What this source offered when it last answered.
    pub fn last_offered(&self, spec: &PluginSpec) -> Option<Record> {
        self.shelf.last_offered(spec)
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
        // One answer for both, so that a Reconciler cannot learn which other files exist.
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

pub fn read_module(path: &Path) -> Result<Vec<u8>> {
    let metadata = std::fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= MAX_MODULE_BYTES, "it is larger than {}Mi", MAX_MODULE_BYTES >> 20);
    let mut wasm = Vec::new();
    std::fs::File::open(path)?.take(MAX_MODULE_BYTES).read_to_end(&mut wasm)?;
    Ok(wasm)
}

fn sandbox(chance: Chance) -> Result<Sandbox> {
    let set = |name| env::var_os(name).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let shared = || Some(set("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?.join("trimtab"));
    let folder = set("TRIMTAB_CACHE_DIR").or_else(shared).map(|folder| folder.join("modules"));
    Sandbox::new(folder.as_deref(), compiler, chance).or_else(|error| {
        tracing::warn!("{error:#}; using a temporary folder instead");
        Sandbox::new(None, compiler, chance)
    })
}

/// A module in a file, checked as a host would.
pub async fn load_file(path: &Path) -> Result<(Vec<u8>, Arc<trimtab_sandbox::Plugin>)> {
    let load = async {
        let wasm = read_module(path)?;
        let plugin = sandbox(Chance::Real)?.load(&wasm).await?;
        anyhow::Ok((wasm, plugin))
    };
    load.await.with_context(|| format!("cannot load the plugin {}", path.display()))
}

fn compiler() -> Command {
    // Linux keeps this link to the running binary even after an upgrade has replaced its file.
    let running = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
    let mut command = Command::new(running.or_else(|| env::current_exe().ok()).unwrap_or_else(|| "trimtab".into()));
    command.arg("compile-module");
    command
}
