//! Serves `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::Host;
use crate::webhooks::{plain, respond};

const MAX_CONNECTIONS: usize = 64;
const DEADLINE: Duration = Duration::from_secs(10);

pub async fn serve(host: Arc<Host>, listener: TcpListener) {
    let serve_one = |stream| {
        let host = host.clone();
        let service =
            service_fn(move |request| std::future::ready(Ok::<_, Infallible>(answer(&host, request.uri().path()))));
        let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        async { drop(tokio::time::timeout(DEADLINE, connection).await) }
    };
    accept(listener, MAX_CONNECTIONS, serve_one).await;
}

/// Serves up to `most` connections at once. Further ones wait.
pub async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    most: usize,
    serve: impl Fn(TcpStream) -> F,
) {
    let room = Arc::new(Semaphore::new(most));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file handles, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let served = serve(stream);
        tokio::spawn(async move {
            served.await;
            drop(place);
        });
    }
}

fn answer(host: &Host, path: &str) -> Response<String> {
    let verdict = |fault: Option<String>| match fault {
        Some(fault) => plain(StatusCode::SERVICE_UNAVAILABLE, &fault),
        None => plain(StatusCode::OK, "ok"),
    };
    match path {
        "/metrics" => respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", host.metrics()),
        "/readyz" => verdict(host.why_unready()),
        "/healthz" => verdict(host.why_unhealthy()),
        _ => plain(StatusCode::NOT_FOUND, "not found"),
    }
}
