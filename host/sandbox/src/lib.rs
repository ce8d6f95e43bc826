//! Runs plugins under wasmtime. It knows the plugin contract, and nothing of Kubernetes.

mod bindings;
mod budget;
mod cache;
mod command;
mod compile;
mod compiler;
mod component;
mod componentize;
mod determinism;
mod eager_task;
mod engine;
mod entry;
mod host;
mod limits;
mod plugin;
mod snapshot;
mod watchdog;
mod workers;

pub use budget::Caller;
pub use command::{CommandLine, Ran};
pub use compile::{MAX_MODULE_BYTES, compile_stdin, in_stable_form};
pub use component::Export;
pub use determinism::{Determinism, FIXED_TIME};
pub use eager_task::EagerTask;
pub use plugin::{CompiledPlugin, Form, Sandbox};
pub use snapshot::snapshot;
