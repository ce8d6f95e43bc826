//! The `trimtab` binary: the controller and the command line.

mod cluster;
mod commands;
mod controller;
mod handlers;
mod host;
mod logging;
mod manifests;
mod metrics;
mod modules;
mod offline;
mod outbound;
mod pem;
mod project;
mod spec;
mod webhooks;
mod whitebox;

use std::process::ExitCode;

fn main() -> ExitCode {
    commands::main()
}
