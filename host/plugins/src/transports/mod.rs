//! Carries bytes to a handler and back: a WASI command, a process or a service.

mod handler;
mod process;
mod service;

pub use handler::Handler;
pub use service::Service;
