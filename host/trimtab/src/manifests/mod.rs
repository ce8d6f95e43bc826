//! The objects that a host and its Reconcilers need in a cluster.

pub mod grants;
mod install;
mod installation;
mod own_objects;
pub mod rbac;
pub mod reconciler;
pub mod retention;
pub mod webhooks;
pub mod whitebox;
pub mod workload;

pub use install::install;
pub use installation::Installation;
pub use retention::retention_policy;
