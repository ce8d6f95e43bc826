//! The command line.

/// The end of a command's `--help`.
macro_rules! example {
    ($($line:literal),+) => { concat!("Example:", $("\n  trimtab ", $line),+) };
}

mod changes;
mod dev;
mod diff;
mod explain;
mod explanation;
mod go_flags;
mod held;
mod hosts;
mod install;
mod local_cluster;
mod manifests;
mod output;
mod package;
mod parents;
mod plugin;
mod reconcilers;
mod record;
mod release;
mod render;
mod retention_policy;
mod run;
mod signals;
mod status;
mod steer;
mod subject;
mod test;
mod token;
mod tree;
mod waiting;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use trimtab_plan::text;
use trimtab_spec::{Action, Gates};

use crate::logging::Style;
use crate::traces::Traces;

/// Runs Kubernetes operators as sandboxed WebAssembly plugins
#[derive(Parser)]
#[command(name = "trimtab", version, propagate_version = true, after_help = example!("plugin new greeter", "dev greeter"))]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The least important lines to log
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
    /// The form of log lines
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: Style,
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
    #[command(after_help = example!("run -f reconciler.yaml --listen :8080"))]
    Run(run::Arguments),
    /// Run a project on a local cluster, and rebuild and swap its plugin on save
    ///
    /// With --context, --kubeconfig or --server it uses that cluster instead. It applies crd.yaml, parent.yaml and samples/.
    #[command(after_help = example!("dev", "dev greeter --context kind-kind"))]
    Dev(dev::Arguments),
    /// Show what a reconcile would do, with no cluster
    #[command(after_help = example!("render -f reconciler.yaml parent.yaml live.yaml"))]
    Render(render::Arguments),
    /// Compare what a plugin does with golden files
    #[command(after_help = example!("test tests --update"))]
    Test(test::Arguments),
    /// Save what one reconcile of a live parent reads as a case for `test`, with Secret values replaced
    #[command(after_help = example!("record webapp/shop -n shop --to tests/outage"))]
    Record(record::Arguments),
    /// Show, field by field, what the next reconcile does to an object and why
    #[command(after_help = example!("explain deployment/web -n shop -f reconciler.yaml"))]
    Explain(explain::Arguments),
    /// Show what Reconcilers would change across all live parents, with no write
    #[command(after_help = example!("diff -f reconciler.yaml"))]
    Diff(diff::Arguments),
    /// Install an operator from its package, or with --host the host itself
    #[command(after_help = example!("install registry.example/team/greeter:1.0 --key cosign.pub", "install --host --image registry.example/trimtab:0.1.0"))]
    Install(install::InstallArguments),
    /// Move an installed package to another version, with the settings that it has
    #[command(after_help = example!("upgrade registry.example/team/greeter:1.1"))]
    Upgrade(install::UpgradeArguments),
    /// Remove a package's Reconcilers, rights and webhooks. Its CRDs, parents and dependents stay
    #[command(after_help = example!("uninstall greeter"))]
    Uninstall(install::UninstallArguments),
    /// Work with packages
    #[command(subcommand, after_help = example!("package push greeter registry.example/team/greeter:1.0"))]
    Package(package::Command),
    /// Show a parent, its dependents and their pods, with readiness and drift
    #[command(after_help = example!("tree webapp/shop -n shop"))]
    Tree(tree::Arguments),
    /// Stop reconciling one parent, or all those of a Reconciler
    #[command(after_help = example!("suspend webapp/shop", "suspend webapp"))]
    Suspend(parents::PauseArguments),
    /// Undo suspend
    #[command(after_help = example!("resume webapp/shop", "resume webapp"))]
    Resume(parents::PauseArguments),
    /// Have a parent reconciled now, and wait for the result
    #[command(after_help = example!("reconcile webapp/shop"))]
    Reconcile(parents::ReconcileArguments),
    /// Show the Reconcilers in the cluster, their modules and their parents
    #[command(after_help = example!("status webapp"))]
    Status(status::Arguments),
    /// Let a change that is held, in waves or rolled back take over, or held deletions go ahead
    #[command(after_help = example!("promote webapp"))]
    Promote(steer::Arguments),
    /// Return to the previous module, or end a rollout
    #[command(after_help = example!("rollback webapp"))]
    Rollback(steer::Arguments),
    /// Free the finalizers of a Reconciler that is gone
    #[command(after_help = example!("release webapp --kind WebApp"))]
    Release(release::Arguments),
    /// Work with modules
    #[command(subcommand, after_help = example!("plugin new greeter --lang rust", "plugin build greeter"))]
    Plugin(plugin::Command),
    /// Print the Reconciler CRD, or what a host, Reconcilers or a Whitebox configuration need
    #[command(after_help = example!("manifests --install --image registry.example/trimtab:0.1.0", "manifests -f reconciler.yaml --crd crd.yaml"))]
    Manifests(manifests::Arguments),
    /// Print a token for the injector of a Whitebox configuration
    #[command(after_help = example!("token --name ci -n shop --signing-key key.pem"))]
    Token(token::Arguments),
    /// Print completions for a shell
    #[command(after_help = example!("completions bash > ~/.local/share/bash-completion/completions/trimtab"))]
    Completions { shell: clap_complete::Shell },
    /// The host's own child process
    #[command(hide = true)]
    CompileModule,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

