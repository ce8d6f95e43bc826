//! The one configuration of wasmtime, and the clock that interrupts it.

use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::Result;
use trimtab_contract::MAX_MEMORY;
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::limits::MAX_TABLE_ELEMENTS;

/// Calls that can run at once, over all plugins.
pub(crate) const SLOTS: u32 = 256;
const MEMORIES_PER_CALL: u32 = 4;
const TABLES_PER_CALL: u32 = 8;
const INSTANCES_PER_CALL: u32 = 128;
/// How much of what a call has written is reset in place. The rest is returned to the kernel, and costs the next call
/// page faults. A small call writes about 1 MiB in Python.
const RESIDENT_BYTES: usize = 2 << 20;
/// How long a plugin runs before it yields to others.
pub(crate) const TIME_SLICE: Duration = Duration::from_millis(5);

fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true);
    // Traps are reported by kind and panic message, so these tables would be dead weight in each module.
    config.generate_address_map(false).wasm_backtrace_max_frames(None).native_unwind_info(false).debug_symbols(false);
    config
}

/// An engine whose compiled code [`for_running`] accepts.
pub(crate) fn for_compiling() -> Result<Engine> {
    Ok(Engine::new(&config())?)
}

pub(crate) fn for_running() -> Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(SLOTS)
        .total_stacks(SLOTS)
        .max_core_instances_per_component(INSTANCES_PER_CALL)
        .total_core_instances(SLOTS * INSTANCES_PER_CALL)
        .max_memories_per_component(MEMORIES_PER_CALL)
        .max_memories_per_module(MEMORIES_PER_CALL)
        .total_memories(SLOTS * MEMORIES_PER_CALL)
        .max_memory_size(usize::try_from(MAX_MEMORY)?)
        .max_tables_per_component(TABLES_PER_CALL)
        .max_tables_per_module(TABLES_PER_CALL)
        .total_tables(SLOTS * TABLES_PER_CALL)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_component_instance_size(8 << 20);
    // Without the scan, the first pages stay resident, and those hold a stack that most calls hardly touch.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto)
            .linear_memory_keep_resident(RESIDENT_BYTES)
            .table_keep_resident(RESIDENT_BYTES);
    }
    let mut pooled = config();
    pooled.allocation_strategy(InstanceAllocationStrategy::Pooling(pool));
    // The pool reserves terabytes of addresses, which some kernels and ulimits refuse.
    Engine::new(&pooled).or_else(|_| for_compiling())
}

/// Advances the epoch while any call runs, and sleeps otherwise.
pub(crate) struct Ticker {
    thread: Thread,
    /// Each running call holds a clone.
    running: Arc<()>,
}

impl Ticker {
    pub fn start(engine: &Engine) -> Result<Self> {
        let running = Arc::new(());
        let (engine, watched) = (engine.clone(), Arc::downgrade(&running));
        let tick = move || {
            loop {
                match watched.strong_count() {
                    0 => return,
                    1 => thread::park(),
                    _ => {
                        thread::sleep(TIME_SLICE);
                        engine.increment_epoch();
                    }
                }
            }
        };
        let thread = thread::Builder::new().name("epoch".into()).spawn(tick)?.thread().clone();
        Ok(Self { thread, running })
    }

    /// Ticks until the result is dropped.
    pub fn run(&self) -> Arc<()> {
        let running = self.running.clone();
        self.thread.unpark();
        running
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.running = Arc::new(());
        self.thread.unpark();
    }
}
