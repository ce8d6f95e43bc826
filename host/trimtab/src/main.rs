//! The `trimtab` binary: the commands, and the wiring of the other crates.

mod cases;
mod commands;
mod logging;
mod manifests;
mod offline;
mod package;
mod project;
mod server;
mod supervisor;
mod traces;
mod whitebox;

use std::process::ExitCode;

fn main() -> ExitCode {
    commands::main()
}
