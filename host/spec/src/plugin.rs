//! `spec.plugin`: the code of a Reconciler, its assets and its settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_plan::or_default;

use crate::handler::validate_environment;
use crate::{ConfigMapKey, Exec, Http, Location, ObjectName, Period, Verify};

const MAX_ASSETS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PluginSpec {
    /// A path, relative to the Reconciler's file, or in the cluster to the host's `--plugin-dir`.
    pub file: Option<PathBuf>,
    /// A Wasm artifact in a registry: `registry/repository:tag` or `registry/repository@sha256:…`.
    pub oci: Option<String>,
    /// An HTTP or HTTPS address. In the cluster it needs `sha256`.
    pub url: Option<String>,
    /// A key in a ConfigMap's `binaryData`. Outside the host's namespace it needs `sha256`.
    pub config_map: Option<ConfigMapKey>,
    /// A program to run outside the sandbox. A Reconciler in the cluster cannot have one.
    pub exec: Option<Exec>,
    /// A service to call in place of a module.
    pub http: Option<Http>,
    /// The arguments of a module that is a WASI command.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// The environment of a module that is a WASI command.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Hold each parent with a finalizer until a WASI command, `exec` or `http` has handled its deletion.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "std::ops::Not::not")]
    pub finalize: bool,
    /// The digest that the module must have.
    #[serde(default, deserialize_with = "or_default")]
    pub sha256: String,
    /// How often a tag, or a `url` with no `sha256`, is checked. By default `5m`.
    pub interval: Option<Period>,
    /// Secrets of type `kubernetes.io/dockerconfigjson`, tried before the host's Docker configuration.
    #[serde(default, deserialize_with = "or_default")]
    pub pull_secrets: Vec<ObjectName>,
    /// Reach the registry without TLS.
    #[serde(default, deserialize_with = "or_default")]
    pub plain_http: bool,
    /// Load only an `oci` artifact that cosign has signed with one of these keys.
    pub verify: Option<Verify>,
    /// Any JSON, handed to the plugin.
    pub config: Option<Value>,
    /// Files that the plugin can read, by name. A change to one is a swap.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub assets: BTreeMap<String, Location>,
    #[serde(skip)]
    pub whitebox: Option<Box<WhiteboxOptions>>,
}

/// What only a Whitebox configuration can say of a handler.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WhiteboxOptions {
    pub timeout: Option<Period>,
    pub debug: bool,
    pub requeue_after: Option<Duration>,
    pub finalizer: Option<PluginSpec>,
}

impl PluginSpec {
    /// Where its module is. That of an `exec` or `http` handler names no source.
    pub fn location(&self) -> Location {
        let Self { file, oci, url, config_map, sha256, interval, pull_secrets, plain_http, verify, .. } = self.clone();
        Location { file, oci, url, config_map, helm: None, sha256, interval, pull_secrets, plain_http, verify }
    }

    /// That of its module, if it has one, and those of its assets, each with its path in the document.
    pub fn locations(&self) -> Vec<(String, Location)> {
        let module = (!self.is_unconfined()).then(|| ("spec.plugin".to_owned(), self.location()));
        let assets = self.assets.iter().map(|(name, asset)| (format!("spec.plugin.assets.{name}"), asset.clone()));
        module.into_iter().chain(assets).collect()
    }

    /// Whether the plugin runs outside the sandbox, so that a call may have side effects.
    pub fn is_unconfined(&self) -> bool {
        self.exec.is_some() || self.http.is_some()
    }

    pub fn timeout(&self) -> Option<Duration> {
        let (exec, http) =
            (self.exec.as_ref().and_then(|exec| exec.timeout), self.http.as_ref().and_then(|http| http.timeout));
        exec.or(http).or(self.whitebox.as_ref().and_then(|options| options.timeout)).map(|period| period.0)
    }

    pub fn debug(&self) -> bool {
        self.exec.as_ref().is_some_and(|exec| exec.debug)
            || self.http.as_ref().is_some_and(|http| http.debug)
            || self.whitebox.as_ref().is_some_and(|options| options.debug)
    }

    /// Makes its paths relative to the folder of the file that it was read from.
    pub(crate) fn anchor(&mut self, folder: &Path) {
        let tls = self.http.iter_mut().map(|http| &mut http.tls);
        let files = tls.flat_map(|tls| [&mut tls.cert_file, &mut tls.key_file, &mut tls.ca_cert_file]);
        let working_dir = self.exec.as_mut().map(|exec| exec.working_dir.get_or_insert_default());
        let assets = self.assets.values_mut().map(|asset| &mut asset.file);
        files
            .chain([&mut self.file])
            .chain(assets)
            .flatten()
            .chain(working_dir)
            .for_each(|path| *path = folder.join(&path));
    }

    /// What decides a module's output, besides its code and its assets.
    pub fn settings(&self) -> impl PartialEq {
        (&self.config, &self.args, &self.env, self.finalize)
    }

    /// The spec without the fields that have no bearing on which module is acceptable.
    pub fn demands(&self) -> Self {
        let mut demands = Self { interval: None, pull_secrets: Vec::new(), config: None, ..self.clone() };
        demands.assets.values_mut().for_each(|asset| (asset.interval, asset.pull_secrets) = (None, Vec::new()));
        demands
    }

    pub fn validate(&self) -> Result<()> {
        let in_range = |timeout| (Duration::from_millis(10)..=Duration::from_secs(3600)).contains(&timeout);
        ensure!(self.timeout().is_none_or(in_range), "timeout must be from 10ms to 1h");
        validate_environment(&self.env).context("env")?;
        let location = self.location();
        ensure!(
            !self.is_unconfined() || (location.pin().is_none() && self.args.is_empty() && self.env.is_empty()),
            "sha256, args and env apply only to a module"
        );
        let modules = [self.file.is_some(), self.oci.is_some(), self.url.is_some(), self.config_map.is_some()];
        let sources = modules.into_iter().chain([self.exec.is_some(), self.http.is_some()]).filter(|given| *given);
        ensure!(sources.count() == 1, "it needs exactly one of file, oci, url, configMap, exec and http");
        self.exec.iter().try_for_each(Exec::validate)?;
        self.http.iter().try_for_each(Http::validate)?;
        if self.is_unconfined() { location.validate_without_registry() } else { location.validate() }?;

        ensure!(self.assets.len() <= MAX_ASSETS, "assets takes at most {MAX_ASSETS} files");
        for (name, asset) in &self.assets {
            let is_name = (1..=63).contains(&name.len())
                && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter));
            ensure!(is_name, "the name of an asset takes 1 to 63 letters, digits, dots, dashes and underscores");
            asset.validate().with_context(|| format!("assets.{name}"))?;
        }
        Ok(())
    }
}
