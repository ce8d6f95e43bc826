//! A small HTTP server on loopback that stops when it is dropped.

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::task::AbortOnDropHandle;

use super::RUNTIME;

pub type Reply = Response<UnsyncBoxBody<Bytes, kube::Error>>;

/// In place of an answer with this status, the connection ends.
pub const HANG_UP: u16 = 444;

pub struct Server {
    pub port: u16,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub fn start<F>(
        tls: Option<TlsAcceptor>,
        answer: impl Fn(Request<Bytes>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Reply> + Send,
    {
        Self::start_at("127.0.0.1:0", tls, answer)
    }

    pub fn start_at<F>(
        address: &str,
        tls: Option<TlsAcceptor>,
        answer: impl Fn(Request<Bytes>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Reply> + Send,
    {
        let listener = RUNTIME.block_on(TcpListener::bind(address)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let serve = async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let (tls, answer) = (tls.clone(), answer.clone());
                connections.spawn(async move {
                    let stream = match tls {
                        Some(tls) => Either::Left(tls.accept(stream).await.ok()?),
                        None => Either::Right(stream),
                    };
                    let answer = &answer;
                    let service = service_fn(|request: Request<hyper::body::Incoming>| async move {
                        let (head, body) = request.into_parts();
                        let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
                        Some(answer(Request::from_parts(head, body)).await)
                            .filter(|reply| reply.status() != HANG_UP)
                            .ok_or("hung up")
                    });
                    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
                });
            }
        };
        Self { port, _task: AbortOnDropHandle::new(RUNTIME.spawn(serve)) }
    }
}

pub fn reply(status: u16, body: impl Into<Bytes>) -> Reply {
    let body = Full::new(body.into()).map_err(|never| match never {}).boxed_unsync();
    Response::builder().status(status).header("Content-Type", "application/json").body(body).unwrap()
}
