//! The templates, the SDKs and the source of the `helm` plugin, which are part of the binary.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::language::Language;

pub type Files = Vec<(String, &'static str)>;

/// Files of a folder under `plugin-sdk/`, as a project has them under a prefix.
macro_rules! files {
    ($folder:literal => $prefix:literal: $($name:literal),+) => {
        vec![$((
            format!("{}{}", $prefix, $name.trim_end_matches(".in")),
            include_str!(concat!("../../../../plugin-sdk/", $folder, "/", $name)),
        )),+]
    };
}

pub fn template(language: Language) -> Files {
    let mut files =
        files!("templates/common" => "": "reconciler.yaml", "crd.yaml", "parent.yaml", "README.md", ".gitignore.in");
    files.extend(files!("templates/common" => "": "tests/greets/input.yaml", "tests/greets/expected.yaml"));
    files.extend(match language {
        Language::Rust => files!("templates/rust" => "": "Cargo.toml.in", "src/lib.rs"),
        Language::Python => files!("templates/python" => "": "plugin.py", "requirements.txt", "pyproject.toml"),
        Language::Typescript => files!("templates/typescript" => "": "plugin.ts", "package.json", "tsconfig.json"),
        Language::Go => files!("templates/go" => "": "go.mod", "main.go"),
    });
    files
}

pub fn sdk(language: Language) -> Files {
    let contract = files!("../wit" => "sdk/wit/": "plugin.wit");
    match language {
        Language::Rust => vec![
            files!("rust" => "sdk/rust/": "Cargo.toml"),
            files!("rust/src" => "sdk/rust/src/": "admission.rs", "arena.rs", "condition.rs", "context.rs", "crd.rs", "dependent.rs"),
            files!("rust/src" => "sdk/rust/src/": "error.rs", "external.rs", "glue.rs", "lib.rs", "object.rs", "output.rs", "testing.rs"),
            files!("rust/src" => "sdk/rust/src/": "endpoint.rs", "reference.rs", "testing/peers.rs", "write_error.rs"),
            files!("object" => "sdk/object/": "Cargo.toml", "src/accessors.rs", "src/conversion.rs", "src/lib.rs"),
            files!("object/src" => "sdk/object/src/": "readiness.rs", "selector.rs"),
            contract,
        ],
        Language::Python => vec![
            files!("python/trimtab" => "sdk/trimtab/": "__init__.py", "component.py", "context.py", "output.py", "py.typed"),
            contract,
        ],
        Language::Typescript => vec![files!("typescript" => "sdk/": "package.json", "index.ts", "component.ts"), contract],
        Language::Go => vec![files!("go" => "sdk/": "go.mod", "trimtab.go")],
    }
    .concat()
}

pub fn chart_template() -> Files {
    let mut files = files!("templates/common" => "": "crd.yaml", ".gitignore.in");
    files.extend(files!("templates/chart" => "": "README.md", "parent.yaml", "reconciler.yaml"));
    files
}

/// Laid out as in the repository.
pub fn helm_plugin() -> Files {
    [
        files!("go" => "plugin-sdk/go/": "go.mod", "plugin/context.go", "plugin/plugin.go"),
        files!("go/plugin/finalizer" => "plugin-sdk/go/plugin/finalizer/": "export_wasip1.go", "finalizer.go"),
        files!("go/internal/abi" => "plugin-sdk/go/internal/abi/": "abi.go", "call.go", "host_wasip1.go", "memory_wasip1.go", "reply_wasip1.go"),
        files!("../plugins/helm" => "plugins/helm/": "go.mod", "go.sum", "capabilities.go", "chart.go", "cluster.go", "crds.go"),
        files!("../plugins/helm" => "plugins/helm/": "generated.go", "generator.go", "hooks.go", "main.go", "object.go", "pins.go"),
        files!("../plugins/helm" => "plugins/helm/": "assign.go", "places.go", "probes.go", "release.go", "render.go", "takeover.go", "volumes.go"),
        files!("../plugins/helm/unlinked/apiextensions" => "plugins/helm/unlinked/apiextensions/":
            "go.mod", "pkg/apis/apiextensions/v1/v1.go", "pkg/apis/apiextensions/v1beta1/v1beta1.go"),
        files!("../plugins/helm/unlinked/client-go" => "plugins/helm/unlinked/client-go/":
            "go.mod", "discovery/discovery.go", "dynamic/dynamic.go", "kubernetes/kubernetes.go", "kubernetes/scheme/scheme.go", "rest/rest.go"),
    ]
    .concat()
}

pub fn write_all(folder: &Path, files: impl IntoIterator<Item = (String, impl AsRef<[u8]>)>) -> Result<()> {
    for (path, contents) in files {
        let file = folder.join(path);
        let written = fs::create_dir_all(file.parent().unwrap_or(folder)).and_then(|()| fs::write(&file, contents));
        written.with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::written_files;

    #[test]
    fn no_source_file_is_left_out() {
        let embedded = [sdk(Language::Rust), sdk(Language::Go), helm_plugin()].concat();
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        for folder in ["plugin-sdk/rust/src", "plugin-sdk/object/src", "plugin-sdk/go", "plugins/helm"] {
            let files = written_files(&root.join(folder)).unwrap();
            assert!(!files.is_empty(), "{folder}");
            for file in files.iter().filter(|file| !file.to_string_lossy().ends_with("_test.go")) {
                let text = fs::read_to_string(file).unwrap();
                assert!(embedded.iter().any(|(_, known)| *known == text), "{} is left out", file.display());
            }
        }
    }
}
