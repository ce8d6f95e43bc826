//! Sends the requests of one operation on an external resource, and tells what they may have changed.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::runtime::Handle;
use tokio::sync::Mutex;
use trimtab_cluster::{Api, Cluster, Leadership, Term};
use trimtab_contract::{Answer, Failure, HttpRequest, HttpResponse, Message, Outside, Sending};
use trimtab_controller::Effect;
use trimtab_sandbox::EagerTask;

use super::credentials::Credentials;
use super::endpoint::{Granted, find};
use super::failures::{no_credentials, not_granted, unreachable};
use super::tap::{Sent, Tapped};
use super::{MAX_REQUESTS, response};
use crate::http_client::cause;
use crate::module::Given;

pub struct Session {
    endpoints: Arc<[Granted]>,
    /// By endpoint. They are read once for each call.
    credentials: Mutex<HashMap<String, Credentials>>,
    api: Api,
    leadership: Leadership,
    /// The term of leadership in which the call began. A standby has none, and only observes.
    term: Option<Term>,
    given: Given,
    runtime: Handle,
    requests: AtomicUsize,
    /// How many requests may have had an effect: those that were sent and not clearly rejected.
    effective: AtomicUsize,
    /// How many of those got a server error.
    failed: AtomicUsize,
    first: OnceLock<String>,
    /// That of the reconcile, if it is traced.
    span: tracing::Span,
}

impl Outside for Session {
    fn config(&self) -> String {
        self.given.config.clone()
    }

    fn assets(&self) -> trimtab_contract::Assets {
        self.given.assets.clone()
    }

    fn send(self: Arc<Self>, endpoint: String, request: HttpRequest) -> Sending {
        // Connect on the host's runtime, where a busy plugin cannot delay the request.
        let sending = EagerTask::on(&self.runtime.clone(), async move {
            // Check leadership here too, since this task may wake before its reconcile is dropped.
            let answered = self.leadership.during(self.term, self.exchange(&endpoint, request)).await;
            answered.unwrap_or_else(|| Err(unreachable(&endpoint, "the leader has changed")))
        });
        Box::pin(async { sending.end().await.unwrap_or_else(|error| Err(unreachable("the endpoint", error))) })
    }
}

impl Session {
    pub fn new(endpoints: &Arc<[Granted]>, cluster: &Cluster, given: Given) -> Arc<Self> {
        Arc::new(Self {
            credentials: Mutex::default(),
            endpoints: endpoints.clone(),
            api: cluster.api.clone(),
            leadership: cluster.leadership.clone(),
            term: cluster.leadership.term(),
            given,
            runtime: Handle::current(),
            requests: AtomicUsize::new(0),
            effective: AtomicUsize::new(0),
            failed: AtomicUsize::new(0),
            first: OnceLock::new(),
            span: tracing::Span::current(),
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

    async fn exchange(&self, name: &str, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let endpoint = find(&self.endpoints, name)?;
        let _span = self.span.id().map(|parent| tracing::trace_span!(parent: parent, "request", endpoint = name));
        let client = endpoint.client.as_ref().ok_or_else(|| not_granted(name, "it has no url"))?;
        let head = endpoint.admit_http(&request).map_err(|why| not_granted(name, why))?;
        if self.requests.fetch_add(1, Ordering::Relaxed) >= MAX_REQUESTS {
            return Err(not_granted(name, format!("a call may send {MAX_REQUESTS}")));
        }
        self.first.get_or_init(|| format!("{} {} {}", head.method, head.uri, String::from_utf8_lossy(&request.body)));
        let is_read = head.method.is_safe();
        let tapped =
            Tapped::new(endpoint.tap.as_ref(), || Sent::new(name, "", &Message::Http(request.clone()), !is_read));
        if let Some(answered) = tapped.answer() {
            let Answer::Http(response) = answered? else { return Err(unreachable(name, "it only speaks HTTP")) };
            self.effective.fetch_add(usize::from(!is_read && response.status < 400), Ordering::Relaxed);
            return Ok(response);
        }
        let answered = self.transmit(endpoint, client, head, request.body).await;
        tapped.note(|| answered.clone().map(Answer::Http));
        answered
    }

    async fn transmit(
        &self,
        endpoint: &Granted,
        client: &reqwest::Client,
        mut head: http::request::Parts,
        body: Vec<u8>,
    ) -> Result<HttpResponse, Failure> {
        let (name, signed) = (&endpoint.spec.name, self.sign(endpoint, &mut head, &body).await);
        let secrets = signed.map_err(|error| no_credentials(name, &error))?;

        let failed = |error: reqwest::Error| unreachable(name, cause(&error.without_url()));
        let is_read = head.method.is_safe();
        let mut outgoing: reqwest::Request = http::Request::from_parts(head, body).try_into().map_err(failed)?;
        *outgoing.timeout_mut() = endpoint.spec.timeout.map(|period| period.0);
        // Counted first, since a timeout may end the call at any point from here.
        self.effective.fetch_add(1, Ordering::Relaxed);
        let sent = client.execute(outgoing).await;
        let was_refused =
            sent.as_ref().map_or_else(reqwest::Error::is_connect, |response| response.status().is_client_error());
        self.effective.fetch_sub(usize::from(is_read || was_refused), Ordering::Relaxed);

        let response = sent.map_err(failed)?;
        self.failed.fetch_add(usize::from(!is_read && response.status().is_server_error()), Ordering::Relaxed);
        response::read(response, &secrets).await.map_err(|error| unreachable(name, error.root_cause()))
    }

    async fn sign(
        &self,
        endpoint: &Granted,
        head: &mut http::request::Parts,
        body: &[u8],
    ) -> anyhow::Result<Vec<String>> {
        let mut known = self.credentials.lock().await;
        let credentials = match known.entry(endpoint.spec.name.clone()) {
            Entry::Occupied(read) => read.into_mut(),
            Entry::Vacant(place) => place.insert(Credentials::of_host(&endpoint.spec, &self.api).await?),
        };
        credentials.sign(head, body).await
    }
}
