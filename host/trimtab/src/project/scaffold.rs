//! Makes a project from a template and a copy of its SDK. Both are part of the binary.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use trimtab_cluster::guess_plural;
use trimtab_spec::is_dns_label;

use super::Language;

/// Leaves room for the plural and the group in the CRD's names.
const MAX_NAME: usize = 50;

type Files = Vec<(String, &'static str)>;

/// Files of a folder under `plugin-sdk/`, as a project has them under a prefix.
macro_rules! files {
    ($folder:literal => $prefix:literal: $($name:literal),+) => {
        vec![$((
            format!("{}{}", $prefix, $name.trim_end_matches(".in")),
            include_str!(concat!("../../../../plugin-sdk/", $folder, "/", $name)),
        )),+]
    };
}

fn template(language: Language) -> Files {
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

fn sdk(language: Language) -> Files {
    let contract = files!("../wit" => "sdk/wit/": "plugin.wit");
    match language {
        Language::Rust => vec![
            files!("rust" => "sdk/rust/": "Cargo.toml"),
            files!("rust/src" => "sdk/rust/src/": "admission.rs", "arena.rs", "condition.rs", "context.rs", "crd.rs", "dependent.rs"),
            files!("rust/src" => "sdk/rust/src/": "error.rs", "external.rs", "glue.rs", "lib.rs", "object.rs", "output.rs", "testing.rs"),
            files!("object" => "sdk/object/": "Cargo.toml", "src/accessors.rs", "src/lib.rs", "src/readiness.rs", "src/selector.rs"),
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

/// The last part of the path is the plugin's name.
pub fn scaffold(folder: &Path, language: Language) -> Result<()> {
    let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    ensure!(
        is_dns_label(name) && name.starts_with(char::is_alphabetic) && name.len() <= MAX_NAME,
        "`{name}` cannot name a plugin: it takes up to {MAX_NAME} lower-case letters, digits and dashes, and starts with a letter"
    );
    let is_free = fs::read_dir(folder).map_or(!folder.exists(), |mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists already, and is no empty folder", folder.display());

    let capitalised = |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
    let kind: String = name.split('-').filter_map(capitalised).collect();
    let own = template(language).into_iter().map(|(path, text)| {
        let named =
            text.replace("my-plugin", name).replace("myplugins", &guess_plural(&kind)).replace("MyPlugin", &kind);
        let text = named.replace("SOURCE", language.files().1).replace("../../go", "./sdk");
        if path == "Cargo.toml" { (path, text + &inherited_settings()) } else { (path, text) }
    });
    let copied = sdk(language).into_iter().map(|(path, text)| (path, text.replace("../../wit", "../wit")));
    for (path, text) in own.chain(copied) {
        let file = folder.join(path);
        let written = fs::create_dir_all(file.parent().unwrap_or(folder)).and_then(|()| fs::write(&file, text));
        written.with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}

/// What the manifests of the Rust SDK take from their workspace.
fn inherited_settings() -> String {
    const WORKSPACE: &str = include_str!("../../../../Cargo.toml");
    let lines = |keys: &[&str]| {
        let is_wanted = |line: &&str| line.split_once(" = ").is_some_and(|(key, _)| keys.contains(&key));
        String::from_iter(WORKSPACE.lines().filter(is_wanted).map(|line| line.replace("plugin-sdk/", "sdk/") + "\n"))
    };
    format!(
        "lints = {{}}\n\n[workspace.package]\n{}\n[workspace.dependencies]\n{}",
        lines(&["version", "edition", "rust-version", "license", "publish"]),
        lines(&["trimtab-object", "schemars", "serde", "serde-saphyr", "serde_json", "wit-bindgen"]),
    )
}
