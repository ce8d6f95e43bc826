//! A validator, mutator or injector of a Whitebox configuration.

use std::path::PathBuf;

use trimtab_contract::Limits;
use trimtab_spec::PluginSpec;

#[derive(Clone)]
pub struct Webhook {
    pub purpose: Purpose,
    pub api_version: String,
    pub kind: String,
    pub namespaces: Option<Vec<String>>,
    pub handler: PluginSpec,
    pub limits: Limits,
}

#[derive(Clone, PartialEq)]
pub enum Purpose {
    Validate,
    Mutate,
    Inject { verify_key_file: PathBuf },
}

impl Webhook {
    pub fn path(&self) -> String {
        let verb = match self.purpose {
            Purpose::Validate => "validate",
            Purpose::Mutate => "mutate",
            Purpose::Inject { .. } => "inject",
        };
        format!("/{}/{}/{verb}", self.api_version, self.kind.to_lowercase())
    }
}
