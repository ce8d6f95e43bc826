//! Runs a core module's `_initialize` at build time, and makes a module that starts where that has ended.
//!
//! It is interpreted, since compiling a Go module takes many times as long as running the little that starts it.

mod wasi;

use anyhow::{Context, Result, anyhow, bail};
use wasm_encoder::{ConstExpr, DataSection, RawSection};
use wasmi::{CompilationMode, Engine, Instance, Module, Store, Val};
use wasmparser::{DataKind, Operator, Parser, Payload, ValType};
use wasmtime_wizer::{InstanceState, SnapshotVal, Wizer};

use self::wasi::Surroundings;

const INITIALIZE: &str = "_initialize";
/// In instructions, roughly. Starting with all of `k8s.io/api` takes under a hundredth of it.
const FUEL: u64 = 50_000_000_000;

/// `None` if it draws random bytes besides its runtime's seed. Those would be the same in every call, and public.
pub fn snapshot(wasm: &[u8]) -> Result<Option<Vec<u8>>> {
    let (wasm, mut wizer) = (with_one_segment(wasm)?, Wizer::new());
    let (context, instrumented) = wizer.init_func(INITIALIZE).instrument(&wasm)?;
    let engine = Engine::new(wasmi::Config::default().consume_fuel(true).compilation_mode(CompilationMode::Lazy));
    let module = Module::new(&engine, &instrumented)?;
    let mut store = Store::new(&engine, Surroundings::default());
    store.set_fuel(FUEL)?;
    let instance = wasi::linker(&module)?.instantiate_and_start(&mut store, &module)?;
    let ran = instance.get_typed_func::<(), ()>(&store, INITIALIZE)?.call(&mut store, ());
    if store.data().has_drawn_secret() {
        return Ok(None);
    }
    ran.map_err(|error| anyhow!("{error}\n{}", store.data().printed()))?;
    Ok(Some(futures::executor::block_on(wizer.snapshot(&context, &mut Initialized(store, instance)))?))
}

/// Go's linker writes as many data segments as are valid, and Wizer adds its own to them.
fn with_one_segment(wasm: &[u8]) -> Result<Vec<u8>> {
    let mut module = wasm_encoder::Module::new();
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::DataSection(segments) => {
                let mut image = Vec::new();
                for segment in segments {
                    let segment = segment?;
                    let DataKind::Active { memory_index: 0, offset_expr } = segment.kind else {
                        bail!("it has passive data")
                    };
                    let Operator::I32Const { value } = offset_expr.get_operators_reader().read()? else {
                        bail!("it has data at no fixed address")
                    };
                    let start = usize::try_from(value).context("it has data beyond 2Gi")?;
                    image.resize(image.len().max(start + segment.data.len()), 0);
                    image[start..][..segment.data.len()].copy_from_slice(segment.data);
                }
                module.section(DataSection::new().active(0, &ConstExpr::i32_const(0), image));
            }
            other => _ = other.as_section().map(|(id, range)| module.section(&RawSection { id, data: &wasm[range] })),
        }
    }
    Ok(module.finish())
}

struct Initialized(Store<Surroundings>, Instance);

// Wizer asks only for what it has exported, and has refused globals that hold references.
impl InstanceState for Initialized {
    async fn global_get(&mut self, name: &str, _: ValType) -> SnapshotVal {
        match self.1.get_global(&self.0, name).map(|global| global.get(&self.0)) {
            Some(Val::I32(value)) => SnapshotVal::I32(value),
            Some(Val::I64(value)) => SnapshotVal::I64(value),
            Some(Val::F32(value)) => SnapshotVal::F32(value.to_bits()),
            Some(Val::F64(value)) => SnapshotVal::F64(value.to_bits()),
            other => unreachable!("the global {name} is {other:?}"),
        }
    }

    async fn memory_contents(&mut self, name: &str, contents: impl FnOnce(&[u8]) + Send) {
        contents(self.1.get_memory(&self.0, name).map_or(&[], |memory| memory.data(&self.0)));
    }
}
