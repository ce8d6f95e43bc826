//! Makes a project from a template and a copy of its SDK.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use trimtab_cluster::guess_plural;
use trimtab_spec::is_dns_label;

use super::embedded::{files, write_all};
use super::language::Language;
use super::sdk::sdk;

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

    pub fn fill_in_code(&self, template: &str, language: Language) -> String {
        self.fill_in(&template.replace("SOURCE", language.files().1).replace("../../go", "./sdk"))
    }
}

pub fn scaffold(folder: &Path, language: Language) -> Result<()> {
    let names = Names::of(folder)?;
    let template = [files("plugin-sdk/templates/common/", ""), files(&format!("plugin-sdk/templates/{language}/"), "")];
    let own = template.concat().into_iter().map(|(path, text)| (path, names.fill_in_code(&text, language)));
    write_all(folder, own.chain(sdk(language)?))
}
