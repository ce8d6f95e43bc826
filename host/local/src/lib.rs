//! A throw-away control plane on loopback, for `trimtab dev` and the tests.

mod control_plane;
mod pods;
mod process;
mod programs;

pub use control_plane::ControlPlane;
pub use pods::{FLAGS_FOR_PODS, run_pods};
pub use process::{Process, Scratch, run, wait_for};
pub use programs::{KUBERNETES, Programs, find_program, remapped_paths, tools_prefix};
pub use rustix::process::Signal;
