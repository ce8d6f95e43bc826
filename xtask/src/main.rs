//! `cargo xtask`: each command installs what it needs.

mod demo;
mod dist;
mod image;
mod languages;
mod schemas;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use trimtab_testbed::{
    build_helm_plugin, build_plugins, cargo, helm, kwok, language_path, moto_server, programs, prometheus,
    registry_tool, run, valkey_server, vault,
};

use crate::image::Destination;

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  demo [--keep] [--host BINARY]   Show trimtab at work on a throw-away cluster; --keep leaves it running
  demo valkey [--host BINARY]     Show failovers and an upgrade of real Valkey servers
  test [ARGUMENTS]                Run every test; the arguments go to cargo test
  soak [--faults N] [--seed N]    Change 200 parents through 200 faults, and check that nothing was lost
  bench [PART]                    Measure trimtab beside native operators, and rewrite docs/performance.md
  dist [--host BINARY] [--to DIR] Make the archive of a release in target/dist
  image REFERENCE [--host BINARY] Build the host's image and push it, or write it if REFERENCE ends in .tar
  plugins                         Build the plugins into target/plugins
  lint                            Lint and type-check all that is not Rust
  schemas                         Rewrite what offline commands know of built-in kinds";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args_os().skip(1).map(|text| text.to_string_lossy().into_owned()).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let value = |flag: &str| words.iter().skip_while(|word| **word != flag).nth(1).copied();
    let takes = |flags: &[&str]| {
        let rest = Vec::from_iter(
            words[1..].iter().filter(|word| !(words[0] == "demo" && ["--keep", "valkey"].contains(word))),
        );
        rest.chunks(2).all(|pair| pair.len() == 2 && flags.contains(pair[0]))
    };
    let (host, keep) = (value("--host").map(Path::new), words.contains(&"--keep"));
    let result = match &words[..] {
        ["demo", "valkey", ..] if takes(&["--host"]) && !keep => demo::run(demo::Example::Valkey, host),
        ["demo", ..] if takes(&["--host"]) && !words.contains(&"valkey") => {
            demo::run(demo::Example::WebApp { keep }, host)
        }
        ["dist", ..] if takes(&["--host", "--to"]) => {
            dist::build(host, value("--to").map(Path::new)).map(|archive| println!("{}", archive.display()))
        }
        ["image", to] | ["image", to, "--host", _] => {
            let is_archive = to.ends_with(".tar");
            image::build(host, if is_archive { Destination::Archive(Path::new(to)) } else { Destination::Registry(to) })
        }
        ["soak", ..] if takes(&["--faults", "--seed"]) => {
            soak(value("--faults").unwrap_or("200"), value("--seed").unwrap_or("1"))
        }
        ["test", rest @ ..] => test(rest),
        ["bench", rest @ ..] => bench(rest),
        ["plugins"] => build_helm_plugin().and_then(|_| build_plugins()).map(|folder| println!("{}", folder.display())),
        ["lint"] => languages::lint(),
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
    helm()?;
    prometheus()?;
    kwok()?;
    registry_tool("cosign")?;
    language_path()?;
    moto_server()?;
    vault()?;
    valkey_server()?;
    build_plugins()?;
    build_helm_plugin()?;
    if arguments.is_empty() {
        languages::unit_tests()?;
    }
    run(cargo()?.args(["test", "--locked", "--no-fail-fast"]).args(arguments))
}

fn soak(faults: &str, seed: &str) -> Result<()> {
    run(cargo()?
        .args(["test", "--locked", "--test", "e2e", "--", "--nocapture", "soak::"])
        .envs([("SOAK_FAULTS", faults), ("SOAK_SEED", seed)]))
}

fn bench(arguments: &[&str]) -> Result<()> {
    let packages = ["trimtab", "bench-driver", "bench-kube-rs"].into_iter().flat_map(|name| ["--package", name]);
    run(cargo()?.args(["build", "--profile", "lto", "--locked"]).args(packages))?;
    run(std::process::Command::new(trimtab_testbed::target_dir()?.join("lto/bench-driver")).args(arguments))
}
