//! Sends the requests of one call, with credentials that the plugin never sees.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, HeaderValue};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use trimtab_cluster::{Api, Cluster, Leadership, Term, Url};
use trimtab_contract::{Failure, Outside, Request, Response, Sending};
use trimtab_controller::Effect;
use trimtab_plan::text;
use trimtab_sandbox::EagerTask;
use trimtab_spec::SecretKey;

use super::aws;
use super::endpoint::Granted;
use crate::http_client::cause;

const MAX_REQUESTS: usize = 1000;
const MAX_RESPONSE_BYTES: u64 = 16 << 20;

pub struct Session {
    endpoints: Arc<[Granted]>,
    /// One for each endpoint. A token is read once for each call.
    tokens: Vec<OnceCell<String>>,
    api: Api,
    leadership: Leadership,
    /// The term of leadership in which the call began. A standby has none, and only observes.
    term: Option<Term>,
    config: String,
    runtime: Handle,
    requests: AtomicUsize,
    /// How many requests may have had an effect: those that were sent and not clearly rejected.
    effective: AtomicUsize,
    /// How many of those got a server error.
    failed: AtomicUsize,
    first: OnceLock<String>,
}

impl Outside for Session {
    fn config(&self) -> String {
        self.config.clone()
    }

    fn send(self: Arc<Self>, request: Request) -> Sending {
        // Connect on the host's runtime, where a busy plugin cannot delay the request.
        let sending = EagerTask::on(&self.runtime.clone(), async move {
            // Check leadership here too, since this task may wake before its reconcile is dropped.
            let answered = self.leadership.during(self.term, self.exchange(request)).await;
            answered.unwrap_or_else(|| Err(failure("Unreachable", "the leader has changed".into())))
        });
        Box::pin(async { sending.end().await.unwrap_or_else(|error| Err(failure("Unreachable", error))) })
    }
}

fn failure(reason: &str, message: String) -> Failure {
    Failure { reason: reason.into(), message, terminal: reason == "NotGranted" }
}

impl Session {
    pub fn new(endpoints: &Arc<[Granted]>, cluster: &Cluster, config: String) -> Arc<Self> {
        Arc::new(Self {
            tokens: endpoints.iter().map(|_| OnceCell::new()).collect(),
            endpoints: endpoints.clone(),
            api: cluster.api.clone(),
            leadership: cluster.leadership.clone(),
            term: cluster.leadership.term(),
            config,
            runtime: Handle::current(),
            requests: AtomicUsize::new(0),
            effective: AtomicUsize::new(0),
            failed: AtomicUsize::new(0),
            first: OnceLock::new(),
        })
    }

    pub fn effect(&self) -> Effect {
        match self.effective.load(Ordering::Relaxed) {
            0 => Effect::None,
            effective if effective == self.failed.load(Ordering::Relaxed) => Effect::Unlikely,
            _ => Effect::Possible,
        }
    }

    /// The first request, without credentials.
    pub fn first_request(&self) -> String {
        self.first.get().cloned().unwrap_or_default()
    }

    async fn exchange(&self, request: Request) -> Result<Response, Failure> {
        let refused = |fault: String| {
            failure("NotGranted", format!("a request to {} is refused: {fault}", text::line(&request.endpoint, 100)))
        };
        let found =
            self.endpoints.iter().zip(&self.tokens).find(|(endpoint, _)| endpoint.spec.name == request.endpoint);
        let (endpoint, token) = found.ok_or_else(|| refused("it is not in external.endpoints".into()))?;
        let mut head = endpoint.admit(&request).map_err(refused)?;
        if self.requests.fetch_add(1, Ordering::Relaxed) >= MAX_REQUESTS {
            return Err(refused(format!("a call may send {MAX_REQUESTS}")));
        }
        let name = &endpoint.spec.name;
        self.first.get_or_init(|| format!("{} {} {}", head.method, head.uri, String::from_utf8_lossy(&request.body)));
        let authenticated = self.authenticate(endpoint, token, &mut head, &request.body).await;
        authenticated.map_err(|error| failure("NoCredentials", format!("no credentials for {name}: {error:#}")))?;
        let secrets = [head.headers.get(AUTHORIZATION), head.headers.get("x-amz-security-token")].into_iter().flatten();
        let secrets: Vec<String> = secrets
            .filter_map(|value| {
                Some(value.to_str().ok()?.rsplit([' ', '\t']).next()?.trim_start_matches("Signature=").into())
            })
            .collect();

        let unreachable = |error: reqwest::Error| {
            failure("Unreachable", format!("cannot reach {name}: {}", cause(&error.without_url())))
        };
        let is_read = head.method.is_safe();
        let outgoing = http::Request::from_parts(head, request.body).try_into().map_err(unreachable)?;
        // Counted first, since a timeout may end the call at any point from here.
        self.effective.fetch_add(1, Ordering::Relaxed);
        let sent = endpoint.client.execute(outgoing).await;
        let was_refused =
            sent.as_ref().map_or_else(reqwest::Error::is_connect, |response| response.status().is_client_error());
        self.effective.fetch_sub(usize::from(is_read || was_refused), Ordering::Relaxed);

        let response = sent.map_err(unreachable)?;
        self.failed.fetch_add(usize::from(!is_read && response.status().is_server_error()), Ordering::Relaxed);
        let header = |(name, value): (&http::HeaderName, &HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(&without(value.as_bytes().into(), &secrets)).into())
        };
        let (status, headers) = (response.status().as_u16(), response.headers().iter().map(header).collect());
        let body = crate::http_client::body(response, MAX_RESPONSE_BYTES).await.map_err(unreachable)?;
        let body = body.ok_or_else(|| {
            failure("Unreachable", format!("the answer of {name} is larger than {}Mi", MAX_RESPONSE_BYTES >> 20))
        })?;
        Ok(Response { status, headers, body: without(body, &secrets) })
    }

    async fn authenticate(
        &self,
        endpoint: &Granted,
        token: &OnceCell<String>,
        head: &mut http::request::Parts,
        body: &[u8],
    ) -> Result<()> {
        if let Some(source) = &endpoint.spec.auth.bearer_token {
            let token = token.get_or_try_init(|| self.read_token(source)).await?;
            head.headers.insert(
                AUTHORIZATION,
                format!("Bearer {token}").parse().context("the token cannot stand in a header")?,
            );
        }
        match &endpoint.spec.auth.aws_sig_v4 {
            Some(scope) => aws::sign(scope, head, body).await,
            None => Ok(()),
        }
    }

    async fn read_token(&self, SecretKey { namespace, name, key }: &SecretKey) -> Result<String> {
        let url = Url::group("v1").segment("namespaces").segment(namespace).segment("secrets").segment(name);
        let secret: Value = self.api.get(&url).await?.unwrap_or_default();
        let token =
            secret["data"][key].as_str().and_then(|encoded| String::from_utf8(STANDARD.decode(encoded).ok()?).ok());
        let token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        token.with_context(|| format!("there is no Secret/{name} with the key {key} in {namespace}"))
    }
}

/// Redacts secrets, since services such as AWS quote requests in errors. Short ones are kept, or data would be garbled.
fn without(mut bytes: Vec<u8>, secrets: &[String]) -> Vec<u8> {
    for secret in secrets.iter().filter(|secret| secret.len() >= 8) {
        if let Some(text) = str::from_utf8(&bytes).ok().filter(|text| text.contains(secret)) {
            bytes = text.replace(secret, text::HIDDEN).into();
        }
    }
    bytes
}
