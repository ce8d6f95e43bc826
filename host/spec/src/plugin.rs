//! Where a module comes from.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_contract::is_digest;
use trimtab_plan::or_default;

use crate::handler::validate_environment;
use crate::{Exec, Http, ObjectName, OciReference, Period, PublicKey};

const MAX_KEYS: usize = 32;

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
    #[serde(skip)]
    pub whitebox: Option<Box<WhiteboxOptions>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigMapKey {
    /// The ConfigMap's namespace.
    pub namespace: String,
    /// The ConfigMap's name.
    pub name: String,
    /// The key in its `binaryData`.
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Verify {
    /// ECDSA, RSA or Ed25519 keys in PEM, as `cosign generate-key-pair` makes them.
    #[schemars(length(min = 1, max = MAX_KEYS))]
    pub public_keys: Vec<String>,
}

/// What only a Whitebox configuration can say of a handler.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WhiteboxOptions {
    pub timeout: Option<Period>,
    pub debug: bool,
    pub requeue_after: Option<Duration>,
    pub finalizer: Option<PluginSpec>,
}

pub enum Source<'s> {
    File(&'s Path),
    Oci(OciReference),
    Url(url::Url),
    ConfigMap(&'s ConfigMapKey),
    Exec(&'s Exec),
    Http(&'s Http),
}

impl PluginSpec {
    pub fn source(&self) -> Result<Source<'_>> {
        let sources = [
            self.file.as_deref().map(Source::File),
            self.oci.as_ref().map(|oci| oci.parse().map(Source::Oci)).transpose().context("oci")?,
            self.url.as_ref().map(|url| url.parse().map(Source::Url)).transpose().context("url")?,
            self.config_map.as_ref().map(Source::ConfigMap),
            self.exec.as_ref().map(Source::Exec),
            self.http.as_ref().map(Source::Http),
        ];
        let mut given = sources.into_iter().flatten();
        match (given.next(), given.next()) {
            (Some(only), None) => Ok(only),
            _ => bail!("it needs exactly one of file, oci, url, configMap, exec and http"),
        }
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
        files.chain([&mut self.file]).flatten().chain(working_dir).for_each(|path| *path = folder.join(&path));
    }

    /// The pinned digest, as `sha256:` and lower-case digits.
    pub fn pin(&self) -> Option<String> {
        let digits = self.sha256.trim().trim_start_matches("sha256:");
        (!digits.is_empty()).then(|| format!("sha256:{}", digits.to_lowercase()))
    }

    pub fn public_keys(&self) -> Result<Vec<PublicKey>> {
        let keys = self.verify.iter().flat_map(|verify| &verify.public_keys).enumerate();
        keys.map(|(index, key)| key.parse().with_context(|| format!("verify.publicKeys[{index}]"))).collect()
    }

    /// What decides a module's output, besides its code.
    pub fn settings(&self) -> impl PartialEq {
        (&self.config, &self.args, &self.env, self.finalize)
    }

    /// The spec without the fields that have no bearing on which module is acceptable.
    pub fn demands(&self) -> Self {
        Self { interval: None, pull_secrets: Vec::new(), config: None, ..self.clone() }
    }

    pub fn validate(&self) -> Result<()> {
        let in_range = |timeout| (Duration::from_millis(10)..=Duration::from_secs(3600)).contains(&timeout);
        ensure!(self.timeout().is_none_or(in_range), "timeout must be from 10ms to 1h");
        validate_environment(&self.env).context("env")?;
        ensure!(
            !self.is_unconfined() || (self.pin().is_none() && self.args.is_empty() && self.env.is_empty()),
            "sha256, args and env apply only to a module"
        );
        ensure!(self.pin().is_none_or(|pin| is_digest(&pin)), "sha256 must be 64 hexadecimal digits");
        let keys = self.public_keys()?.len();
        ensure!(
            self.verify.is_none() || (1..=MAX_KEYS).contains(&keys),
            "verify.publicKeys takes 1 to {MAX_KEYS} keys"
        );
        ensure!(self.pull_secrets.len() <= MAX_KEYS, "pullSecrets takes at most {MAX_KEYS} Secrets");
        self.pull_secrets.iter().try_for_each(ObjectName::validate).context("pullSecrets")?;
        match self.source()? {
            Source::Oci(_) => return Ok(()),
            Source::File(_) => {}
            Source::Exec(exec) => exec.validate()?,
            Source::Http(http) => http.validate()?,
            Source::Url(url) => {
                ensure!(matches!(url.scheme(), "http" | "https"), "url must start with https:// or http://");
                let protected = url.scheme() == "https" || self.pin().is_some() || is_loopback(&url);
                ensure!(protected, "a url without TLS needs sha256");
            }
            Source::ConfigMap(ConfigMapKey { namespace, name, .. }) => {
                ObjectName { namespace: namespace.clone(), name: name.clone() }.validate().context("configMap")?;
            }
        }
        ensure!(
            self.verify.is_none() && self.pull_secrets.is_empty() && !self.plain_http,
            "verify, pullSecrets and plainHttp apply only to oci"
        );
        Ok(())
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Oci(reference) => reference.fmt(f),
            Self::Exec(exec) => exec.command.fmt(f),
            Self::Http(http) => http.url().map_or(Ok(()), |url| Source::Url(url).fmt(f)),
            // The user and the query may hold credentials.
            Self::Url(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
            Self::ConfigMap(ConfigMapKey { namespace, name, key }) => {
                write!(f, "{key} of ConfigMap/{name} in {namespace}")
            }
        }
    }
}

pub fn is_loopback(url: &url::Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
