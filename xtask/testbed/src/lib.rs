//! What the demo and the tests stand on: tools, built plugins and a throw-away control plane.

mod cargo;
mod containers;
mod kubelet;
mod plugins;
mod pods;
mod tools;

pub use cargo::{build_host, cargo, target_dir, workspace_root};
pub use containers::Containers;
pub use kubelet::{allow_commands, forward_ports};
pub use plugins::{build_helm_plugin, build_plugins, wasm_environment};
pub use pods::control_plane_with_pods;
pub use tools::{
    control_plane, go, helm, kubernetes_folder, kwok, language_path, language_tool, moto_server, programs, prometheus,
    registry_tool, valkey_server, vault,
};
pub use trimtab_local::{ControlPlane, Process, Scratch, Signal, run, wait_for};
