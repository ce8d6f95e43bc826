//! What the tests stand on. Helpers panic, since any failure of theirs fails the test.

mod api;
mod faults;
mod fields;
mod iam;
mod modules;
mod monitors;
mod registry;
mod relay;
mod server;
mod stored;
mod tls;
mod webhook;
mod whitebox;
mod world;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use api::{Api, Private};
pub use faults::Fault;
pub use fields::{edited, read};
pub use iam::{Iam, Interference};
pub use modules::{handmade, plugin, probe_version};
pub use monitors::Monitors;
pub use registry::Registry;
use serde_json::Value;
pub use server::{Server, reply};
pub use tls::Identity;
pub use webhook::Webhook;
pub use world::World;

/// Only a failing test waits this long.
static PATIENCE: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_secs(std::env::var("PATIENCE").map_or(120, |seconds| seconds.parse().unwrap())));
static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

pub fn repository(path: &str) -> PathBuf {
    trimtab_testbed::workspace_root().unwrap().join(path)
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

pub fn documents(path: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(&std::fs::read_to_string(repository(path)).unwrap()).unwrap()
}

/// Polls until `check` passes, and fails with its last complaint.
#[track_caller]
pub fn eventually<T>(mut check: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + *PATIENCE;
    loop {
        match check() {
            Ok(value) => return value,
            Err(complaint) if Instant::now() > deadline => panic!("{complaint}"),
            Err(_) => std::thread::sleep(Duration::from_millis(40)),
        }
    }
}

pub fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint()) }
}
