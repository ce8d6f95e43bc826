//! Runs WASI commands: bytes on stdin, bytes on stdout.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use trimtab_contract::{CallError, Limits, MAX_CAPTURED_BYTES};
use wasmtime::component::{self, Component};
use wasmtime::{Engine, InstancePre, Linker, Module, Store};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p2::bindings::CommandPre;
use wasmtime_wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};
use wasmtime_wasi::{I32Exit, WasiCtxView, WasiView};

use crate::Determinism;
use crate::budget::Account;
use crate::component::lacking;
use crate::host::confined;
use crate::limits::{MAX_HANDLES, MemoryLimiter};
use crate::workers::{fault, store};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandLine {
    /// The arguments after the program's name.
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Ran {
    /// The exit code.
    pub ended: Result<i32, CallError>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

pub(crate) struct State {
    memory: MemoryLimiter,
    wasi: WasiP1Ctx,
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}

pub(crate) enum Command {
    Preview1(InstancePre<State>),
    Component(CommandPre<State>),
}

impl Command {
    pub fn link_module(module: &Module) -> Result<Self> {
        let start = module.get_export("_start").and_then(|export| export.func().cloned());
        ensure!(
            start.is_some_and(|start| start.params().len() + start.results().len() == 0),
            "its _start is no entry point"
        );
        let mut linker = Linker::new(module.engine());
        wasmtime_wasi::p1::add_to_linker_async(&mut linker, |state: &mut State| &mut state.wasi)?;
        Ok(Self::Preview1(linker.instantiate_pre(module).map_err(lacking)?))
    }

    pub fn link_component(component: &Component) -> Result<Self> {
        let mut linker = component::Linker::new(component.engine());
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        Ok(Self::Component(CommandPre::new(linker.instantiate_pre(component).map_err(lacking)?)?))
    }

    fn engine(&self) -> &Engine {
        match self {
            Self::Preview1(linked) => linked.module().engine(),
            Self::Component(linked) => linked.engine(),
        }
    }

    pub async fn run(
        &self,
        line: &CommandLine,
        stdin: Vec<u8>,
        limits: Limits,
        account: Arc<Account>,
        determinism: Determinism,
    ) -> Ran {
        // One extra byte tells output that is exactly at the limit from output that exceeds it.
        let stdout = MemoryOutputPipe::new(usize::try_from(limits.output).unwrap_or(usize::MAX).saturating_add(1));
        let stderr = MemoryOutputPipe::new(MAX_CAPTURED_BYTES);
        let mut wasi = confined(&stdout, &stderr, determinism);
        wasi.stdin(MemoryInputPipe::new(stdin))
            .arg("plugin")
            .args(&line.arguments)
            .envs(&Vec::from_iter(&line.environment));
        let mut state = State { memory: MemoryLimiter::new(limits, account.clone()), wasi: wasi.build_p1() };
        state.ctx().table.set_max_capacity(MAX_HANDLES);
        let mut store = store(self.engine(), state, &limits, |_| Ok(()));
        store.limiter_async(|state| &mut state.memory);

        let ended = account.within(limits.timeout, self.start(&mut store)).await;
        let [stdout, stderr] = [stdout, stderr].map(|pipe| Vec::from(pipe.contents()));
        let ended = match ended {
            _ if stdout.len() as u64 > limits.output => Err(limits.too_much_output()),
            None => Err(limits.out_of_time()),
            Some(ended) => ended.or_else(|error| match error.downcast_ref::<I32Exit>() {
                Some(exit) => Ok(exit.0),
                None => Err(fault(error, None, &limits)),
            }),
        };
        Ran { ended, stdout, stderr }
    }

    async fn start(&self, store: &mut Store<State>) -> wasmtime::Result<i32> {
        match self {
            Self::Preview1(linked) => {
                let instance = linked.instantiate_async(&mut *store).await?;
                instance.get_typed_func::<(), ()>(&mut *store, "_start")?.call_async(store, ()).await.map(|()| 0)
            }
            Self::Component(linked) => {
                let instance = linked.instantiate_async(&mut *store).await?;
                Ok(instance.wasi_cli_run().call_run(store).await?.map_or(1, |()| 0))
            }
        }
    }
}
