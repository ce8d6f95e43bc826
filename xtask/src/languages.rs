//! The linters, type checkers and unit tests of every language but Rust.

use std::path::Path;

use anyhow::{Result, ensure};
use trimtab_testbed::{language_tool, run, workspace_root};

const NPM_INSTALL: &str = "npm ci --silent --no-audit --no-fund --ignore-scripts";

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
    check(top, NPM_INSTALL, &[])?;
    check(top, "npx --no -- eslint --max-warnings=0", &[])?;
    check(top, "npx --no -- tsc", &[])?;
    // The helm plugin's check covers the first, and the second has no code.
    let has_own_code = |module: &&String| !module.contains("/unlinked/") && !module.contains("/build/");
    for module in tracked("*go.mod")?.iter().filter(has_own_code) {
        // An example gets its copy of the SDK only from `trimtab plugin sdk update`.
        let scratch = tempfile::tempdir()?;
        let text = std::fs::read_to_string(root.join(module))?;
        std::fs::write(scratch.path().join("go.mod"), text.replace("=> ./sdk", "=> ../../plugin-sdk/go"))?;
        let folder = Path::new(module).parent().unwrap_or(top);
        let _ = std::fs::copy(root.join(folder).join("go.sum"), scratch.path().join("go.sum"));
        check(folder, "go vet", &[format!("-modfile={}", scratch.path().join("go.mod").display()), "./...".into()])?;
    }
    check(Path::new("plugin-sdk/go"), "env GOOS=wasip1 GOARCH=wasm go vet ./...", &[])?;
    check(Path::new("plugins/helm"), "go vet k8s.io/client-go/... k8s.io/apiextensions-apiserver/...", &[])?;
    let unformatted = language_tool("gofmt")?.arg("-l").args(tracked("*.go")?).current_dir(&root).output()?;
    ensure!(unformatted.stdout.is_empty(), "gofmt would change {}", String::from_utf8_lossy(&unformatted.stdout));
    Ok(())
}

pub fn unit_tests() -> Result<()> {
    let root = workspace_root()?;
    for folder in ["plugins/helm", "plugin-sdk/go", "tests/conformance/go"] {
        run(language_tool("go")?.args(["test", "./..."]).current_dir(root.join(folder)))?;
    }
    run(language_tool("pytest")?.args(["--quiet", "-p", "no:cacheprovider", "tests/sdk/python"]).current_dir(&root))?;
    run(language_tool("npm")?.args(NPM_INSTALL.split(' ').skip(1)).current_dir(&root))?;
    run(language_tool("npm")?.args(["test", "--silent"]).current_dir(&root))
}

fn tracked(pattern: &str) -> Result<Vec<String>> {
    let listed =
        std::process::Command::new("git").args(["ls-files", pattern]).current_dir(workspace_root()?).output()?;
    ensure!(listed.status.success() && !listed.stdout.is_empty(), "git tracks no {pattern}");
    Ok(String::from_utf8(listed.stdout)?.lines().map(str::to_owned).collect())
}
