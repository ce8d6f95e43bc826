//! Stands between the host and the API server, to count writes, set up races and cut watches.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use http::Request;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::server::{Reply, Server, reply};
use super::{Api, Fault};

type Action = Box<dyn FnOnce() + Send>;

pub struct Relay {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    owner: String,
    /// Of applies to dependents.
    bodies: Vec<Bytes>,
    /// `METHOD url`
    requests: Vec<String>,
    /// The paths of the deletions that the server has carried out.
    removed: Vec<String>,
    /// With the words of the write that it waits for. With none, that is any write to a dependent.
    ahead: Option<(String, Action)>,
    /// The collection whose watch is down, with a token that ends those that are open.
    down: Option<String>,
    cuts: HashMap<String, CancellationToken>,
    watches: CancellationToken,
    /// One clone for each open watch.
    open: Arc<()>,
    refuses_watches: bool,
    /// Collections that have been listed since the watches were cut.
    relisted: Option<HashSet<String>>,
    refuses_versioned_creation: bool,
    /// One for each of the next requests whose line has these words.
    faults: Vec<(Fault, &'static str)>,
    /// Open watches fall silent until it is cancelled. Later ones are not affected.
    stall: Option<(&'static str, CancellationToken)>,
    stalls: usize,
}

fn is_to_parent(request: &str) -> bool {
    ["/bundles/", "/probes/", "/webapps/", "/greetings/", "/sites/", "/reconcilers/", "/databases/"]
        .iter()
        .any(|plural| request.contains(plural))
}

fn is_write(request: &str) -> bool {
    !request.starts_with("GET")
        && !["/events", "/leases", "/selfsubjectaccessreviews", "trimtab-module"]
            .iter()
            .any(|other| request.contains(other))
}

impl Relay {
    /// The host sees only the Reconcilers that are labelled `test=<owner>`.
    pub fn start(api: &'static Api, owner: &str) -> Self {
        let state = Arc::new(Mutex::new(State { owner: owner.into(), ..State::default() }));
        let shared = state.clone();
        Self { server: Server::start(None, move |request| forward(api, shared.clone(), request)), state }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.server.port)
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().requests.clone()
    }

    /// All since the last call of one of these.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().requests)
    }

    pub fn take_writes(&self) -> Vec<String> {
        self.take_requests().into_iter().filter(|request| is_write(request)).collect()
    }

    /// Without dry runs.
    pub fn take_changes(&self) -> Vec<String> {
        self.take_writes().into_iter().filter(|request| !request.contains("dryRun=All")).collect()
    }

    pub fn take_dependent_writes(&self) -> Vec<String> {
        self.take_writes().into_iter().filter(|request| !is_to_parent(request)).collect()
    }

    pub fn has_removed(&self, name: &str) -> bool {
        self.state.lock().removed.iter().any(|path| path.rsplit('/').next() == Some(name))
    }

    pub fn applied(&self) -> Vec<serde_json::Value> {
        self.state.lock().bodies.iter().map(|body| serde_json::from_slice(body).unwrap()).collect()
    }

    pub fn open_watches(&self) -> usize {
        Arc::strong_count(&self.state.lock().open) - 1
    }

    /// Runs the action after the host has sent its next write to a dependent, and before the server gets it.
    pub fn ahead_of_next_write(&self, action: impl FnOnce() + Send + 'static) {
        self.ahead_of("", action);
    }

    /// The same for the next write whose URL has these words.
    pub fn ahead_of(&self, words: &str, action: impl FnOnce() + Send + 'static) {
        self.state.lock().ahead = Some((words.into(), Box::new(action)));
    }

    /// The same for the write after that.
    pub fn ahead_of_second(&self, words: &str, action: impl FnOnce() + Send + 'static) {
        let (state, again) = (self.state.clone(), words.to_owned());
        self.ahead_of(words, move || state.lock().ahead = Some((again, Box::new(action))));
    }

    /// How many requests there have been, and whether one after the first `skipped` has these words.
    pub fn has_seen(&self, words: &str, skipped: usize) -> (usize, bool) {
        let requests = &self.state.lock().requests;
        (requests.len(), requests.iter().skip(skipped).any(|request| request.contains(words)))
    }

    /// Ends the watches of one resource, and refuses them and their lists until `resume_watches`.
    pub fn cut_watch_of(&self, plural: &str) {
        let mut state = self.state.lock();
        state.down = Some(plural.into());
        state.cuts.remove(plural).inspect(|cut| cut.cancel());
    }

    pub fn is_waiting_for_a_write(&self) -> bool {
        self.state.lock().ahead.is_some()
    }

    pub fn cut_watches(&self) {
        let mut state = self.state.lock();
        state.refuses_watches = true;
        std::mem::take(&mut state.watches).cancel();
    }

    pub fn resume_watches(&self) {
        let mut state = self.state.lock();
        (state.refuses_watches, state.down) = (false, None);
    }

    pub fn stall_watches(&self) -> CancellationToken {
        self.stall_watch_of("")
    }

