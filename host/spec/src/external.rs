//! The endpoints that a plugin may reach.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_plan::or_default;

use crate::{NamePath, ObjectName, Period, is_dns_label};

const MAX_ENDPOINTS: usize = 32;
const MAX_COMMANDS: usize = 32;
/// Below the default of `limits.timeout`, so that a plugin learns that there was no answer.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A port of the pods that descend from the parent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<Port>,
    /// A port of the Services that descend from the parent. It leads to a ready pod that does too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub services: Option<Port>,
    /// The commands that may run in the pods that descend from the parent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MAX_COMMANDS))]
    pub commands: Option<Vec<PodCommand>>,
    /// The authorities to trust in place of the system's, in PEM.
    pub ca_bundle: Option<String>,
    /// The credentials that the host adds.
    #[serde(default, deserialize_with = "or_default")]
    pub auth: Auth,
    /// HTTP methods besides GET and HEAD that only read here, so that a query may use them.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub query_methods: Vec<QueryMethod>,
    /// How long a query or an action waits for its answer. By default `5s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Period>,
    /// Whether answers are hidden as Secrets are. By default they are if it has `auth`, or a dependent is a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sensitive: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Port {
    /// Its number.
    #[schemars(range(min = 1))]
    pub port: u16,
    /// By default `HTTP`.
    #[serde(default, deserialize_with = "or_default")]
    pub protocol: Protocol,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Http,
    Https,
    Tcp,
    Tls,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum QueryMethod {
    Options,
    Post,
    Put,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PodCommand {
    /// What the plugin calls it.
    pub name: String,
    /// The program and all of its arguments. No shell reads them.
    pub command: Vec<String>,
    /// By default the pod's first.
    pub container: Option<String>,
    /// Whether the plugin may give it input.
    #[serde(default, deserialize_with = "or_default")]
    pub stdin: bool,
    /// Whether it only reads, so that a query may run it.
    #[serde(default, deserialize_with = "or_default")]
    pub read_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Auth {
    /// A token in a Secret.
    pub bearer_token: Option<SecretKey>,
    /// A signature by the host's AWS credentials.
    pub aws_sig_v4: Option<AwsScope>,
    /// A Secret in the parent's namespace, with `token`, `username` and `password`, `ca.crt`, or `tls.crt` and `tls.key`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_secret: Option<ParentSecret>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ParentSecret {
    /// A JSONPath into the parent, to the Secret's name.
    #[schemars(with = "String")]
    pub name_field_path: NamePath,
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
            .as_ref()
            .and_then(|url| url.parse().ok())
            .filter(is_plain)
            .context("url must start with https:// or http://, and have no user, query or fragment")
    }

    /// That of `pods` or `services`.
    pub fn port(&self) -> Option<Port> {
        self.pods.or(self.services)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.map_or(DEFAULT_TIMEOUT, |period| period.0)
    }

    fn validate(&self) -> Result<()> {
        let places = [self.url.is_some(), self.pods.is_some(), self.services.is_some(), self.commands.is_some()];
        ensure!(places.iter().filter(|given| **given).count() == 1, "it takes one of url, pods, services and commands");
        ensure!(
            (Duration::from_millis(10)..=Duration::from_secs(600)).contains(&self.timeout()),
            "timeout must be from 10ms to 10m"
        );
        self.validate_auth()?;
        let protocol = self.port().map(|port| port.protocol);
        ensure!(
            self.query_methods.is_empty() || self.url.is_some() || protocol.is_some_and(Protocol::is_http),
            "queryMethods needs HTTP or HTTPS"
        );
        ensure!(
            self.ca_bundle.is_none() || self.url.is_some() || protocol.is_some_and(Protocol::is_tls),
            "caBundle needs a url, HTTPS or TLS"
        );
        if let Some(commands) = &self.commands {
            return validate_commands(commands);
        }
        let Some(Port { port, protocol }) = self.port() else { return self.url().map(drop) };
        ensure!(port > 0, "port must be from 1 to 65535");
        ensure!(
            !protocol.is_tls() || self.ca_bundle.is_some() || self.auth.parent_secret.is_some(),
            "HTTPS and TLS need the pods' authority, from caBundle or auth.parentSecret"
        );
        Ok(())
    }

    fn validate_auth(&self) -> Result<()> {
        let Auth { bearer_token, aws_sig_v4, parent_secret } = &self.auth;
        let of_host = usize::from(bearer_token.is_some()) + usize::from(aws_sig_v4.is_some());
        ensure!(
            of_host + usize::from(parent_secret.is_some()) <= 1,
            "auth takes one of bearerToken, awsSigV4 and parentSecret"
        );
        // Whoever writes a parent may choose what runs in its pods.
        ensure!(of_host == 0 || self.url.is_some(), "the host's credentials go only to a url; use auth.parentSecret");
        let is_bare = self.commands.is_some() || self.port().is_some_and(|port| port.protocol == Protocol::Tcp);
        ensure!(parent_secret.is_none() || !is_bare, "TCP and commands have no place for credentials");
        if let Some(SecretKey { namespace, name, .. }) = bearer_token {
            ObjectName { namespace: namespace.clone(), name: name.clone() }.validate().context("auth.bearerToken")?;
        }
        let is_word = |word: &String| word.split('.').all(is_dns_label);
        ensure!(
            aws_sig_v4.iter().all(|scope| is_word(&scope.service) && is_word(&scope.region)),
            "auth.awsSigV4 needs a service and a region"
        );
        Ok(())
    }
}

fn validate_commands(commands: &[PodCommand]) -> Result<()> {
    ensure!((1..=MAX_COMMANDS).contains(&commands.len()), "commands takes 1 to {MAX_COMMANDS} entries");
    let mut names = HashSet::new();
    for (index, PodCommand { name, command, container, .. }) in commands.iter().enumerate() {
        ensure!(is_dns_label(name) && names.insert(name), "commands[{index}] needs a lower-case name of its own");
        ensure!(
            command.first().is_some_and(|program| !program.is_empty()),
            "commands[{index}].command names no program"
        );
        ensure!(container.as_deref().is_none_or(is_dns_label), "commands[{index}].container is no container's name");
    }
    Ok(())
}

impl Protocol {
    pub fn is_http(self) -> bool {
        matches!(self, Self::Http | Self::Https)
    }

    pub fn is_tls(self) -> bool {
        matches!(self, Self::Https | Self::Tls)
    }
}

impl QueryMethod {
    pub fn name(self) -> &'static str {
        match self {
            Self::Options => "OPTIONS",
            Self::Post => "POST",
            Self::Put => "PUT",
        }
    }
}
