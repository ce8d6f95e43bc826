//! A real registry on loopback, and the real tools that talk to it.

use std::process::Command;

use trimtab_testbed::{Process, registry_tool};

use super::{Finish, World, eventually};

pub struct Registry {
    pub address: String,
    _process: Process,
}

impl Registry {
    pub fn start(world: &World) -> Self {
        let mut command = Command::new(registry_tool("crane").unwrap());
        command.args(["registry", "serve", "--address=127.0.0.1:0"]);
        let process = Process::spawn(&mut command, &world.path("registry.log")).unwrap();
        let port = eventually(|| {
            let log = process.log();
            let line = log.split_once("serving on port ").and_then(|(_, rest)| rest.split_once('\n'));
            line.map(|(port, _)| port.to_owned()).ok_or(log.clone())
        });
        Self { address: format!("127.0.0.1:{port}"), _process: process }
    }
}

impl World {
    /// Runs `cosign`, `crane` or `oras` in the world's folder. The arguments are separated by spaces.
    #[track_caller]
    pub fn tool(&self, name: &str, arguments: &str) -> String {
        let mut command = Command::new(registry_tool(name).unwrap());
        command
            .args(arguments.split(' '))
            .current_dir(self.path(""))
            .env_clear()
            .env("HOME", self.path(""))
            .env("COSIGN_PASSWORD", "");
        let output = command.finish();
        assert!(output.status.success(), "{name} {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}
