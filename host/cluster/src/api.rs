//! Requests to the API server, each with a deadline. Objects stay JSON throughout.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use trimtab_plan::{ApiStatus, GroupKind, Object};

use crate::apply_body::for_yaml_parser;
use crate::cached::parse_or_cut;
use crate::connection::Client;
use crate::list_reader::ListReader;
use crate::notices::Notices;
use crate::throttling::Throttling;
use crate::{ApiError, Attempt, Connection, MAX_ATTEMPTS, Response, Snapshot, Url, WriteRequest, retry_on_conflict};

const DEADLINE: Duration = Duration::from_secs(60);
/// Of all but lists and watches, which are read object by object.
const MAX_RESPONSE_BYTES: usize = 1 << 30;
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
pub(crate) const JSON: &str = "application/json";

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    metadata: Position,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Position {
    pub resource_version: String,
    r#continue: String,
}

#[derive(Clone)]
pub struct Api {
    server: Server,
    config: Arc<kube::Config>,
    pub notices: Arc<Notices>,
    pub throttling: Arc<Throttling>,
}

#[derive(Clone)]
enum Server {
    Live(Arc<Client>),
    Offline(Arc<Snapshot>),
}

impl Api {
    pub fn offline(snapshot: impl Into<Arc<Snapshot>>) -> Self {
        Self {
            server: Server::Offline(snapshot.into()),
            config: kube::Config::new(http::Uri::default()).into(),
            notices: Arc::default(),
            throttling: Arc::default(),
        }
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        if let Server::Offline(snapshot) = &self.server { Some(snapshot) } else { None }
    }

    pub fn is_offline(&self) -> bool {
        matches!(self.server, Server::Offline(_))
    }

    pub(crate) fn client(&self) -> Option<Arc<Client>> {
        if let Server::Live(client) = &self.server { Some(client.clone()) } else { None }
    }

    pub(crate) fn host(&self) -> Option<&str> {
        self.config.cluster_url.host()
    }

    /// Fails unless the server answers.
    pub async fn connect(connection: &Connection) -> anyhow::Result<Self> {
        let config = connection.config().await?;
        let api = Self::with(config)?;
        match api.read(&Url::fixed("/api"), JSON).await {
            Err(ApiError::Refused(api_status)) => {
                anyhow::bail!(
                    "the API server at {} refuses these credentials: {}",
                    api.config.cluster_url,
                    api_status.describe()
                )
            }
            response => response.map(|_| api).map_err(Into::into),
        }
    }

    fn with(config: kube::Config) -> anyhow::Result<Self> {
        Ok(Self {
            server: Server::Live(Client::new(config.clone())?.into()),
            config: config.into(),
            notices: Arc::default(),
            throttling: Arc::default(),
        })
    }

    pub(crate) fn impersonating(&self, user: &str) -> anyhow::Result<Self> {
        if self.is_offline() {
            return Ok(self.clone());
        }
        let mut config = (*self.config).clone();
        let identity = &mut config.auth_info;
        (identity.impersonate, identity.impersonate_groups) = (Some(user.to_owned()), None);
        (identity.impersonate_uid, identity.impersonate_user_extra) = (None, None);
        tokio::task::block_in_place(|| Self::with(config))
    }

    /// A client with the same settings, and with its own connections on the current runtime.
    pub fn apart(&self) -> anyhow::Result<Self> {
        Ok(Self { notices: self.notices.clone(), ..Self::with((*self.config).clone())? })
    }

    /// Lists page by page, and collects what `keep` returns for each item. One that is nested too deeply is
    /// [cut](crate::is_cut).
    pub async fn list<T>(
        &self,
        url: &Url,
        metadata_only: bool,
        mut keep: impl FnMut(Value) -> Option<T>,
    ) -> Result<Vec<T>, ApiError> {
        let mut kept = Vec::new();
        let take = |item: &str| {
            kept.extend(keep(parse_or_cut(item).map_err(ApiError::unreadable)?));
            Ok(())
        };
        self.pages(url, metadata_only, take).await.map(|_| kept)
    }

