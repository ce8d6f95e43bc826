//! The objects that a host and its Reconcilers need in a cluster.

mod install;
mod installation;
pub mod rbac;
mod retention;
pub mod webhooks;
pub mod whitebox;
pub mod workload;

pub use install::install;
pub use installation::Installation;
pub use retention::retention_policy;
