//! What the tests stand on. Helpers panic, since any failure of theirs fails the test.

mod api;
mod deadlines;
mod faults;
mod fields;
mod iam;
mod modules;
mod monitors;
mod prometheus;
mod registry;
mod relay;
mod server;
mod service;
mod stored;
mod tls;
mod webhook;
mod whitebox;
mod world;

use std::path::PathBuf;

pub use api::{Api, Private};
use deadlines::RUNTIME;
pub use deadlines::{Finish, PATIENCE, eventually, in_time, patiently};
pub use faults::Fault;
pub use fields::{edited, read};
pub use iam::{Iam, Interference};
pub use modules::{handmade, plugin, probe_version};
pub use monitors::Monitors;
pub use prometheus::Prometheus;
pub use registry::Registry;
use serde_json::Value;
pub use server::{Server, reply};
pub use service::Service;
pub use tls::Identity;
pub use webhook::Webhook;
pub use world::{Output, World};

pub fn repository(path: &str) -> PathBuf {
    trimtab_testbed::workspace_root().unwrap().join(path)
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

pub fn documents(path: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(&std::fs::read_to_string(repository(path)).unwrap()).unwrap()
}

pub fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint()) }
}
