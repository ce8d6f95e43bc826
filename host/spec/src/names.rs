//! The names of Kubernetes objects and API versions.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectName {
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl ObjectName {
    /// The user name of the service account with this namespace and name.
    pub fn user_name(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(is_dns_label(&self.namespace), "`{}` is not the name of a namespace", self.namespace);
        ensure!(
            self.name.len() <= 253 && self.name.split('.').all(is_dns_label),
            "`{}` is not a valid name",
            self.name
        );
        Ok(())
    }
}

pub fn is_api_version(text: &str) -> bool {
    let (group, version) = text.split_once('/').unwrap_or(("core", text));
    text.len() <= 317 && group.split('.').all(is_dns_label) && is_dns_label(version)
}

pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}
