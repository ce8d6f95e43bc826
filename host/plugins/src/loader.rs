//! Makes a module of a `spec.plugin`: gets its files, and has its code compiled.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;
use trimtab_cluster::Cluster;
use trimtab_contract::digest;
use trimtab_controller::Plugin;
use trimtab_sandbox::{CompiledPlugin, Determinism, MAX_MODULE_BYTES, Sandbox};
use trimtab_spec::{Location, OciReference, PluginSpec, Record, Source};

use crate::module::{Code, Module};
use crate::sources::package::{self, PulledArtifact};
use crate::sources::{Content, Fetcher, ModuleCache, Origin, SourceWatch, cannot_load, read_module};
use crate::transports::{Handler, Service};

const NO_EXEC: &str = "spec.plugin.exec works only in a file";

pub struct Loader {
    sandbox: Sandbox,
    fetcher: Fetcher,
}

impl Loader {
    pub fn new(cluster: Arc<Cluster>, origin: Origin) -> Result<Self> {
        let sandbox = sandbox(if cluster.api.is_offline() { Determinism::FIXED } else { Determinism::Real })?;
        Ok(Self { fetcher: Fetcher { cache: ModuleCache::new(sandbox.cache_folder()), cluster, origin }, sandbox })
    }

    /// For the calls that follow, of all its modules.
    pub fn set_determinism(&self, determinism: Determinism) {
        self.sandbox.set_determinism(determinism);
    }

    /// Whether a Reconciler from this origin may use these sources.
    pub fn check(&self, spec: &PluginSpec) -> Result<()> {
        ensure!(spec.exec.is_none() || self.host_namespace().is_none(), NO_EXEC);
        spec.locations().iter().try_for_each(|(path, location)| self.fetcher.check(path, location))
    }

    /// The module that the sources offer now.
    pub async fn offered(&self, spec: &PluginSpec) -> Result<(Record, Module)> {
        let (mut source, mut assets) = (spec.clone(), BTreeMap::new());
        for (name, asset) in &mut source.assets {
            let bytes;
            (bytes, *asset) = self.asset(asset).await?;
            add_asset(&mut assets, name, bytes)?;
        }
        let code = match self.handler(spec)? {
            Some(handler) => {
                source.sha256 = digest(&serde_json::to_vec(&(&spec.exec, &spec.http))?);
                Code::Handler(handler)
            }
            None => {
                let location = spec.location();
                let load = async {
                    let (wasm, pinned) = self.fetcher.fetch(&location, Content::Module).await?;
                    let code = self.sandbox.load(&wasm).await?.into();
                    self.fetcher.keep(&pinned, &wasm);
                    (source.oci, source.sha256) = (pinned.oci, pinned.sha256);
                    anyhow::Ok(code)
                };
                load.await.with_context(|| cannot_load(&location, Content::Module))?
            }
        };
        let digest = Record::digest_of(&source);
        let module = Module::new(code, &digest, spec, assets.into());
        let mut module = module.with_context(|| cannot_load(&spec.location(), Content::Module))?;
        if let Some(finalizer) = spec.whitebox.as_ref().and_then(|options| options.finalizer.as_ref()) {
            module.finalizer = Some(Arc::new(Box::pin(self.offered(finalizer)).await?.1));
        }
        let record = Record { finalizes: module.abilities().finalizes, source, digest };
        if record.files().iter().any(|location| self.fetcher.is_cached(location)) {
            self.fetcher.cache.note_offered(spec, &record);
        }
        Ok((record, module))
    }

    /// What the source of an asset offers now, and its location pinned to that.
    pub async fn asset(&self, location: &Location) -> Result<(Vec<u8>, Location)> {
        let fetched = self.fetcher.fetch(location, Content::Asset).await;
        let (bytes, pinned) = fetched.with_context(|| cannot_load(location, Content::Asset))?;
        self.fetcher.keep(&pinned, &bytes);
        Ok((bytes, pinned))
    }

    pub async fn package(&self, reference: &OciReference, plain_http: bool) -> Result<PulledArtifact> {
        package::pull(reference, plain_http, &self.fetcher.cache).await
    }

    /// `None` if the plugin is a module.
    fn handler(&self, spec: &PluginSpec) -> Result<Option<Handler>> {
        // A source may also come from a status, which `check` has not seen.
        ensure!(spec.exec.is_none() || self.host_namespace().is_none(), NO_EXEC);
        let Some(http) = &spec.http else { return Ok(spec.exec.clone().map(|exec| Handler::Process(exec.into()))) };
        let shown = || http.url().map(|url| Source::Url(url).to_string()).unwrap_or_default();
        let service = Service::new(http, |file| self.fetcher.resolve(file));
        Ok(Some(Handler::Service(service.with_context(|| format!("cannot load the plugin {}", shown()))?.into())))
    }

    /// Loads a module that was offered earlier.
    pub async fn recall(&self, record: &Record) -> Result<Module> {
        if record.source.whitebox.is_some() {
            return Ok(self.offered(&record.source).await?.1);
        }
        let (source, mut assets) = (record.pinned(), BTreeMap::new());
        for (name, asset) in &source.assets {
            add_asset(&mut assets, name, self.fetcher.recall(asset, Content::Asset).await?)?;
        }
        let code = match self.handler(&source)? {
            Some(handler) => Code::Handler(handler),
            None => self.sandbox.load(&self.fetcher.recall(&source.location(), Content::Module).await?).await?.into(),
        };
        Module::new(code, &record.digest, &record.source, assets.into())
    }

    /// One of the [files](Record::files) of a module that was offered earlier.
    pub async fn bytes_of(&self, pinned: &Location) -> Result<Vec<u8>> {
        self.fetcher.recall(pinned, Content::Asset).await
    }

    /// Where the modules of Reconcilers in the cluster are kept.
    pub fn host_namespace(&self) -> Option<&str> {
        self.fetcher.host_namespace()
    }

    pub fn cache_folder(&self) -> &Path {
        self.sandbox.cache_folder()
    }

    /// What these sources offered when they were last reachable.
    pub fn last_offered(&self, spec: &PluginSpec) -> Option<Record> {
        self.fetcher.cache.last_offered(spec)
    }

    /// Call it before reading the sources, so that no change is missed.
    pub async fn watch(&self, spec: &PluginSpec) -> SourceWatch {
        let finalizer = spec.whitebox.as_ref().and_then(|options| options.finalizer.as_ref());
        let allowed = [spec].into_iter().chain(finalizer).filter(|spec| self.check(spec).is_ok());
        let mut watches = Vec::new();
        for (_, location) in Vec::from_iter(allowed.flat_map(PluginSpec::locations)) {
            watches.push(self.fetcher.watch(&location).await.unwrap_or(SourceWatch::Any(Vec::new())));
        }
        SourceWatch::Any(watches)
    }
}

/// Assets stay in memory, so their sum has a limit too.
fn add_asset(assets: &mut BTreeMap<String, Vec<u8>>, name: &str, bytes: Vec<u8>) -> Result<()> {
    assets.insert(name.to_owned(), bytes);
    let total: usize = assets.values().map(Vec::len).sum();
    ensure!(total as u64 <= MAX_MODULE_BYTES, "the assets are larger than {}Mi together", MAX_MODULE_BYTES >> 20);
    Ok(())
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
