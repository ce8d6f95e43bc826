//! The services that a plugin with the `external` export may reach.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_plan::or_default;

use crate::{ObjectName, is_dns_label};

const MAX_ENDPOINTS: usize = 32;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct External {
    /// The only places that requests may go to.
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(length(max = MAX_ENDPOINTS))]
    pub endpoints: Vec<Endpoint>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Endpoint {
    /// What the plugin calls it.
    pub name: String,
    /// Requests stay at or under its path.
    pub url: String,
    /// The authorities to trust in place of the system's, in PEM.
    pub ca_bundle: Option<String>,
    /// The credentials that the host adds.
    #[serde(default, deserialize_with = "or_default")]
    pub auth: Auth,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Auth {
    /// A token in a Secret.
    pub bearer_token: Option<SecretKey>,
    /// A signature by the host's AWS credentials.
    pub aws_sig_v4: Option<AwsScope>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretKey {
    /// The Secret's namespace.
    pub namespace: String,
    /// The Secret's name.
    pub name: String,
    /// The key in its `data`.
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AwsScope {
    /// Such as `iam`.
    pub service: String,
    /// Such as `us-east-1`.
    pub region: String,
}

impl External {
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(self.endpoints.len() <= MAX_ENDPOINTS, "endpoints takes at most {MAX_ENDPOINTS} entries");
        let mut names = HashSet::new();
        for (index, endpoint) in self.endpoints.iter().enumerate() {
            ensure!(
                is_dns_label(&endpoint.name) && names.insert(&endpoint.name),
                "endpoints[{index}] needs a lower-case name of its own"
            );
            endpoint.validate().with_context(|| format!("endpoints[{index}]"))?;
        }
        Ok(())
    }
}

impl Endpoint {
    pub fn url(&self) -> Result<url::Url> {
        let is_plain = |url: &url::Url| {
            matches!(url.scheme(), "http" | "https")
                && !url.authority().contains('@')
                && url.query().is_none()
                && url.fragment().is_none()
        };
        self.url
            .parse()
            .ok()
            .filter(is_plain)
            .context("url must start with https:// or http://, and have no user, query or fragment")
    }

    fn validate(&self) -> Result<()> {
        let Auth { bearer_token, aws_sig_v4 } = &self.auth;
        ensure!(bearer_token.is_none() || aws_sig_v4.is_none(), "auth takes one of bearerToken and awsSigV4");
        if let Some(SecretKey { namespace, name, .. }) = bearer_token {
            ObjectName { namespace: namespace.clone(), name: name.clone() }.validate().context("auth.bearerToken")?;
        }
        let is_word = |word: &String| word.split('.').all(is_dns_label);
        ensure!(
            aws_sig_v4.iter().all(|scope| is_word(&scope.service) && is_word(&scope.region)),
            "auth.awsSigV4 needs a service and a region"
        );
        self.url().map(drop)
    }
}