pub fn main() -> ExitCode {
    let mut words = go_flags::translate(std::env::args_os());
    // For the usage lines.
    if let Some(program) = words.first_mut().filter(|program| Path::new(program).ends_with("kubectl-trimtab")) {
        *program = "kubectl trimtab".into();
    }
    let arguments = Arguments::parse_from(words);
    let is_dev = matches!((&arguments.command, arguments.log_format), (Command::Dev(_), Style::Text));
    let level = match arguments.log_level {
        LogLevel::Debug => tracing::Level::DEBUG,
        LogLevel::Info => tracing::Level::INFO,
        LogLevel::Warn => tracing::Level::WARN,
        LogLevel::Error => tracing::Level::ERROR,
    };
    let is_host = matches!(arguments.command, Command::Run(_) | Command::Dev(_));
    let traces = match if is_host { Traces::start() } else { Ok(None) } {
        Ok(traces) => traces,
        Err(error) => return fail(&error, 1),
    };
    crate::logging::start(level, if is_dev { Style::Dev } else { arguments.log_format }, traces.as_ref());
    let result = match arguments.command {
        Command::Diff(arguments) => return block_on(diff::diff(arguments)).unwrap_or_else(|error| fail(&error, 2)),
        Command::Run(run) => block_on(run::run(run, arguments.preview)),
        Command::Dev(dev) => block_on(dev::dev(dev, arguments.preview, is_dev && level >= tracing::Level::INFO)),
        Command::Render(arguments) => block_on(render::render(arguments)),
        Command::Test(arguments) => block_on(test::test(arguments)),
        Command::Record(arguments) => block_on(record::record(arguments)),
        Command::Completions { shell } => completions(shell),
        Command::Explain(arguments) => block_on(explain::explain(arguments)),
        Command::Status(arguments) => block_on(status::status(arguments)),
        Command::Install(install) => block_on(install::install(install, &arguments.preview)),
        Command::Upgrade(arguments) => block_on(install::upgrade(arguments)),
        Command::Uninstall(arguments) => block_on(install::uninstall(arguments)),
        Command::Package(command) => block_on(package::package(command)),
        Command::Tree(arguments) => block_on(tree::tree(arguments)),
        Command::Suspend(arguments) => block_on(parents::set_paused(true, arguments)),
        Command::Resume(arguments) => block_on(parents::set_paused(false, arguments)),
        Command::Reconcile(arguments) => block_on(parents::reconcile(arguments)),
        Command::Promote(arguments) => block_on(steer::steer(Action::Promote, arguments)),
        Command::Rollback(arguments) => block_on(steer::steer(Action::Rollback, arguments)),
        Command::Release(arguments) => block_on(release::release(arguments)),
        Command::Plugin(command) => block_on(plugin::plugin(command)),
        Command::Manifests(manifests) => block_on(manifests::manifests(manifests, &arguments.preview)),
        Command::Token(arguments) => token::token(arguments),
        Command::CompileModule => trimtab_sandbox::compile_stdin(),
    };
    result.map_or_else(|error| fail(&error, 1), |()| ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let whole = Arguments::command();
    let offered = whole.get_subcommands().filter(|command| !command.is_hide_set());
    let mut command = clap::Command::new("trimtab").args(whole.get_arguments()).subcommands(offered);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "trimtab", &mut script);
    output::print(&String::from_utf8(script)?)
}

fn fail(error: &anyhow::Error, code: u8) -> ExitCode {
    eprintln!("error: {}", text::line(&format!("{error:#}"), 4096));
    ExitCode::from(code)
}

fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    // One thread keeps up with an API server, and more mostly wake each other. Slow plugins run on separate threads.
    let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(command);
    // Lets tasks drop what they hold, such as a compiler process or a temporary folder.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        let mut commands = vec![Arguments::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().unwrap_or_else(|| panic!("{command} has no example")).to_string();
            for line in help.lines().skip(1) {
                Arguments::try_parse_from(line.split('>').next().unwrap().split_whitespace()).unwrap();
            }
            commands.extend(command.get_subcommands().filter(|command| !command.is_hide_set()).cloned());
        }
    }
}
