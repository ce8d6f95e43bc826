//! The operators that are compared, and how each is built and started.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result};
use trimtab_testbed::{build_plugins, language_tool, run, target_dir, workspace_root};

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Trimtab,
    KubeRs,
    ControllerRuntime,
    Kopf,
    Floor,
    MarkedFloor,
}

impl Contender {
    pub const ALL: [Self; 6] =
        [Self::Trimtab, Self::KubeRs, Self::ControllerRuntime, Self::Kopf, Self::Floor, Self::MarkedFloor];

    pub fn name(self) -> &'static str {
        ["trimtab", "kube-rs", "controller-runtime", "Kopf", "floor", "marked-floor"][self as usize]
    }
}

impl FromStr for Contender {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|contender| contender.name().eq_ignore_ascii_case(name));
        found.with_context(|| format!("the contenders are {}", Self::ALL.map(Self::name).join(", ")))
    }
}

pub struct Programs {
    pub plugins: PathBuf,
    /// Where the driver and the other Rust programs are.
    pub binaries: PathBuf,
    pub workshop: PathBuf,
    pub sources: PathBuf,
}

impl Programs {
    pub fn prepare() -> Result<Self> {
        let (sources, workshop) = (workspace_root()?.join("benches"), target_dir()?.join("bench"));
        std::fs::create_dir_all(&workshop)?;
        run(language_tool("go")?
            .args(["build", "-o"])
            .arg(workshop.join("controller-runtime"))
            .current_dir(sources.join("controller-runtime")))?;
        if !workshop.join("kopf/bin/kopf").exists() {
            run(language_tool("python3")?.args(["-m", "venv"]).arg(workshop.join("kopf")))?;
            run(Command::new(workshop.join("kopf/bin/pip"))
                .args(["install", "--quiet", "-r"])
                .arg(sources.join("kopf/requirements.txt")))?;
        }
        Ok(Self { plugins: build_plugins()?, binaries: std::env::current_exe()?.with_file_name(""), workshop, sources })
    }

    /// trimtab reads `reconciler.json` in the folder, and starts with the cache there.
    pub fn command(&self, contender: Contender, kubeconfig: &Path, folder: &Path) -> Command {
        let (program, arguments) = match contender {
            Contender::Trimtab => (self.binaries.join("trimtab"), &["run", "-f", "reconciler.json"][..]),
            Contender::KubeRs => (self.binaries.join("bench-kube-rs"), &[][..]),
            Contender::ControllerRuntime => (self.workshop.join("controller-runtime"), &[][..]),
            Contender::Kopf => {
                (self.workshop.join("kopf/bin/kopf"), &["run", "--standalone", "--all-namespaces", "--quiet"][..])
            }
            Contender::Floor | Contender::MarkedFloor => (self.binaries.join("bench-driver"), &[contender.name()][..]),
        };
        let mut command = Command::new(program);
        command.args(arguments).args((contender == Contender::Kopf).then(|| self.sources.join("kopf/bundle.py")));
        command
            .current_dir(folder)
            .env("KUBECONFIG", kubeconfig)
            .env("NO_PROXY", "127.0.0.1")
            .env("TRIMTAB_CACHE_DIR", folder.join("cache"));
        command
    }
}
