//! The seam at which a test answers a plugin's requests, and a recorder listens to them.

use std::sync::Arc;

use trimtab_contract::{Answer, Failure, HttpRequest, Message};

pub trait Tap: Send + Sync {
    /// For a request that is within the grant. With `None`, it goes to the endpoint.
    fn answer(&self, _: &Sent) -> Option<Result<Answer, Failure>> {
        None
    }

    /// What the endpoint has answered.
    fn note(&self, _: &Sent, _: &Result<Answer, Failure>) {}
}

/// A request as the plugin has made it, with no credentials.
#[derive(Clone)]
pub struct Sent {
    pub endpoint: String,
    /// A pod or a Service. Empty for a URL.
    pub target: String,
    /// `GET /path`, `write`, `read` or `run name`.
    pub request: String,
    pub content: Vec<u8>,
    pub is_action: bool,
}

/// One request, and the tap of its endpoint if that has one.
pub(super) struct Tapped(Option<(Arc<dyn Tap>, Sent)>);

impl Tapped {
    pub fn new(tap: Option<&Arc<dyn Tap>>, sent: impl FnOnce() -> Sent) -> Self {
        Self(tap.map(|tap| (tap.clone(), sent())))
    }

    pub fn answer(&self) -> Option<Result<Answer, Failure>> {
        self.0.as_ref().and_then(|(tap, sent)| tap.answer(sent))
    }

    pub fn note(&self, answered: impl FnOnce() -> Result<Answer, Failure>) {
        self.0.iter().next().inspect(|(tap, sent)| tap.note(sent, &answered()));
    }
}

impl Sent {
    pub(super) fn new(endpoint: &str, target: &str, message: &Message, is_action: bool) -> Self {
        let (request, content) = match message {
            Message::Http(HttpRequest { method, path, body, .. }) => (format!("{method} {path}"), body.clone()),
            Message::Write(bytes) => ("write".into(), bytes.clone()),
            Message::Read => ("read".into(), Vec::new()),
            Message::Run { name, stdin } => (format!("run {name}"), stdin.clone()),
        };
        Self { endpoint: endpoint.into(), target: target.into(), request, content, is_action }
    }
}
