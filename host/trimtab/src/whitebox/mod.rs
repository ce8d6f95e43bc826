//! Reads a Whitebox Controller configuration, and translates it into Reconcilers and webhooks.

mod config;
mod handler;
mod resource;
mod section;
mod webhook;

pub use config::{Config, Server};
pub use webhook::{Purpose, Webhook};
