//! Makes a project from a template and a copy of its SDK.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use toml::Table;
use trimtab_cluster::guess_plural;
use trimtab_spec::is_dns_label;

use super::embedded::{sdk, template, write_all};
use super::language::Language;

/// Leaves room for the plural and the group in the CRD's names.
const MAX_NAME: usize = 50;

/// What a new project is called.
pub struct Names {
    pub plugin: String,
    pub kind: String,
}

impl Names {
    /// The last part of the path is the plugin's name. Fails unless the folder is free.
    pub fn of(folder: &Path) -> Result<Self> {
        let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        ensure!(
            is_dns_label(name) && name.starts_with(char::is_alphabetic) && name.len() <= MAX_NAME,
            "`{name}` cannot name a plugin: it takes up to {MAX_NAME} lower-case letters, digits and dashes, and starts with a letter"
        );
        let is_free = fs::read_dir(folder).map_or(!folder.exists(), |mut entries| entries.next().is_none());
        ensure!(is_free, "{} exists already, and is no empty folder", folder.display());
        let capitalised = |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
        Ok(Self { plugin: name.into(), kind: name.split('-').filter_map(capitalised).collect() })
    }

    pub fn fill_in(&self, template: &str) -> String {
        let Self { plugin, kind } = self;
        template.replace("my-plugin", plugin).replace("myplugins", &guess_plural(kind)).replace("MyPlugin", kind)
    }
}

pub fn scaffold(folder: &Path, language: Language) -> Result<()> {
    let (names, inherited) = (Names::of(folder)?, inherited_settings()?);
    let own = template(language).into_iter().map(|(path, text)| {
        let text = names.fill_in(text).replace("SOURCE", language.files().1).replace("../../go", "./sdk");
        if path == "Cargo.toml" { (path, text + &inherited) } else { (path, text) }
    });
    let copied = sdk(language).into_iter().map(|(path, text)| (path, text.replace("../../wit", "../wit")));
    write_all(folder, own.chain(copied))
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
