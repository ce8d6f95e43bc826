//! The credentials of an endpoint, which the host adds and the plugin never sees.

use anyhow::{Context as _, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::AUTHORIZATION;
use serde_json::Value;
use trimtab_cluster::{Api, Url};
use trimtab_controller::Context;
use trimtab_plan::ObjectId;
use trimtab_spec::{AwsScope, Endpoint, ParentSecret, SecretKey};

use super::aws;
use super::tls::Tls;

pub struct Credentials {
    authorization: Option<String>,
    aws: Option<AwsScope>,
    pub tls: Tls,
}

impl Credentials {
    /// Those that the Reconciler names.
    pub async fn of_host(endpoint: &Endpoint, api: &Api) -> Result<Self> {
        let mut authorization = None;
        if let Some(SecretKey { namespace, name, key }) = &endpoint.auth.bearer_token {
            let token = value_of(&read_secret(api, namespace, name).await?.unwrap_or_default(), key);
            let token =
                token.with_context(|| format!("there is no Secret/{name} with the key {key} in {namespace}"))?;
            authorization = Some(format!("Bearer {token}"));
        }
        Ok(Self { authorization, aws: endpoint.auth.aws_sig_v4.clone(), tls: Tls::new(endpoint, None)? })
    }

    /// Also those that the parent names. A parent that names no Secret has none.
    pub async fn of(endpoint: &Endpoint, context: &Context) -> Result<Self> {
        let (api, parent) = (&context.bound.cluster.api, &context.parent);
        let named = |ParentSecret { name_field_path }: &ParentSecret| name_field_path.names(&parent.object);
        let name = match &Vec::from_iter(endpoint.auth.parent_secret.iter().flat_map(named))[..] {
            [] => return Self::of_host(endpoint, api).await,
            [name] if ObjectId::is_valid_segment(name) => name.clone(),
            _ => bail!("the parent must name one Secret of its own namespace"),
        };
        let namespace = parent.own_namespace().context("the parent has no namespace to take a Secret from")?;
        let secret = read_secret(api, namespace, &name).await?;
        let secret = secret.with_context(|| format!("there is no Secret/{name} in {namespace}"))?;
        context.learn_secrets(|secrets| secrets.learn(&secret));
        Self::in_secret(endpoint, &secret).with_context(|| format!("Secret/{name}"))
    }

    fn in_secret(endpoint: &Endpoint, secret: &Value) -> Result<Self> {
        // Writing a parent must not be a way to become a service account.
        ensure!(secret["type"] != "kubernetes.io/service-account-token", "a service account's token is never sent");
        let authorization = match ["token", "username", "password"].map(|key| value_of(secret, key)) {
            [Some(token), ..] => Some(format!("Bearer {token}")),
            [None, Some(user), Some(password)] => {
                Some(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))
            }
            _ => None,
        };
        let tls = Tls::new(endpoint, Some(secret))?;
        ensure!(authorization.is_some() || tls.is_parents, "it has no token, username and password, ca.crt or tls.crt");
        Ok(Self { authorization, aws: None, tls })
    }

    /// Returns what must not come back to the plugin.
    pub async fn sign(&self, head: &mut http::request::Parts, body: &[u8]) -> Result<Vec<String>> {
        if let Some(value) = &self.authorization {
            head.headers.insert(AUTHORIZATION, value.parse().context("the token cannot stand in a header")?);
        }
        if let Some(scope) = &self.aws {
            aws::sign(scope, head, body).await?;
        }
        let values = [head.headers.get(AUTHORIZATION), head.headers.get("x-amz-security-token")].into_iter().flatten();
        let secret = |value: &http::HeaderValue| {
            Some(value.to_str().ok()?.rsplit([' ', '\t']).next()?.trim_start_matches("Signature=").into())
        };
        Ok(values.filter_map(secret).collect())
    }
}

async fn read_secret(api: &Api, namespace: &str, name: &str) -> Result<Option<Value>> {
    Ok(api.get(&Url::group("v1").segment("namespaces").segment(namespace).segment("secrets").segment(name)).await?)
}

/// Without the newline that a file ends in.
pub fn value_of(secret: &Value, key: &str) -> Option<String> {
    let text = String::from_utf8(STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()?;
    Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|text| !text.is_empty())
}
