//! Makes a project from a template and a copy of its SDK. Both are part of the binary.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use toml::Table;
use trimtab_cluster::guess_plural;
use trimtab_spec::is_dns_label;

use super::language::Language;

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
            files!("rust/src" => "sdk/rust/src/": "endpoint.rs", "testing/peers.rs"),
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
    let inherited = inherited_settings()?;
    let own = template(language).into_iter().map(|(path, text)| {
        let named =
            text.replace("my-plugin", name).replace("myplugins", &guess_plural(&kind)).replace("MyPlugin", &kind);
        let text = named.replace("SOURCE", language.files().1).replace("../../go", "./sdk");
        if path == "Cargo.toml" { (path, text + &inherited) } else { (path, text) }
    });
    let copied = sdk(language).into_iter().map(|(path, text)| (path, text.replace("../../wit", "../wit")));
    for (path, text) in own.chain(copied) {
        let file = folder.join(path);
        let written = fs::create_dir_all(file.parent().unwrap_or(folder)).and_then(|()| fs::write(&file, text));
        written.with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}

/// The rest of the template's `[workspace]` table: what the copied SDK crates inherit from trimtab's workspace.
fn inherited_settings() -> Result<String> {
    let manifest: Table = include_str!("../../../../Cargo.toml").parse()?;
    let lines = |table: &str, keys: &[&str]| {
        String::from_iter(keys.iter().map(|key| format!("{key} = {}\n", manifest["workspace"][table][*key])))
    };
    Ok(format!(
        "lints = {{}}\n\n[workspace.package]\n{}\n[workspace.dependencies]\n{}\n{}",
        lines("package", &["version", "edition", "rust-version", "license", "publish"]),
        r#"trimtab-object = { path = "sdk/object" }"#,
        lines("dependencies", &["schemars", "serde", "serde-saphyr", "serde_json", "wit-bindgen"]),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rust_project_defines_all_that_its_sdk_inherits() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("greeter");
        scaffold(&folder, Language::Rust).unwrap();
        let read = |path| fs::read_to_string(folder.join(path)).unwrap().parse::<Table>().unwrap();
        let project = read("Cargo.toml");
        for manifest in ["sdk/rust/Cargo.toml", "sdk/object/Cargo.toml"].map(read) {
            for table in ["package", "dependencies"] {
                let entries = manifest[table].as_table().unwrap().iter();
                for (key, _) in entries.filter(|(_, entry)| entry.get("workspace").is_some()) {
                    assert!(project["workspace"][table].get(key).is_some(), "{table}.{key} is missing:\n{project}");
                }
            }
        }
    }
}
