//! Where a module or an asset comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_contract::is_digest;
use trimtab_plan::or_default;
use url::Url;

use crate::{ObjectName, OciReference, Period, PublicKey};

const MAX_KEYS: usize = 32;

/// A file that the plugin can read. It names exactly one source.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Location {
    /// A file or a folder, relative to the Reconciler's file, or in the cluster to the host's `--plugin-dir`.
    pub file: Option<PathBuf>,
    /// A Helm chart or an artifact of one layer: `registry/repository:tag` or `registry/repository@sha256:…`.
    pub oci: Option<String>,
    /// An HTTP or HTTPS address. In the cluster it needs `sha256`.
    pub url: Option<String>,
    /// A key in a ConfigMap. Outside the host's namespace it needs `sha256`.
    pub config_map: Option<ConfigMapKey>,
    /// A chart in a Helm repository.
    pub helm: Option<HelmChart>,
    /// The digest that the file must have.
    #[serde(default, deserialize_with = "or_default")]
    pub sha256: String,
    /// How often a tag, a repository, or a `url` with no `sha256` is checked. By default `5m`.
    pub interval: Option<Period>,
    /// Secrets of type `kubernetes.io/dockerconfigjson`, tried before the host's Docker configuration.
    #[serde(default, deserialize_with = "or_default")]
    pub pull_secrets: Vec<ObjectName>,
    /// Reach the registry without TLS.
    #[serde(default, deserialize_with = "or_default")]
    pub plain_http: bool,
    /// Load only an `oci` artifact that cosign has signed with one of these keys.
    pub verify: Option<Verify>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigMapKey {
    /// The ConfigMap's namespace.
    pub namespace: String,
    /// The ConfigMap's name.
    pub name: String,
    /// The key in its `binaryData` or `data`.
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HelmChart {
    /// The address under which the repository has its `index.yaml`.
    pub repository: String,
    /// The chart's name.
    pub chart: String,
    /// One version, or a range such as `^1.2` or `>=1.2, <1.5`, of which the highest is taken.
    pub version: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Verify {
    /// ECDSA, RSA or Ed25519 keys in PEM, as `cosign generate-key-pair` makes them.
    #[schemars(length(min = 1, max = MAX_KEYS))]
    pub public_keys: Vec<String>,
}

pub enum Source<'s> {
    File(&'s Path),
    Oci(OciReference),
    Url(Url),
    ConfigMap(&'s ConfigMapKey),
    Helm(Url, &'s HelmChart),
}

impl Location {
    pub fn source(&self) -> Result<Source<'_>> {
        let helm = self.helm.as_ref().map(|chart| chart.repository.parse().map(|url| Source::Helm(url, chart)));
        let sources = [
            self.file.as_deref().map(Source::File),
            self.oci.as_ref().map(|oci| oci.parse().map(Source::Oci)).transpose().context("oci")?,
            self.url.as_ref().map(|url| url.parse().map(Source::Url)).transpose().context("url")?,
            self.config_map.as_ref().map(Source::ConfigMap),
            helm.transpose().context("helm.repository")?,
        ];
        let mut given = sources.into_iter().flatten();
        match (given.next(), given.next()) {
            (Some(only), None) => Ok(only),
            _ => bail!("it needs exactly one of file, oci, url, configMap and helm"),
        }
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

    pub fn validate(&self) -> Result<()> {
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
            Source::Url(url) => self.validate_url(&url)?,
            Source::Helm(url, chart) => {
                self.validate_url(&url).context("helm.repository")?;
                chart.range().context("helm.version")?;
            }
            Source::ConfigMap(ConfigMapKey { namespace, name, .. }) => {
                ObjectName { namespace: namespace.clone(), name: name.clone() }.validate().context("configMap")?;
            }
        }
        self.validate_without_registry()
    }

    pub(crate) fn validate_without_registry(&self) -> Result<()> {
        ensure!(
            self.verify.is_none() && self.pull_secrets.is_empty() && !self.plain_http,
            "verify, pullSecrets and plainHttp apply only to oci"
        );
        Ok(())
    }

    fn validate_url(&self, url: &Url) -> Result<()> {
        ensure!(matches!(url.scheme(), "http" | "https"), "url must start with https:// or http://");
        ensure!(url.scheme() == "https" || self.pin().is_some() || is_loopback(url), "a url without TLS needs sha256");
        Ok(())
    }
}

impl HelmChart {
    /// As in Helm, a version with no operator stands for itself, and `1.2` for `1.2.x`.
    pub fn range(&self) -> Result<semver::VersionReq> {
        let version = self.version.trim().trim_start_matches('v');
        let is_bare = version.starts_with(|first: char| first.is_ascii_digit()) && !version.contains(',');
        Ok(format!("{}{version}", if is_bare { "=" } else { "" }).parse()?)
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Oci(reference) => reference.fmt(f),
            // The user and the query may hold credentials.
            Self::Url(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
            Self::Helm(url, HelmChart { chart, version, .. }) => {
                write!(f, "{chart} {version} of {}", Source::Url(url.clone()))
            }
            Self::ConfigMap(ConfigMapKey { namespace, name, key }) => {
                write!(f, "{key} of ConfigMap/{name} in {namespace}")
            }
        }
    }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
