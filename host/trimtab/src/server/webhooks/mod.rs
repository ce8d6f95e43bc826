//! The HTTPS server for admission hooks, conversions and injectors.

mod admission;
mod certificate;
mod check;
mod configured;
mod conversion;
mod injector;
mod token;
mod token_crypto;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
pub use token::SigningKey;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use self::admission::{Review, Step};
pub use self::certificate::Serving;
use self::configured::Configured;
use super::listen::accept;
use super::responses::{plain, respond};
use crate::supervisor::Supervisor;
use crate::whitebox::Webhook;

pub const CHECK_PATH: &str = "/check";
/// A review holds an object twice, and the server takes requests of up to 3 MiB.
const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_CONNECTIONS: usize = 1024;
const MAX_REQUESTS: usize = 64;
/// The timeout for each of: the TLS handshake, the headers, the body, and the wait for a free slot.
const PATIENCE: Duration = Duration::from_secs(10);

/// Where a plugin's hook is served.
pub fn plugin_path(reconciler: &str, verb: &str) -> String {
    format!("/reconcilers/{reconciler}/{verb}")
}

pub struct Webhooks {
    supervisor: Arc<Supervisor>,
    tls: TlsAcceptor,
    configured: HashMap<String, Arc<Configured>>,
    turns: Semaphore,
    conversions: Semaphore,
}

impl Webhooks {
    /// Fails if any hook cannot work, so that none is left unserved.
    pub async fn new(supervisor: &Arc<Supervisor>, hooks: &[Webhook], serving: Arc<Serving>) -> Result<Arc<Self>> {
        let (tls, mut configured) = (serving.acceptor()?, HashMap::new());
        for hook in hooks {
            configured.insert(hook.path(), Configured::load(supervisor, hook).await?);
        }
        let (turns, conversions) = (Semaphore::new(MAX_REQUESTS), Semaphore::new(conversion::BUDGET_MIB));
        Ok(Arc::new(Self { supervisor: supervisor.clone(), tls, configured, turns, conversions }))
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let serve_one = |stream| {
            let server = self.clone();
            async move {
                let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, server.tls.accept(stream)).await else { return };
                let service = service_fn(|request| async { Ok::<_, Infallible>(server.route(request).await) });
                let mut http = http1::Builder::new();
                // Longer than the 90 seconds for which the API server keeps an idle connection.
                http.timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(120)).max_buf_size(64 << 10);
                let _ = http.serve_connection(TokioIo::new(stream), service).await;
            }
        };
        accept(listener, MAX_CONNECTIONS, serve_one).await;
    }

    async fn route(&self, request: Request<Incoming>) -> Response<String> {
        let path = request.uri().path().to_owned();
        let of_plugin = path.strip_prefix("/reconcilers/").and_then(|rest| rest.split_once('/'));
        if let Some((reconciler, "convert")) = of_plugin {
            return conversion::serve(&self.supervisor, &self.conversions, reconciler, request).await;
        }
        let of_plugin =
            of_plugin.and_then(|(name, verb)| Some((self.supervisor.active_config(name)?, Step::named(verb)?)));
        let configured = self.configured.get(&path);
        if configured.is_none() && of_plugin.is_none() && path != CHECK_PATH {
            return plain(StatusCode::NOT_FOUND, "there is no such hook");
        }
        // Authenticate before reading the body, so that an unauthorized request costs little.
        let namespace = match configured.and_then(|hook| hook.authenticate(request.uri())).transpose() {
            Ok(namespace) => namespace,
            Err(fault) => return plain(StatusCode::BAD_REQUEST, &format!("the token is refused: {fault}")),
        };
        let Ok(_turn) = tokio::time::timeout(PATIENCE, self.turns.acquire()).await else {
            return plain(StatusCode::TOO_MANY_REQUESTS, "too many requests");
        };
        let request = match read_body(request, MAX_BODY_BYTES).await {
            Ok(request) => request,
            Err(refusal) => return refusal,
        };
        if let Some((hook, namespace)) = configured.zip(namespace) {
            return injector::inject(&self.supervisor, hook, &namespace, &request).await;
        }
        let review = Review::read(&request);
        let decision = match (&review.request, configured, of_plugin) {
            (Err(denial), ..) => denial.clone(),
            (Ok(request), Some(hook), _) => hook.review(request).await,
            (Ok(request), _, Some((active, step))) => admission::ask_reconciler(active, step, request).await,
            (Ok(request), ..) => check::check(&self.supervisor, request).await,
        };
        respond(StatusCode::OK, "application/json", review.respond_with(decision).to_string())
    }
}

async fn read_body(request: Request<Incoming>, most: usize) -> Result<Request<Bytes>, Response<String>> {
    let refusal = |status| plain(status, &format!("the body must arrive in {PATIENCE:?}, and fit {}Mi", most >> 20));
    let (head, body) = request.into_parts();
    if body.size_hint().lower() > most as u64 {
        return Err(refusal(StatusCode::PAYLOAD_TOO_LARGE));
    }
    match tokio::time::timeout(PATIENCE, Limited::new(body, most).collect()).await {
        Ok(Ok(body)) => Ok(Request::from_parts(head, body.to_bytes())),
        Ok(Err(_)) => Err(refusal(StatusCode::PAYLOAD_TOO_LARGE)),
        Err(_) => Err(refusal(StatusCode::REQUEST_TIMEOUT)),
    }
}
