//! Requests to the API server, each with a deadline. Objects stay JSON throughout.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trimtab_plan::{KindInfo, Refusal, Write};

use super::Snapshot;

const DEADLINE: Duration = Duration::from_secs(60);
/// A page of 500 objects of the largest size that etcd takes.
const MAX_RESPONSE_BYTES: usize = 1 << 30;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
pub(super) const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
pub(super) const JSON: &str = "application/json";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The API server's address, in place of the kubeconfig's
    #[arg(long, visible_alias = "master", value_name = "URL")]
    pub server: Option<http::Uri>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.describe())]
    Refused(Refusal),
    #[error("{0}")]
    Unavailable(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(refusal) = self { Some(refusal.code) } else { None }
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.is_conflict())
    }

    pub(super) fn unreadable(error: serde_json::Error) -> Self {
        // The error's own text may quote the data.
        Self::Unavailable(format!(
            "cannot read the API server's answer ({:?} error at byte {})",
            error.classify(),
            error.column()
        ))
    }
}

#[derive(Clone, Debug)]
pub struct Url(String);

impl Url {
    pub fn fixed(path: impl Into<String>) -> Self {
        Self(path.into())
    }

    pub fn group(api_version: &str) -> Self {
        let root = Self::fixed(if api_version.contains('/') { "/apis" } else { "/api" });
        api_version.split('/').fold(root, Self::segment)
    }

    /// An empty namespace means all of them, or cluster scope.
    pub fn collection(info: &KindInfo, namespace: &str) -> Self {
        let url = Self::group(&info.api_version);
        if namespace.is_empty() { url } else { url.segment("namespaces").segment(namespace) }.segment(&info.plural)
    }

    pub fn object(info: &KindInfo, namespace: &str, name: &str) -> Self {
        Self::collection(info, namespace).segment(name)
    }

    pub fn segment(self, segment: &str) -> Self {
        if segment.is_empty() { self } else { Self(format!("{}/{}", self.0, utf8_percent_encode(segment, ESCAPED))) }
    }

    /// An empty value adds nothing.
    pub fn query(self, name: &str, value: &str) -> Self {
        let separator = if self.0.contains('?') { '&' } else { '?' };
        if value.is_empty() {
            self
        } else {
            Self(format!("{}{separator}{name}={}", self.0, utf8_percent_encode(value, ESCAPED)))
        }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy)]
