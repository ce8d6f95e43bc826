//! Takes the queries and actions of one call of `reconcile` or `finalize`.

use std::sync::Arc;

use tokio::sync::Mutex;
use trimtab_cluster::Term;
use trimtab_contract::{Answer, Failure, HttpResponse, Level, Request};
use trimtab_controller::{Action, Context};

use super::MAX_REQUESTS;
use super::endpoint::{Admitted, Granted, find};
use super::failures::not_granted;
use super::links::{Address, Links};
use super::tap::{Sent, Tapped};

/// The host keeps each value of these answers until the reconcile ends, to hide it.
const MAX_SENSITIVE_BYTES: usize = 4 << 20;

pub struct Requester {
    endpoints: Arc<[Granted]>,
    context: Arc<Context>,
    /// The term of leadership in which the call began.
    term: Option<Term>,
    used: Mutex<Used>,
}

#[derive(Default)]
struct Used {
    links: Links,
    requests: usize,
    sensitive_bytes: usize,
}

impl Requester {
    pub fn new(endpoints: &Arc<[Granted]>, context: &Arc<Context>) -> Self {
        let term = context.bound.cluster.leadership.term();
        Self { endpoints: endpoints.clone(), context: context.clone(), term, used: Mutex::default() }
    }

    /// `None` at an action that is not to be sent.
    pub async fn request(&self, request: Request) -> Option<Result<Answer, Failure>> {
        // This task may wake before a reconcile that has lost its leadership is dropped.
        let answered =
            self.context.bound.cluster.leadership.during(self.term, self.exchange(request)).await?.transpose()?;
        self.context.requests.note_answer(answered.as_ref().map_err(|failure| self.context.sanitize(&failure.message)));
        Some(answered)
    }

    async fn exchange(&self, request: Request) -> Result<Option<Answer>, Failure> {
        let (context, used) = (&*self.context, &mut *self.used.lock().await);
        let (endpoint, target) = (find(&self.endpoints, &request.endpoint)?, request.target.clone());
        let (to, name, is_action) =
            (Address { context, endpoint, target: &target }, &endpoint.spec.name, request.is_action);
        let tapped = Tapped::new(endpoint.tap.as_ref(), || Sent::new(name, &target, &request.message, is_action));
        let message = endpoint.admit(request).map_err(|why| not_granted(name, why))?;
        used.requests += usize::from(!matches!(message, Admitted::Read));
        if used.requests > MAX_REQUESTS {
            return Err(not_granted(name, format!("a call may send {MAX_REQUESTS}")));
        }
        let (what, content) = message.parts();
        if is_action && context.policy().observe {
            return Err(not_granted(name, "a Reconciler that observes sends no action"));
        }
        if is_action && !context.requests.consent(self.action(to, &what, content)).await {
            return Ok(None);
        }

        let _span =
            context.span.id().map(|parent| tracing::trace_span!(parent: parent, "request", endpoint = name, is_action));
        context.requests.note_sending();
        let timeout = endpoint.spec.timeout();
        if let Some(answered) = tapped.answer() {
            return answered.map(Some);
        }
        let answered = tokio::time::timeout(timeout, used.links.send(to, message)).await;
        let answered = answered.unwrap_or_else(|_| Err(to.unreachable(format!("no answer within {timeout:?}"))));
        tapped.note(|| answered.clone());
        if is_action {
            // A query string or a body may hold a secret that the host does not know.
            let (what, sent) =
                (what.split('?').next().unwrap_or_default(), if answered.is_ok() { "sent" } else { "tried" });
            context.log(Level::Info, &context.sanitize(&format!("{sent} an action to {}: {what}", to.shown())));
        }
        let answer = answered?;
        if context.bound.spec().is_sensitive(&endpoint.spec) {
            let content = content_of(&answer);
            used.sensitive_bytes += content.len();
            if used.sensitive_bytes > MAX_SENSITIVE_BYTES {
                let limit =
                    format!("a call may get {}Mi of sensitive answers; see sensitive", MAX_SENSITIVE_BYTES >> 20);
                return Err(not_granted(name, limit));
            }
            context.learn_secrets(|secrets| secrets.learn_answer(content));
        }
        Ok(Some(answer))
    }

    fn action(&self, to: Address<'_>, what: &str, content: &[u8]) -> Action {
        let (at, content) = (if to.target.is_empty() { "" } else { " at " }, String::from_utf8_lossy(content));
        let shown = self.context.sanitize(&format!("{what}{at}{} {content}", to.target));
        Action { endpoint: to.endpoint.spec.name.clone(), shown: shown.trim_end().into() }
    }
}

/// What a service says of an error is left out, since users need to read it.
fn content_of(answer: &Answer) -> &[u8] {
    match answer {
        Answer::Http(HttpResponse { status: 400.., .. }) => &[],
        Answer::Http(HttpResponse { body: content, .. })
        | Answer::Bytes(content)
        | Answer::Exited { stdout: content, .. } => content,
    }
}
