//! The linters and type checkers of every language but Rust.

use std::path::Path;

use anyhow::{Result, ensure};
use trimtab_testbed::{language_tool, run, workspace_root};

pub fn lint() -> Result<()> {
    let root = workspace_root()?;
    let check = |folder: &Path, line: &str, files: &[String]| {
        let mut words = line.split(' ');
        run(language_tool(words.next().unwrap_or_default())?.args(words).args(files).current_dir(root.join(folder)))
    };
    let top = Path::new("");
    check(top, "shellcheck .ci/run", &tracked("*.sh")?)?;
    check(top, "ruff check --quiet --no-cache", &[])?;
    check(top, "ruff format --quiet --no-cache --diff", &[])?;
    check(top, "mypy", &[])?;
    check(top, "npm ci --silent --no-audit --no-fund --ignore-scripts", &[])?;
    check(top, "npx --no -- eslint --max-warnings=0", &[])?;
    check(top, "npx --no -- tsc", &[])?;
    // Those are no modules by themselves, and the helm plugin's check covers them.
    for module in tracked("*go.mod")?.iter().filter(|module| !module.contains("/unlinked/")) {
        check(Path::new(&module).parent().unwrap_or(top), "go vet ./...", &[])?;
    }
    check(Path::new("plugin-sdk/go"), "env GOOS=wasip1 GOARCH=wasm go vet ./...", &[])?;
    check(Path::new("plugins/helm"), "go vet k8s.io/client-go/... k8s.io/apiextensions-apiserver/...", &[])?;
    let unformatted = language_tool("gofmt")?.arg("-l").args(tracked("*.go")?).current_dir(&root).output()?;
    ensure!(unformatted.stdout.is_empty(), "gofmt would change {}", String::from_utf8_lossy(&unformatted.stdout));
    Ok(())
}

fn tracked(pattern: &str) -> Result<Vec<String>> {
    let listed =
        std::process::Command::new("git").args(["ls-files", pattern]).current_dir(workspace_root()?).output()?;
    ensure!(listed.status.success() && !listed.stdout.is_empty(), "git tracks no {pattern}");
    Ok(String::from_utf8(listed.stdout)?.lines().map(str::to_owned).collect())
}
