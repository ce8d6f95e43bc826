//! Handlers that run outside the sandbox. Their fields are Whitebox Controller's.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_plan::or_default;

use crate::Period;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Exec {
    /// A program on the host's `PATH`, or a path from `workingDir`. No shell is involved.
    pub command: String,
    /// Its arguments.
    #[serde(default, deserialize_with = "or_default")]
    pub args: Vec<String>,
    /// By default, the folder of the Reconciler's file.
    pub working_dir: Option<PathBuf>,
    /// Its environment, besides `PATH`.
    #[serde(default, deserialize_with = "or_default")]
    pub env: BTreeMap<String, String>,
    /// Time for one call. By default `limits.timeout`.
    pub timeout: Option<Period>,
    /// Log input and output, without the data of Secrets.
    #[serde(default, deserialize_with = "or_default")]
    pub debug: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Http {
    /// Where the input is posted.
    pub url: String,
    /// Files in PEM, found as `plugin.file` is.
    #[serde(default, deserialize_with = "or_default")]
    pub tls: Tls,
    /// Time for one call. By default `limits.timeout`.
    pub timeout: Option<Period>,
    /// Log input and output, without the data of Secrets.
    #[serde(default, deserialize_with = "or_default")]
    pub debug: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Tls {
    /// A client certificate.
    pub cert_file: Option<PathBuf>,
    /// Its key.
    pub key_file: Option<PathBuf>,
    /// The authorities to trust, in place of the system's.
    pub ca_cert_file: Option<PathBuf>,
}

impl Exec {
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(!self.command.is_empty(), "exec.command is empty");
        ensure!(self.args.iter().chain([&self.command]).all(|text| !text.contains('\0')), "exec has a NUL character");
        validate_environment(&self.env).context("exec.env")
    }
}

impl Http {
    pub fn url(&self) -> Result<url::Url> {
        let url = self.url.parse().ok().filter(|url: &url::Url| matches!(url.scheme(), "http" | "https"));
        url.context("http.url must be an address that starts with https:// or http://")
    }

    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(
            self.tls.cert_file.is_some() == self.tls.key_file.is_some(),
            "http.tls needs certFile and keyFile together"
        );
        self.url().map(drop)
    }
}

pub(crate) fn validate_environment(variables: &BTreeMap<String, String>) -> Result<()> {
    for (name, value) in variables {
        ensure!(
            !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'),
            "`{name}` cannot be a variable"
        );
    }
    Ok(())
}
