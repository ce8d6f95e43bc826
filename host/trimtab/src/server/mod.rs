//! What the host serves: probes, metrics and webhooks.

pub mod authority;
mod listen;
mod metrics;
mod probes;
mod responses;
pub mod webhooks;

pub use probes::serve_probes;
