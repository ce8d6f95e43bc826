//! Loads plugins and calls them, each call in a fresh instance.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Context, Result};
use tokio::sync::Mutex;
use trimtab_contract::{Call, CallError, Effects, Hook, Inputs, Limits, MAX_MEMORY, Operation, Outside, Reply, digest};
use wasmtime::Engine;
use wasmtime::component::{HasSelf, Linker};

use crate::bindings::Everything;
use crate::budget::{Budget, Caller};
use crate::cache::{Cache, Compiled};
use crate::command::Command;
use crate::compiler::Compiler;
use crate::component::Hooks;
use crate::entry::Entry;
use crate::host::State;
use crate::workers::{Pace, Workers};
use crate::{CommandLine, Determinism, Export, Ran, engine};

/// Locked while its module loads, so that it is compiled once and no other module waits.
type Place = Arc<Mutex<Weak<CompiledPlugin>>>;

pub struct Sandbox {
    engine: Engine,
    linker: Linker<State>,
    cache: Cache,
    compiler: Compiler,
    loaded: parking_lot::Mutex<HashMap<String, Place>>,
    workers: Arc<Workers>,
    determinism: Arc<parking_lot::Mutex<Determinism>>,
}

impl Sandbox {
    /// `compiler` gives a command that calls [`crate::compile_stdin`].
    pub fn new(
        cache_folder: Option<&Path>,
        compiler: fn() -> tokio::process::Command,
        determinism: Determinism,
    ) -> Result<Self> {
        let engine = engine::for_running()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        Everything::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        let (cache, budget) = (Cache::open(cache_folder, &engine)?, Budget::of_container());
        let (workers, compiler) = (Workers::start(&engine, budget.clone())?, Compiler::new(compiler, budget));
        let determinism = Arc::new(determinism.into());
        Ok(Self { engine, linker, cache, compiler, loaded: parking_lot::Mutex::default(), workers, determinism })
    }

    /// For the calls that follow, of all its plugins.
    pub fn set_determinism(&self, determinism: Determinism) {
        *self.determinism.lock() = determinism;
    }

    /// A private folder. Files in it that end in `.wasm` are evicted along with the compiled ones.
    pub fn cache_folder(&self) -> &Path {
        &self.cache.folder
    }

    pub async fn load(&self, wasm: &[u8]) -> Result<Arc<CompiledPlugin>> {
        let digest = digest(wasm);
        let place = self.place_of(&digest);
        let mut loaded = place.lock().await;
        if let Some(plugin) = loaded.upgrade() {
            return Ok(plugin);
        }
        let caller = Caller::new(("load", &digest));
        let cached = self.cache.read(&digest).and_then(|code| self.cache.map(&self.engine, &code).ok());
        let compiled = match cached {
            Some(compiled) => compiled,
            None => {
                let (code, _account) = self.compiler.compile(caller, wasm).await?;
                if let Err(error) = self.cache.write(&digest, &code) {
                    tracing::warn!("cannot cache {digest} in {}: {error:#}", self.cache.folder.display());
                }
                self.cache.map(&self.engine, &code)?
            }
        };
        let (imports, exports) = self.interfaces(&compiled);
        let exports_any = |prefix| exports.iter().any(|name| name.starts_with(prefix));
        let body = match &compiled {
            Compiled::Core(module) => Body::Command(Command::link_module(module)?),
            Compiled::Component(component) if exports_any("wasi:cli/run@") && !exports_any("trimtab:") => {
                Body::Command(Command::link_component(component)?)
            }
            Compiled::Component(component) => Body::Hooks(Hooks::link(&self.linker, component)?),
        };
        let (description, workers) = (OnceLock::new(), self.workers.clone());
        let plugin = Arc::new(CompiledPlugin {
            digest,
            imports,
            exports,
            description,
            body,
            workers,
            pace: Pace::default(),
            determinism: self.determinism.clone(),
        });
        if plugin.form() == Form::Component {
            let trial = plugin.enter(caller, Entry::Load, Limits { memory: MAX_MEMORY, ..Limits::default() }).await;
            if let Reply::Json(description) = trial.result.context("it does not start")? {
                plugin.description.get_or_init(|| description);
            }
        }
        *loaded = Arc::downgrade(&plugin);
        Ok(plugin)
    }

    fn place_of(&self, digest: &str) -> Place {
        let mut places = self.loaded.lock();
        places.retain(|_, place| {
            Arc::strong_count(place) > 1 || place.try_lock().is_ok_and(|plugin| plugin.strong_count() > 0)
        });
        places.entry(digest.to_owned()).or_default().clone()
    }

