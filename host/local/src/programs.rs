//! Finds the programs of a control plane.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

/// The conda-forge packages that have them.
pub const KUBERNETES: &[&str] = &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"];

/// Where a set of packages is installed.
pub fn tools_prefix(packages: &[&str]) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("set HOME or XDG_CACHE_HOME")?;
    Ok(cache.join("trimtab-tools").join(packages[0].replace('=', "-")))
}

/// Looks in these folders, and then in `PATH`.
pub fn find_program(name: &str, first: &[PathBuf]) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let runs = |file: &Path| file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let mut files = first.iter().cloned().chain(env::split_paths(&path)).map(|folder| folder.join(name));
    std::path::absolute(files.find(|file| runs(file))?).ok()
}

#[derive(Clone)]
pub struct Programs {
    pub etcd: PathBuf,
    pub server: PathBuf,
    pub kubectl: PathBuf,
    /// envtest's assets have none.
    pub controllers: Option<PathBuf>,
    pub scheduler: Option<PathBuf>,
    pub kwok: Option<PathBuf>,
}

impl Programs {
    /// Looks in `KUBEBUILDER_ASSETS`, among the installed tools, and in `PATH`.
    pub fn find() -> Result<Self> {
        let prefix = tools_prefix(KUBERNETES)?;
        let supplied = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
        let folders: Vec<_> = supplied.into_iter().chain([prefix.join("bin")]).collect();
        Self::find_in(&folders, &prefix)
    }

    /// The command that installs them from conda-forge.
    pub fn installation() -> Result<Command> {
        let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(|name| find_program(name, &[]));
        let mut command = Command::new(installer.context("--fetch needs micromamba, mamba or conda in PATH")?);
        command.args(["create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"]);
        command.arg(tools_prefix(KUBERNETES)?).args(KUBERNETES);
        Ok(command)
    }

    /// Those that are installed in this prefix.
    pub fn installed_in(prefix: &Path) -> Result<Self> {
        Self::find_in(&[prefix.join("bin")], prefix)
    }

    fn find_in(folders: &[PathBuf], prefix: &Path) -> Result<Self> {
        let needed = |name| {
            find_program(name, folders).with_context(|| {
                format!(
                    "{name} is not installed. `trimtab dev --fetch` gets it, as does this, or the same with conda or mamba: \
                     micromamba create -y -p '{}' -c conda-forge {}",
                    prefix.display().to_string().replace('\'', r"'\''"),
                    KUBERNETES.join(" ")
                )
            })
        };
        Ok(Self {
            etcd: needed("etcd")?,
            server: needed("kube-apiserver")?,
            kubectl: needed("kubectl")?,
            controllers: find_program("kube-controller-manager", folders),
            scheduler: find_program("kube-scheduler", folders),
            kwok: find_program("kwok", folders),
        })
    }
}

/// Flags for rustc that keep this machine's paths to crates out of a module, so that every machine builds the same one.
pub fn remapped_paths() -> Vec<String> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let registries = home.iter().flat_map(|home| std::fs::read_dir(home.join("registry/src"))).flatten().flatten();
    let folders = home.iter().cloned().chain(registries.map(|registry| registry.path()));
    folders.map(|folder| format!("--remap-path-prefix={}=/crates", folder.display())).collect()
}
