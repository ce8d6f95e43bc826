//! Examples at work on a throw-away cluster.

mod client;
mod valkey;
mod webapp;

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use trimtab_testbed::{ControlPlane, Process, Scratch, build_host, build_plugins, wait_for};

pub enum Example {
    /// With `keep` it goes on running.
    WebApp {
        keep: bool,
    },
    Valkey,
}

pub fn run(example: Example, host: Option<&Path>) -> Result<()> {
    let host = host.map_or_else(|| build_host("dev"), |host| Ok(host.to_owned()))?;
    let plugins = build_plugins()?;
    match example {
        Example::WebApp { keep } => webapp::run(&host, &plugins, keep),
        Example::Valkey => valkey::run(&host, &plugins),
    }
}

fn step(story: &str) {
    println!("\n{story}");
}

fn change(plane: &ControlPlane, arguments: &[&str]) -> Result<()> {
    println!("  $ kubectl {}", arguments.join(" "));
    plane.ask(arguments).map(drop)
}

fn start_cluster(example: &Path, plural: &str) -> Result<ControlPlane> {
    println!("Starting a control plane with simulated pods, and trimtab, on loopback.");
    let plane = trimtab_testbed::control_plane_with_pods()?;
    plane.ask(&["apply", "-f", &example.join("crd.yaml").display().to_string()])?;
    wait_for("the CRD", || Ok(plane.ask(&["get", plural]).ok()))?;
    // Started after the CRD, the garbage collector knows its kind at once.
    plane.with_controllers()
}

/// Runs the folder's `reconciler.yaml`.
fn start_host(host: &Path, plane: &ControlPlane, folder: &Scratch) -> Result<Process> {
    let mut command = Command::new(host);
    command.args(["run", "-f"]).arg(folder.join("reconciler.yaml")).arg("--kubeconfig").arg(plane.kubeconfig());
    command.env("TRIMTAB_CACHE_DIR", folder.join("cache")).env("NO_PROXY", "127.0.0.1");
    Process::spawn(&mut command, &folder.join("trimtab.log"))
}
