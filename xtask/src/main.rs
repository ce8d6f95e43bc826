//! `cargo xtask`: each command installs what it needs.

mod demo;
mod lint;
mod schemas;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use trimtab_testbed::{
    build_plugins, cargo, language_path, moto_server, operations_tool, programs, registry_tool, run,
};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  demo [--keep] [--host BINARY]   Show trimtab at work on a throw-away cluster; --keep leaves it running
  test [ARGUMENTS]                Run every test; the arguments go to cargo test
  plugins                         Build the plugins into target/plugins
  lint                            Lint and type-check all that is not Rust
  schemas                         Rewrite what offline commands know of built-in kinds";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args_os().skip(1).map(|text| text.to_string_lossy().into_owned()).collect();
    let result = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => demo::run(None, false),
        ["demo", "--keep"] => demo::run(None, true),
        ["demo", "--host", host] => demo::run(Some(Path::new(host)), false),
        ["demo", "--keep", "--host", host] | ["demo", "--host", host, "--keep"] => {
            demo::run(Some(Path::new(host)), true)
        }
        ["test", rest @ ..] => test(rest),
        ["plugins"] => build_plugins().map(|folder| println!("{}", folder.display())),
        ["lint"] => lint::lint(),
        ["schemas"] => schemas::write(),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    result.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn test(arguments: &[&str]) -> Result<()> {
    // The tests would do this themselves, but one after the other it is quicker and its progress shows.
    programs()?;
    operations_tool("helm")?;
    registry_tool("cosign")?;
    language_path()?;
    moto_server()?;
    build_plugins()?;
    run(cargo()?.args(["test", "--locked", "--no-fail-fast"]).args(arguments))
}
