use serde::Serialize;

use crate::context::Host;
use crate::external::Response;
use crate::glue::requests::{self, Address, Answer, Command, HttpRequest, HttpResponse, Message};
use crate::{Context, Error, Result};

/// One of the Reconciler's `external.endpoints`.
///
/// A **query** only reads, and is sent in previews too. An **action** has effects: a preview lists it and ends the call.
/// A call may be repeated at any point, so query first, and act only on a difference.
///
/// ```
/// # use trimtab_sdk::{Context, Output, Result, Value, json, testing::Scene};
/// fn reconcile(cx: &Context, _: Value) -> Result<Output> {
///     let admin = cx.endpoint("admin").at("shop-0");
///     let settings: Value = admin.http("GET", "/settings").query()?.json()?;
///     if settings["level"] != "debug" {
///         admin.http("PUT", "/settings").json(json!({"level": "debug"}))?.act()?.success()?;
///     }
///     Ok(Output::new())
/// }
///
/// let scene = Scene::new(json!({})).service(|_, _, _| (200, r#"{"level": "info"}"#.into()));
/// scene.call(reconcile)?;
/// assert_eq!(scene.effects().actions, [r#"admin shop-0: PUT /settings {"level":"debug"}"#]);
/// # Ok::<(), trimtab_sdk::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Endpoint<'c> {
    cx: &'c Context,
    address: Address,
}

/// A request over HTTP that has yet to be sent. Any status is an answer.
#[must_use]
pub struct Http<'c>(Endpoint<'c>, HttpRequest);

/// A command that has yet to run. Any exit code is an answer.
#[must_use]
pub struct Run<'c>(Endpoint<'c>, Command);

/// How a command has ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exit {
    /// 0 for success.
    pub code: i32,
    /// All of it.
    pub stdout: Vec<u8>,
    /// All of it.
    pub stderr: Vec<u8>,
}

/// A TCP or TLS connection. It opens with its first use and closes with the call. Answers come through [`std::io::BufRead`].
pub struct Connection<'c> {
    endpoint: Endpoint<'c>,
    unread: std::io::Cursor<Vec<u8>>,
}

impl Context {
    /// By its name in the Reconciler.
    pub fn endpoint(&self, name: &str) -> Endpoint<'_> {
        Endpoint { cx: self, address: Address { endpoint: name.into(), target: String::new() } }
    }
}

impl<'c> Endpoint<'c> {
    /// In the pod or Service of this name, or `namespace/name`. It must descend from the parent.
    pub fn at(mut self, target: &str) -> Self {
        self.address.target = target.into();
        self
    }

    /// Text from a parent goes into a path through [`encode`](crate::external::encode).
    pub fn http(&self, method: &str, path: &str) -> Http<'c> {
        let (method, path) = (method.into(), path.into());
        Http(self.clone(), HttpRequest { method, path, headers: Vec::new(), body: Vec::new() })
    }

    /// One of the endpoint's `commands`.
    pub fn command(&self, name: &str) -> Run<'c> {
        Run(self.clone(), Command { name: name.into(), stdin: Vec::new() })
    }

    /// A call has one connection to each pod or Service of an endpoint.
    pub fn connection(self) -> Connection<'c> {
        Connection { endpoint: self, unread: std::io::Cursor::default() }
    }

    fn send(&self, message: &Message, is_action: bool) -> Result<Answer> {
        let answer = match &self.cx.0 {
            Host::Real(cx) if is_action => requests::act(cx, &self.address, message),
            Host::Real(cx) => requests::query(cx, &self.address, message),
            #[cfg(not(target_arch = "wasm32"))]
            Host::Fake(fake) => fake.request(&self.address, message, is_action),
        };
        answer.map_err(Error)
    }
}

fn unexpected() -> Error {
    Error::new("Unreachable", "the answer does not fit the request")
}

impl Http<'_> {
    /// Adds a header. Those for routing, framing and credentials are the host's.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.1.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        self.1.body = body.into();
        self.header("content-type", content_type)
    }

    /// Sets the body to JSON.
    pub fn json(self, body: impl Serialize) -> Result<Self> {
        Ok(self.body("application/json", serde_json::to_vec(&body)?))
    }

    /// For `GET`, `HEAD` and the endpoint's `queryMethods`.
    pub fn query(self) -> Result<Response> {
        self.send(false)
    }

    /// Sends it as an action.
    pub fn act(self) -> Result<Response> {
        self.send(true)
    }

    fn send(self, is_action: bool) -> Result<Response> {
        match self.0.send(&Message::Http(self.1), is_action)? {
            Answer::Http(HttpResponse { status, headers, body }) => Ok(Response { status, headers, body }),
            _ => Err(unexpected()),
        }
    }
}

impl Run<'_> {
    /// For a command whose entry has `stdin: true`.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.1.stdin = bytes.into();
        self
    }

    /// For a command whose entry has `readOnly: true`.
    pub fn query(self) -> Result<Exit> {
        self.send(false)
    }

    /// Runs it as an action.
    pub fn act(self) -> Result<Exit> {
        self.send(true)
    }

    fn send(self, is_action: bool) -> Result<Exit> {
        match self.0.send(&Message::Run(self.1), is_action)? {
            Answer::Exited(requests::Exit { code, stdout, stderr }) => Ok(Exit { code, stdout, stderr }),
            _ => Err(unexpected()),
        }
    }
}

impl Connection<'_> {
    /// Writes bytes that change nothing. The host cannot check that.
    pub fn query(&self, bytes: impl Into<Vec<u8>>) -> Result<()> {
        self.endpoint.send(&Message::Write(bytes.into()), false).map(drop)
    }

    /// Writes bytes that have effects.
    pub fn act(&self, bytes: impl Into<Vec<u8>>) -> Result<()> {
        self.endpoint.send(&Message::Write(bytes.into()), true).map(drop)
    }
}

impl std::io::BufRead for Connection<'_> {
    fn fill_buf(&mut self) -> std::io::Result<&[u8]> {
        if self.unread.fill_buf()?.is_empty() {
            let read = self.endpoint.send(&Message::Read, false).and_then(|answer| match answer {
                Answer::Bytes(bytes) => Ok(bytes),
                _ => Err(unexpected()),
            });
            self.unread = std::io::Cursor::new(read.map_err(|error| std::io::Error::other(error.to_string()))?);
        }
        self.unread.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.unread.consume(amount);
    }
}

impl std::io::Read for Connection<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        std::io::BufRead::fill_buf(self)?;
        self.unread.read(buffer)
    }
}
