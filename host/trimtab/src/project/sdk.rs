//! A project's copy of its SDK.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use toml::{Table, Value};

use super::embedded::{Files, files, write_all};
use super::files::written_files;
use super::folder::Project;
use super::language::Language;

const FOLDER: &str = "sdk";

pub enum Update {
    Current,
    Added,
    /// With where the old copy is now.
    Replaced(PathBuf),
}

/// With paths in the project.
pub fn sdk(language: Language) -> Result<Files> {
    let own = match language {
        Language::Rust => [files("plugin-sdk/rust/", "sdk/rust/"), files("plugin-sdk/object/", "sdk/object/")].concat(),
        _ => files(&format!("plugin-sdk/{language}/"), "sdk/"),
    };
    let moved = |(path, text): (String, String)| {
        let text = if path.ends_with("Cargo.toml") { standalone(&text)? } else { text.replace("../../wit", "../wit") };
        Ok((path, text))
    };
    own.into_iter().chain(files("wit/", "sdk/wit/")).map(moved).collect()
}

/// The old copy is kept, since its owner may have edited it.
pub fn update_sdk(project: &Project) -> Result<Update> {
    let wanted = sdk(project.language.context("the project of a chart has no SDK")?)?;
    let folder = project.folder.join(FOLDER);
    ensure!(!folder.is_symlink(), "{} is a link, and no copy", folder.display());
    let has =
        |(path, text): &(String, String)| fs::read(project.folder.join(path)).is_ok_and(|own| own == text.as_bytes());
    if wanted.iter().all(has) && written_files(&folder)?.len() == wanted.len() {
        return Ok(Update::Current);
    }
    let scratch =
        |prefix| tempfile::Builder::new().prefix(prefix).tempdir_in(project.workshop()?).map_err(anyhow::Error::from);
    let staged = scratch("build-")?;
    write_all(staged.path(), wanted)?;
    let mut update = Update::Added;
    if folder.exists() {
        let old = scratch("old-")?.keep().join(FOLDER);
        fs::rename(&folder, &old).with_context(|| format!("cannot move {}", folder.display()))?;
        update = Update::Replaced(old);
    }
    fs::rename(staged.path().join(FOLDER), &folder).with_context(|| format!("cannot write {}", folder.display()))?;
    Ok(update)
}

/// A crate's manifest with what it inherits from trimtab's workspace.
fn standalone(manifest: &str) -> Result<String> {
    let (mut manifest, root) = (manifest.parse::<Table>()?, include_str!("../../../../Cargo.toml").parse::<Table>()?);
    manifest.remove("lints");
    for table in ["package", "dependencies"] {
        for (key, entry) in manifest[table].as_table_mut().into_iter().flatten() {
            let Some(own) = entry.as_table_mut().filter(|own| own.contains_key("workspace")) else { continue };
            own.remove("workspace");
            match &root["workspace"][table][key] {
                _ if key == "trimtab-object" => _ = own.insert("path".into(), "../object".into()),
                Value::Table(inherited) => own.extend(inherited.clone()),
                version if table == "dependencies" => _ = own.insert("version".into(), version.clone()),
                inherited => *entry = inherited.clone(),
            }
        }
    }
    Ok(manifest.to_string())
}
