//! What the demo and the tests stand on: tools, built plugins and a throw-away control plane.

mod cargo;
mod control_plane;
mod plugins;
mod process;
mod tools;

pub use cargo::{build_host, cargo, workspace_root};
pub use control_plane::ControlPlane;
pub use plugins::build_plugins;
pub use process::{Process, Scratch, run, wait_for};
pub use rustix::process::Signal;
pub use tools::{kubernetes_tool, language_path, language_tool, moto_server, registry_tool};