pub enum WriteRequest<'b> {
    Apply { body: &'b Value, force: bool },
    MergePatch(&'b Value),
    JsonPatch(&'b Value),
    Create { body: &'b Value, dry_run: bool },
    Delete { uid: &'b str },
}

impl<'b> From<&'b Write> for WriteRequest<'b> {
    fn from(write: &'b Write) -> Self {
        write.first.as_ref().map_or(Self::Apply { body: &write.body, force: write.force }, Self::JsonPatch)
    }
}

#[derive(Clone)]
pub struct Api {
    server: Server,
    config: std::sync::Arc<kube::Config>,
}

#[derive(Clone)]
enum Server {
    Live(kube::Client),
    Offline(std::sync::Arc<Snapshot>),
}

impl Api {
    pub fn offline(snapshot: Snapshot) -> Self {
        Self { server: Server::Offline(snapshot.into()), config: kube::Config::new(http::Uri::default()).into() }
    }

    pub fn is_offline(&self) -> bool {
        matches!(self.server, Server::Offline(_))
    }

    /// Fails unless the server answers.
    pub async fn connect(connection: &Connection) -> anyhow::Result<Self> {
        let options = KubeConfigOptions { context: connection.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match &connection.kubeconfig {
            Some(path) => {
                let load = async { kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
                load.await
                    .map_err(innermost)
                    .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?
            }
            None => match kube::Config::from_kubeconfig(&options).await {
                Ok(config) => config,
                Err(error) => {
                    let in_cluster = kube::Config::incluster().ok().filter(|_| options.context.is_none());
                    in_cluster
                        .or_else(|| connection.server.clone().map(kube::Config::new))
                        .ok_or_else(|| innermost(error))
                        .context("found no cluster; give --kubeconfig or set KUBECONFIG")?
                }
            },
        };
        config.cluster_url = connection.server.clone().unwrap_or(config.cluster_url);
        let api = Self::with(config)?;
        match api.read(&Url::fixed("/api"), JSON).await {
            Err(ApiError::Refused(refusal)) => {
                anyhow::bail!(
                    "the API server at {} refuses these credentials: {}",
                    api.config.cluster_url,
                    refusal.describe()
                )
            }
            answer => answer.map(|_| api).map_err(Into::into),
        }
    }

    fn with(mut config: kube::Config) -> anyhow::Result<Self> {
        config.connect_timeout = Some(Duration::from_secs(10));
        config.headers = vec![(USER_AGENT, HeaderValue::from_static(concat!("trimtab/", env!("CARGO_PKG_VERSION"))))];
        let client = config.clone().try_into().map_err(innermost).context("cannot use the kubeconfig")?;
        Ok(Self { server: Server::Live(client), config: config.into() })
    }

    pub(super) fn impersonating(&self, user: &str) -> anyhow::Result<Self> {
        if self.is_offline() {
            return Ok(self.clone());
        }
        let mut config = (*self.config).clone();
        let identity = &mut config.auth_info;
        (identity.impersonate, identity.impersonate_groups) = (Some(user.to_owned()), None);
        (identity.impersonate_uid, identity.impersonate_user_extra) = (None, None);
        Self::with(config)
    }

    /// Lists page by page, and keeps what `keep` makes of each item.
    pub async fn list<T>(
        &self,
        url: &Url,
        metadata_only: bool,
        mut keep: impl FnMut(Value) -> Option<T>,
    ) -> Result<Vec<T>, ApiError> {
        let (mut kept, mut next) = (Vec::new(), String::new());
        loop {
            let url = url.clone().query("limit", "500").query("continue", &next);
            let json = self.read(&url, if metadata_only { METADATA_LIST } else { JSON }).await?;
            let mut page: Value = serde_json::from_slice(&json).map_err(ApiError::unreadable)?;
            next = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
            let items = page.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
            kept.extend(items.into_iter().flatten().filter_map(&mut keep));
            if next.is_empty() {
                return Ok(kept);
            }
        }
    }

    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// `None` for a 404.
    pub async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<Option<T>, ApiError> {
        match self.read(url, JSON).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => serde_json::from_slice(&answer?).map_err(ApiError::unreadable),
        }
    }

    pub(super) async fn read(&self, url: &Url, accept: &str) -> Result<Bytes, ApiError> {
        self.in_time(async { self.collect(self.open(url, accept).await?).await }).await
    }

    /// The response's body, as it arrives.
    pub(super) async fn open(&self, url: &Url, accept: &str) -> Result<Body, ApiError> {
        self.in_time(self.send(Request::get(&url.0).header(ACCEPT, accept), Vec::new())).await
    }

    pub async fn write(&self, url: Url, manager: &str, request: WriteRequest<'_>) -> Result<Value, ApiError> {
        let managed = url.clone().query("fieldManager", manager).query("fieldValidation", "Strict");
        let (method, url, content_type, body) = match request {
            WriteRequest::Apply { body, force } => (
                Method::PATCH,
                managed.query("force", if force { "true" } else { "" }),
                "application/apply-patch+yaml",
                yaml_safe(body),
            ),
            WriteRequest::MergePatch(patch) => {
                (Method::PATCH, managed, "application/merge-patch+json", patch.to_string())
            }
            WriteRequest::JsonPatch(patch) => {
                (Method::PATCH, managed, "application/json-patch+json", patch.to_string())
            }
            WriteRequest::Create { body, dry_run } => {
                (Method::POST, managed.query("dryRun", if dry_run { "All" } else { "" }), JSON, body.to_string())
            }
            WriteRequest::Delete { uid } => (
                Method::DELETE,
                url,
                JSON,
                json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}}).to_string(),
            ),
        };
        let request =
            Request::builder().method(method).uri(url.0).header(ACCEPT, JSON).header(CONTENT_TYPE, content_type);
        let answer = self.in_time(async { self.collect(self.send(request, body.into()).await?).await }).await?;
        serde_json::from_slice(&answer).map_err(ApiError::unreadable)
    }

    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Body, ApiError> {
        let request = request.body(Body::from(body)).map_err(|error| self.unreachable(&error))?;
        let response = match &self.server {
            Server::Live(client) => client.send(request).await.map_err(|error| self.unreachable(&error))?,
            Server::Offline(snapshot) => return snapshot.answer(request.method(), request.uri()).map(Body::from),
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        Err(ApiError::Refused(Refusal::parse(status.as_u16(), &self.collect(response.into_body()).await?)))
    }

    async fn collect(&self, body: Body) -> Result<Bytes, ApiError> {
        let collected = Limited::new(body, MAX_RESPONSE_BYTES).collect().await;
        Ok(collected.map_err(|error| self.unreachable(&*error))?.to_bytes())
    }

    async fn in_time<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        tokio::time::timeout(DEADLINE, request).await.unwrap_or_else(|elapsed| Err(self.unreachable(&elapsed)))
    }

    pub(super) fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> ApiError {
        let cause = crate::outbound::cause(error);
        ApiError::Unavailable(format!("cannot reach the API server at {}: {cause}", self.config.cluster_url))
    }
}

/// kube's errors repeat their causes in their own text.
fn innermost(error: impl std::error::Error) -> anyhow::Error {
    anyhow::anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

/// The server reads an apply as YAML, which refuses or folds some characters that JSON leaves bare.
fn yaml_safe(body: &Value) -> String {
    let is_special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let json = body.to_string();
    if !json.contains(is_special) {
        return json;
    }
    json.chars().map(|c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}
