//! The command line.

mod changes;
mod diff;
mod explain;
mod explanation;
mod go_flags;
mod manifests;
mod output;
mod plugin;
mod reconcilers;
mod release;
mod run;
mod status;
mod steer;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};
use trimtab_plan::text;

use crate::spec::{Action, Gates};

/// Runs Kubernetes operators as sandboxed WebAssembly plugins
#[derive(Parser)]
#[command(name = "trimtab", version, propagate_version = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The least important lines to log
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
    /// Preview gates to enable, separated by commas, or ALL
    #[arg(
        long,
        global = true,
        value_name = "GATES",
        env = "TRIMTAB_PREVIEW",
        default_value = "",
        hide_default_value = true
    )]
    preview: Gates,
}

#[derive(Subcommand)]
enum Command {
    /// Run Reconcilers
    Run(run::Arguments),
    /// Show, field by field, what the next reconcile does to an object and why
    Explain(explain::Arguments),
    /// Show what Reconcilers would change across all live parents, with no write
    Diff(diff::Arguments),
    /// Show the Reconcilers in the cluster, their modules and their parents
    Status(status::Arguments),
    /// Let a held, canary or rolled-back module take over
    Promote(steer::Arguments),
    /// Return to the previous module, or end a canary
    Rollback(steer::Arguments),
    /// Free the finalizers of a Reconciler that is gone
    Release(release::Arguments),
    /// Work with modules
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the Reconciler CRD, or what Reconcilers or a Whitebox configuration need
    Manifests(manifests::Arguments),
    /// Print a token for the injector of a Whitebox configuration
    Token(token::Arguments),
    /// The host's own child process
    #[command(hide = true)]
    CompileModule { destination: PathBuf },
}

#[derive(Clone, Copy, ValueEnum)]
enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse_from(go_flags::translate(std::env::args_os()));
    crate::logging::start(match arguments.log_level {
        LogLevel::Debug => tracing::Level::DEBUG,
        LogLevel::Info => tracing::Level::INFO,
        LogLevel::Warn => tracing::Level::WARN,
        LogLevel::Error => tracing::Level::ERROR,
    });
    let result = match arguments.command {
        Command::Diff(arguments) => return block_on(diff::diff(arguments)).unwrap_or_else(|error| fail(&error, 2)),
        Command::Run(run) => block_on(run::run(run, arguments.preview)),
        Command::Explain(arguments) => block_on(explain::explain(arguments)),
        Command::Status(arguments) => block_on(status::status(arguments)),
        Command::Promote(arguments) => block_on(steer::steer(Action::Promote, arguments)),
        Command::Rollback(arguments) => block_on(steer::steer(Action::Rollback, arguments)),
        Command::Release(arguments) => block_on(release::release(arguments)),
        Command::Plugin(command) => block_on(plugin::plugin(command)),
        Command::Manifests(arguments) => block_on(manifests::manifests(arguments)),
        Command::Token(arguments) => token::token(arguments),
        Command::CompileModule { destination } => trimtab_sandbox::compile_stdin(&destination),
    };
    result.map_or_else(|error| fail(&error, 1), |()| ExitCode::SUCCESS)
}

fn fail(error: &anyhow::Error, code: u8) -> ExitCode {
    eprintln!("error: {}", text::line(&format!("{error:#}"), 4096));
    ExitCode::from(code)
}

fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(command);
    // Lets tasks drop what they hold, such as a compiler process or a temporary folder.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}