    /// Returns the list's resource version.
    pub(crate) async fn pages(
        &self,
        url: &Url,
        metadata_only: bool,
        mut take: impl FnMut(&str) -> Result<(), ApiError>,
    ) -> Result<String, ApiError> {
        let mut next = String::new();
        loop {
            let url = url.clone().query("limit", "500").query("continue", &next);
            let mut reader = ListReader::default();
            let read = async {
                let mut body = self.open(&url, if metadata_only { METADATA_LIST } else { JSON }).await?;
                while let Some(frame) = body.frame().await {
                    let frame = frame.map_err(|error| self.unreachable(&error))?;
                    reader.read(frame.data_ref().map_or(&[], |data| data), &mut take)?;
                }
                Ok(())
            };
            self.in_time(&url, DEADLINE, read).await?;
            let page: Page = serde_json::from_slice(&reader.rest).map_err(ApiError::unreadable)?;
            next = page.metadata.r#continue;
            if next.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// Without any credentials that it may hold.
    pub fn address(&self) -> String {
        let url = &self.config.cluster_url;
        let server = url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        format!(
            "{}://{}{}",
            url.scheme_str().unwrap_or("https"),
            server.unwrap_or_default(),
            url.path().trim_end_matches('/')
        )
    }

    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The same as `get`, but an object that is nested too deeply is [cut](crate::is_cut).
    pub async fn get_or_cut(&self, url: &Url) -> Result<Option<Value>, ApiError> {
        let json: Option<Box<RawValue>> = self.get(url).await?;
        json.map(|json| parse_or_cut(json.get())).transpose().map_err(ApiError::unreadable)
    }

    /// `None` for a 404.
    pub async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<Option<T>, ApiError> {
        match self.read(url, JSON).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            response => serde_json::from_slice(&response?).map_err(ApiError::unreadable),
        }
    }

    /// Whether the server says that the object does not exist, and not only that its version is not served.
    pub async fn is_missing(&self, url: &Url) -> Result<bool, ApiError> {
        match self.read(url, JSON).await {
            Err(error) if error.is_not_found() => Ok(true),
            response => response.map(|_| false),
        }
    }

    pub(crate) async fn read(&self, url: &Url, accept: &str) -> Result<Bytes, ApiError> {
        self.in_time(url, DEADLINE, async { self.collect(self.open(url, accept).await?).await }).await
    }

    /// The response's body, as it arrives.
    pub(crate) async fn open(&self, url: &Url, accept: &str) -> Result<Body, ApiError> {
        self.in_time(url, DEADLINE, self.send(Request::get(&url.0).header(ACCEPT, accept), Vec::new())).await
    }

    pub async fn write(&self, url: Url, manager: &str, request: WriteRequest<'_>) -> Result<Response, ApiError> {
        let managed = |url: Url| url.query("fieldManager", manager).query("fieldValidation", "Strict");
        let (method, url, content_type, body) = match request {
            WriteRequest::Apply { body, force } => (
                Method::PATCH,
                managed(url).query("force", if force { "true" } else { "" }),
                "application/apply-patch+yaml",
                for_yaml_parser(body),
            ),
            WriteRequest::TryApply(body) => (
                Method::PATCH,
                managed(url).query("force", "true").query("dryRun", "All"),
                "application/apply-patch+yaml",
                for_yaml_parser(body),
            ),
            WriteRequest::MergePatch(patch) => {
                (Method::PATCH, managed(url), "application/merge-patch+json", patch.to_string())
            }
            WriteRequest::JsonPatch(patch) => {
                (Method::PATCH, managed(url), "application/json-patch+json", patch.to_string())
            }
            WriteRequest::TryJsonPatch(patch) => {
                (Method::PATCH, managed(url).query("dryRun", "All"), "application/json-patch+json", patch.to_string())
            }
            WriteRequest::Create { body, dry_run } => {
                (Method::POST, managed(url).query("dryRun", if dry_run { "All" } else { "" }), JSON, body.to_string())
            }
            WriteRequest::Evict(pod) => {
                let eviction = json!({
                    "apiVersion": "policy/v1",
                    "kind": "Eviction",
                    "metadata": {"name": pod.metadata()["name"], "namespace": pod.metadata()["namespace"]},
                    "deleteOptions": {"preconditions": {"uid": pod.uid()}},
                });
                (Method::POST, url, JSON, eviction.to_string())
            }
            WriteRequest::Delete { live, orphan } => {
                let preconditions = json!({"uid": live.uid(), "resourceVersion": live.resource_version()});
                let policy = if orphan { "Orphan" } else { "Background" };
                (
                    Method::DELETE,
                    url,
                    JSON,
                    json!({"propagationPolicy": policy, "preconditions": preconditions}).to_string(),
                )
            }
        };
        let request =
            Request::builder().method(method).uri(&url.0).header(ACCEPT, JSON).header(CONTENT_TYPE, content_type);
        let response = async { self.collect(self.send(request, body.into()).await?).await };
        Response::parse(&self.in_time(&url, DEADLINE, response).await?)
    }

    /// Patches the latest version of an object, unless it is gone or `patch` finds nothing to do. A list is a JSON
    /// patch, and a map a merge patch. `known` saves the first read.
    pub async fn patch_latest(
        &self,
        url: &Url,
        subresource: &str,
        manager: &str,
        known: Option<Value>,
        patch: impl Fn(&Value) -> Option<Value>,
    ) -> Result<(), ApiError> {
        let attempt = |known: Option<Value>| async {
            let live = match known {
                None => self.get_or_cut(url).await?,
                known => known,
            };
            let Some(patch) = live.as_ref().and_then(&patch) else { return Ok(Attempt::Done(())) };
            match self.write(url.clone().segment(subresource), manager, WriteRequest::patch(&patch)).await {
                Err(error) if error.is_conflict() => Ok(Attempt::Conflict(None)),
                Err(error) if !error.is_not_found() => Err(error),
                _ => Ok(Attempt::Done(())),
            }
        };
        let gave_up = || ApiError::Unavailable(format!("{url} changed under each of {MAX_ATTEMPTS} writes in a row"));
        retry_on_conflict(known, attempt).await?.ok_or_else(gave_up)
    }

    /// Tries a few times while the server is too busy.
    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Body, ApiError> {
        let request = request.body(Bytes::from(body)).map_err(|error| self.unreachable(&error))?;
        let (client, uri) = match &self.server {
            Server::Live(client) => (client, request.uri().clone()),
            Server::Offline(snapshot) => return snapshot.respond(request.method(), request.uri()).map(Body::from),
        };
        let (started, mut retries) = (Instant::now(), 0);
        // There a 429 is the answer of a disruption budget.
        let is_eviction = request.method() == Method::POST && uri.path().ends_with("/eviction");
        let response = loop {
            let sent = client.send(request.clone().map(Body::from)).await;
            let response = sent.map_err(|error| self.unreachable(&error))?;
            if is_eviction && response.status() == http::StatusCode::TOO_MANY_REQUESTS {
                break response;
            }
            let Some(pause) = self.throttling.retry(&response, retries, started.elapsed()) else { break response };
            drop(response);
            retries += 1;
            tokio::time::sleep(pause).await;
        };
        self.notices.warn(uri.path(), response.headers());
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        if status == http::StatusCode::UNAUTHORIZED {
            client.reload().await;
        }
        let mut api_status = ApiStatus::parse(status.as_u16(), &self.collect(response.into_body()).await?);
        // The server's own words for these name neither the code nor the API.
        let cause = match (api_status.code, added_api(uri.path())) {
            (429, _) if !is_eviction => Some("the API server answers 429 Too Many Requests".to_owned()),
            (502..=504, Some(api)) => Some(format!("the API {api} answers {status}")),
            _ => None,
        };
        if let Some(cause) = cause {
            api_status.message = format!("{cause}: {}", api_status.message).trim_end_matches([':', ' ', '\n']).into();
        }
        self.notices.refused(&api_status);
        Err(ApiError::Refused(api_status))
    }

    async fn collect(&self, body: Body) -> Result<Bytes, ApiError> {
        let collected = Limited::new(body, MAX_RESPONSE_BYTES).collect().await;
        Ok(collected.map_err(|error| self.unreachable(&*error))?.to_bytes())
    }

    pub(crate) async fn in_time<T>(
        &self,
        url: &Url,
        deadline: Duration,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        tokio::time::timeout(deadline, request).await.unwrap_or_else(|elapsed| {
            let late = |api| format!("the API {api} gave no answer within {} seconds", deadline.as_secs());
            Err(added_api(&url.0).map(late).map_or_else(|| self.unreachable(&elapsed), ApiError::Unavailable))
        })
    }

    pub(crate) fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> ApiError {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        ApiError::Unavailable(format!("cannot reach the API server at {}: {cause}", self.config.cluster_url))
    }
}

/// The API version of a path, unless it is built in. Another server may be behind it, which can fail by itself.
fn added_api(path: &str) -> Option<String> {
    let mut segments = path.trim_start_matches("/openapi/v3").strip_prefix("/apis/")?.split(['/', '?']);
    let api_version = format!("{}/{}", segments.next()?, segments.next()?);
    (!GroupKind::new(&api_version, "").is_built_in()).then_some(api_version)
}