    pub fn stall_watch_of(&self, plural: &'static str) -> CancellationToken {
        let mut state = self.state.lock();
        state.stalls += 1;
        state.stall.insert((plural, CancellationToken::new())).1.clone()
    }

    pub fn inject(&self, fault: Fault, words: &'static str, times: usize) {
        self.state.lock().faults.extend(vec![(fault, words); times]);
    }

    /// The same once, from when a write whose URL has the words `first` is on its way.
    pub fn inject_after(&self, first: &str, fault: Fault, words: &'static str) {
        let state = self.state.clone();
        self.ahead_of(first, move || state.lock().faults.push((fault, words)));
    }

    /// Takes back those that have yet to strike, and counts them.
    pub fn disarm(&self) -> usize {
        std::mem::take(&mut self.state.lock().faults).len()
    }

    pub fn armed(&self) -> usize {
        self.state.lock().faults.len()
    }

    /// Lets watches through again, but answers each as expired until its collection has been listed.
    pub fn resume_watches_expired(&self) {
        let mut state = self.state.lock();
        (state.refuses_watches, state.relisted) = (false, Some(HashSet::new()));
    }

    /// Acts as a server that takes no `resourceVersion` on an apply that creates.
    pub fn refuse_versioned_creation(&self) {
        self.state.lock().refuses_versioned_creation = true;
    }
}

async fn forward(api: &'static Api, state: Arc<Mutex<State>>, request: Request<Bytes>) -> Reply {
    let (head, body) = request.into_parts();
    let (line, mut url) = (format!("{} {}", head.method, head.uri), head.uri.to_string());
    let is_watch = url.contains("watch=true");
    let plural = head.uri.path().rsplit('/').next().unwrap_or_default().to_owned();
    let (action, cuts, open, fault, stalls) = {
        let mut state = state.lock();
        state.requests.push(line.clone());
        let fault = state.faults.iter().position(|(_, words)| line.contains(words)).map(|at| state.faults.remove(at).0);
        if let Some(fault) = fault.filter(|fault| !matches!(fault, Fault::LoseResponse | Fault::Hang)) {
            return fault.reply();
        }
        let is_whole_list = url.contains("limit=") && !url.contains("fieldSelector") && !url.contains("%20in%20");
        if (is_watch && state.refuses_watches) || ((is_watch || is_whole_list) && state.down.as_ref() == Some(&plural))
        {
            return reply(500, "{}");
        }
        if state.refuses_versioned_creation && String::from_utf8_lossy(&body).contains(r#""resourceVersion":"1""#) {
            return reply(500, r#"{"message":"resourceVersion should not be set on objects to be created"}"#);
        }
        match &mut state.relisted {
            Some(relisted) if url.contains("limit=") => drop(relisted.insert(head.uri.path().to_owned())),
            Some(relisted) if is_watch && !relisted.contains(head.uri.path()) => {
                return reply(200, "{\"type\":\"ERROR\",\"object\":{\"code\":410,\"reason\":\"Expired\"}}\n");
            }
            _ => {}
        }
        if head.uri.path().ends_with("/reconcilers") {
            url += &format!("&labelSelector=test%3D{}", state.owner);
        }
        if line.starts_with("PATCH") && !is_to_parent(&line) {
            state.bodies.push(body.clone());
        }
        let races = |words: &str| {
            is_write(&line)
                && !line.contains("dryRun")
                && if words.is_empty() { !is_to_parent(&line) } else { line.contains(words) }
        };
        let cut = if is_watch { state.cuts.entry(plural.clone()).or_default().clone() } else { Default::default() };
        (
            state.ahead.take_if(|(words, _)| races(words)),
            [state.watches.clone(), cut],
            is_watch.then(|| state.open.clone()),
            fault,
            state.stalls,
        )
    };
    if fault == Some(Fault::Hang) {
        return std::future::pending().await;
    }
    if let Some((_, action)) = action {
        tokio::task::spawn_blocking(action).await.unwrap();
    }

    let mut request = Request::builder().method(head.method).uri(url);
    for (name, value) in head.headers.iter().filter(|(name, _)| *name != "host") {
        request = request.header(name, value);
    }
    let Ok(response) = api.forward(request.body(body.into()).unwrap()).await else { return reply(502, "{}") };
    if line.starts_with("DELETE") && response.status().is_success() {
        state.lock().removed.push(head.uri.path().into());
    }
    if let Some(fault) = fault {
        return fault.reply();
    }
    let pass = move |frame: kube::Result<hyper::body::Frame<Bytes>>| {
        let state = state.lock();
        let stall =
            state.stall.clone().filter(|(stalled, _)| is_watch && state.stalls > stalls && plural.contains(stalled));
        let stall = stall.map(|(_, stall)| stall);
        async move {
            futures::future::OptionFuture::from(stall.map(CancellationToken::cancelled_owned)).await;
            frame
        }
    };
    let ended = async move {
        match open {
            Some(_open) => drop(futures::future::select_all(cuts.map(|cut| Box::pin(cut.cancelled_owned()))).await),
            None => std::future::pending().await,
        }
    };
    response.map(|body| StreamBody::new(BodyStream::new(body).then(pass).take_until(ended)).boxed_unsync())
}
