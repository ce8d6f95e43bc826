//! A request of a plugin to an endpoint, and its answer.

use std::pin::Pin;

use crate::Failure;

pub struct Request {
    pub endpoint: String,
    /// A pod or a Service. Empty for a URL.
    pub target: String,
    pub message: Message,
    /// Otherwise it is a query, which only reads.
    pub is_action: bool,
}

pub enum Message {
    Http(HttpRequest),
    Write(Vec<u8>),
    Read,
    Run { name: String, stdin: Vec<u8> },
}

#[derive(Clone)]
pub struct HttpRequest {
    pub method: String,
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

#[derive(Clone, Hash)]
pub enum Answer {
    Http(HttpResponse),
    Bytes(Vec<u8>),
    Exited { code: i32, stdout: Vec<u8>, stderr: Vec<u8> },
}

#[derive(Clone, Hash)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// `None` ends the call, at an action that is not to be sent.
pub type Answering = Pin<Box<dyn Future<Output = Option<Result<Answer, Failure>>> + Send>>;

/// The answer to a hook that may send none.
pub fn no_requests() -> Answering {
    let message = "only reconcile and finalize can send requests".into();
    Box::pin(std::future::ready(Some(Err(Failure { reason: "NotGranted".into(), message, terminal: true }))))
}

impl Answer {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Http(HttpResponse { body, .. }) | Self::Bytes(body) => body.len(),
            Self::Exited { stdout, stderr, .. } => stdout.len() + stderr.len(),
        }
    }
}