    fn interfaces(&self, compiled: &Compiled) -> (Vec<String>, Vec<String>) {
        match compiled {
            Compiled::Core(module) => {
                let imports: std::collections::BTreeSet<_> =
                    module.imports().map(|import| import.module().to_owned()).collect();
                (imports.into_iter().collect(), vec!["_start".into()])
            }
            Compiled::Component(component) => {
                let shape = component.component_type();
                (
                    shape.imports(&self.engine).map(|(name, _)| name.into()).collect(),
                    shape.exports(&self.engine).map(|(name, _)| name.into()).collect(),
                )
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// It speaks the plugin contract.
    Component,
    Preview1Command,
    CliCommand,
}

enum Body {
    Hooks(Hooks),
    Command(Command),
}

pub struct CompiledPlugin {
    digest: String,
    imports: Vec<String>,
    exports: Vec<String>,
    description: OnceLock<String>,
    body: Body,
    workers: Arc<Workers>,
    pace: Pace,
    determinism: Arc<parking_lot::Mutex<Determinism>>,
}

impl CompiledPlugin {
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The names of the interfaces that it imports, and of those that it exports.
    pub fn interfaces(&self) -> (&[String], &[String]) {
        (&self.imports, &self.exports)
    }

    pub fn form(&self) -> Form {
        match self.body {
            Body::Hooks(_) => Form::Component,
            Body::Command(Command::Preview1(_)) => Form::Preview1Command,
            Body::Command(Command::Component(_)) => Form::CliCommand,
        }
    }

    pub fn has(&self, export: Export) -> bool {
        matches!(&self.body, Body::Hooks(hooks) if hooks.exports.contains(&export))
    }

    /// Calls a hook of a component.
    pub async fn call(self: &Arc<Self>, caller: Caller, hook: Hook, inputs: Arc<dyn Inputs>, limits: Limits) -> Call {
        // A request to the API server is waiting for an admission hook, so that does not queue behind reconciles.
        let admits = matches!(hook, Hook::Validate(_) | Hook::Mutate(_));
        self.enter(Caller::new((caller, admits)), Entry::Hook(hook, inputs), limits).await
    }

    /// Reconciles may be waiting for a conversion, so it does not queue behind them.
    pub async fn convert(self: &Arc<Self>, caller: Caller, object: String, api_version: &str, limits: Limits) -> Call {
        self.enter(Caller::new((caller, "convert")), Entry::Convert(object, api_version.into()), limits).await
    }

    /// The description of the external resource, from its `external` export.
    pub fn description(&self) -> Option<&str> {
        self.description.get().map(String::as_str)
    }

    pub async fn operate(
        self: &Arc<Self>,
        caller: Caller,
        operation: Operation,
        outside: Arc<dyn Outside>,
        limits: Limits,
    ) -> Call {
        self.enter(caller, Entry::Operation(operation, outside), limits).await
    }

    async fn enter(self: &Arc<Self>, caller: Caller, entry: Entry, limits: Limits) -> Call {
        let (plugin, determinism) = (self.clone(), *self.determinism.lock());
        let call = self.workers.run(&self.pace, self.share_of(caller), limits.memory, move |account| async move {
            match &plugin.body {
                Body::Hooks(hooks) => Ok(hooks.call(entry, limits, account, determinism).await),
                Body::Command(_) => Err(CallError::Trapped("a command has no hooks".into())),
            }
        });
        call.await.flatten().unwrap_or_else(|fault| Call { result: Err(fault), effects: Effects::default() })
    }

    /// A new module has a share of its own, so that it can be tried while the old one sits on memory.
    fn share_of(&self, caller: Caller) -> Caller {
        Caller::new((caller, std::ptr::from_ref(self)))
    }

    /// Runs a command.
    pub async fn run(self: &Arc<Self>, caller: Caller, line: CommandLine, stdin: Vec<u8>, limits: Limits) -> Ran {
        let (plugin, determinism) = (self.clone(), *self.determinism.lock());
        let ran = self.workers.run(&self.pace, self.share_of(caller), limits.memory, move |account| async move {
            match &plugin.body {
                Body::Command(command) => Ok(command.run(&line, stdin, limits, account, determinism).await),
                Body::Hooks(_) => Err(CallError::Trapped("the plugin is no command".into())),
            }
        });
        ran.await.flatten().unwrap_or_else(|fault| Ran { ended: Err(fault), stdout: Vec::new(), stderr: Vec::new() })
    }
}
