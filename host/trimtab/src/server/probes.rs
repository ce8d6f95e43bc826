//! Serves `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::listen::accept;
use super::metrics::{self, Snapshot};
use super::responses::{plain, respond};
use crate::supervisor::Supervisor;

/// An outage shorter than this is not worth taking the admission hooks out of service.
const OUTAGE: Duration = Duration::from_secs(5);
/// Far longer than any request or pause of a watch.
const STUCK: Duration = Duration::from_secs(300);
const MAX_CONNECTIONS: usize = 64;
const DEADLINE: Duration = Duration::from_secs(10);

pub async fn serve_probes(supervisor: Arc<Supervisor>, listener: TcpListener) {
    let serve_one = |stream| {
        let supervisor = supervisor.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(route(&supervisor, request.uri().path())))
        });
        let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        async { drop(tokio::time::timeout(DEADLINE, connection).await) }
    };
    accept(listener, MAX_CONNECTIONS, serve_one).await;
}

fn route(supervisor: &Supervisor, path: &str) -> Response<String> {
    let probe = |fault: Option<String>| match fault {
        Some(fault) => plain(StatusCode::SERVICE_UNAVAILABLE, &fault),
        None => plain(StatusCode::OK, "ok"),
    };
    match path {
        "/metrics" => respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", scrape(supervisor)),
        "/readyz" => probe(why_unready(supervisor)),
        "/healthz" => probe(why_unhealthy(supervisor)),
        _ => plain(StatusCode::NOT_FOUND, "not found"),
    }
}

/// A single failing Reconciler does not count, since an unready pod serves no Reconciler's admission hooks.
fn why_unready(supervisor: &Supervisor) -> Option<String> {
    let watch_healths = supervisor.shared.cluster.watch_healths();
    let untried = supervisor
        .handles
        .lock()
        .iter()
        .find(|(_, handle)| handle.state.borrow().is_none())
        .map(|(name, _)| name.clone());
    let lease_trouble =
        supervisor.shared.options.election.as_ref().and_then(|election| election.trouble.lock().clone());
    Some(match (untried, lease_trouble) {
        _ if supervisor.shared.stop.is_cancelled() => "stopping".into(),
        // The conversion may be this host's, which gets no requests while it is not ready.
        _ if !watch_healths.is_empty()
            && !watch_healths.iter().any(|health| health.is_unconverted)
            && watch_healths.iter().all(|health| health.cut_off.is_some_and(|since| since.elapsed() > OUTAGE)) =>
        {
            "no watch reaches the API server".into()
        }
        _ if !*supervisor.has_reconcilers.lock() => "the Reconcilers have not been read".into(),
        (Some(name), _) => format!("starting {name}"),
        (_, Some(error))
            if supervisor.shared.cluster.leadership.term().is_none()
                && matches!(error.code(), Some(401 | 403 | 404)) =>
        {
            format!("cannot use the Lease: {error}")
        }
        _ => return None,
    })
}

/// Reports only what a restart would fix.
fn why_unhealthy(supervisor: &Supervisor) -> Option<String> {
    let has_died = supervisor.handles.lock().values().any(|handle| handle.has_died());
    let is_stuck = supervisor.shared.cluster.watch_healths().iter().any(|health| health.tried.elapsed() > STUCK);
    (!supervisor.shared.stop.is_cancelled() && (has_died || is_stuck))
        .then(|| "a Reconciler or a watch has stopped working".into())
}

fn scrape(supervisor: &Supervisor) -> String {
    let handles = supervisor.handles.lock();
    let snapshots = handles.iter().map(|(name, handle)| {
        let active = handle.active();
        let watches = active.iter().flat_map(|active| active.bound.watches());
        Snapshot {
            name,
            metrics: &handle.metrics,
            ready: handle.state.borrow().as_ref().is_some_and(|state| state.reason.is_ready()),
            reason: handle.state.borrow().as_ref().map(|state| state.reason.to_string()),
            watches: watches.map(|watches| (watches.info.kind.to_string(), watches.age(), watches.count())).collect(),
        }
    });
    metrics::encode(snapshots, supervisor.shared.claims.leads())
}
