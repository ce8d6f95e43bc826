//! The archive of a release.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use trimtab_testbed::{Scratch, build_helm_plugin, build_host, build_plugins, run, workspace_root};

/// What an example's own build or run may have left in its folder.
const LEFTOVERS: [&str; 4] = ["target", "handler", "handler.wasm", "changes.log"];

/// With no `host`, a release build is made. Returns the archive, which has its checksum beside it.
pub fn build(host: Option<&Path>, destination: Option<&Path>) -> Result<PathBuf> {
    let host = host.map_or_else(|| build_host("lto"), |host| Ok(host.to_owned()))?;
    build_helm_plugin()?;
    let (root, plugins, stage) = (workspace_root()?, build_plugins()?, Scratch::new()?);
    let name = format!("trimtab-{}-{}-{}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH, std::env::consts::OS);
    let top = stage.join(&name);

    copy(&host, &top.join("bin/trimtab"))?;
    std::os::unix::fs::symlink("trimtab", top.join("bin/kubectl-trimtab"))?;
    for source in
        fs::read_dir(root.join("plugins"))?.map(|entry| Ok(entry?.file_name())).chain([anyhow::Ok("rest-api".into())])
    {
        let module = Path::new(&source?).with_extension("wasm");
        copy(&plugins.join(&module), &top.join("plugins").join(module))?;
    }
    for part in ["README.md", "CHANGELOG.md", "LICENSE", "docs", "examples", "deploy/trimtab"] {
        copy(&root.join(part), &top.join(part))?;
    }
    for example in fs::read_dir(top.join("examples"))? {
        for file in ["reconciler.yaml", "README.md"]
            .map(|name| example.as_ref().map(|example| example.path().join(name)))
            .into_iter()
            .flatten()
        {
            if let Ok(text) = fs::read_to_string(&file) {
                fs::write(file, text.replace("target/plugins/", "plugins/").replace("cargo xtask plugins\n", ""))?;
            }
        }
    }
    fs::create_dir(top.join("completions"))?;
    for (shell, file) in [("bash", "trimtab.bash"), ("zsh", "_trimtab"), ("fish", "trimtab.fish")] {
        run(Command::new(&host)
            .args(["completions", shell])
            .stdout(fs::File::create(top.join("completions").join(file))?))?;
    }
    checksums(&top, "find . -type f -print0 | sort -z | xargs -0 sha256sum", &top.join("SHA256SUMS"))?;

    let destination = std::path::absolute(destination.map_or(root.join("target/dist"), Path::to_owned))?;
    fs::create_dir_all(&destination)?;
    let archive = destination.join(format!("{name}.tar.gz"));
    run(Command::new("tar")
        .args(["--sort=name", "--owner=0", "--group=0", "-czf"])
        .arg(&archive)
        .arg(&name)
        .current_dir(stage.join("")))?;
    checksums(&destination, &format!("sha256sum {name}.tar.gz"), &destination.join("SHA256SUMS"))?;
    Ok(archive)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if !from.is_dir() {
        fs::create_dir_all(to.parent().context("a file needs a folder")?)?;
        return fs::copy(from, to).map(drop).with_context(|| format!("cannot copy {}", from.display()));
    }
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        if !LEFTOVERS.iter().any(|leftover| name == *leftover) {
            copy(&from.join(&name), &to.join(name))?;
        }
    }
    Ok(())
}

fn checksums(folder: &Path, script: &str, file: &Path) -> Result<()> {
    let output = Command::new("sh").args(["-c", script]).current_dir(folder).output()?;
    ensure!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(fs::write(file, output.stdout)?)
}
