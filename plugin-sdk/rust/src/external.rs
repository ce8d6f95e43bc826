//! Plugins for resources outside the cluster. The host decides which hook to call, and enforces the field rules.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::context::{Host, on_host, read_config, required_asset};
use crate::glue::outbound;
use crate::{Error, Level, Object, Result};

/// A kind of resource. `export!(external = Type)` makes it the plugin.
pub trait External {
    /// The fields of the `spec` that say which resource it is.
    type Identity: DeserializeOwned;
    /// The parent's `spec`. A field that is ignored may be missing from it.
    type Spec: Serialize + DeserializeOwned;

    /// What the host needs to know of those fields.
    fn describe() -> Description;

    /// The resource as it is, or `None` if it does not exist. It must change nothing.
    fn observe(session: &Session, target: Object<Self::Identity>) -> Result<Option<Observed<Self::Spec>>>;

    /// Returns the parent's status, or null. An identifier that the service chose goes there.
    fn create(session: &Session, target: Object<Self::Spec>) -> Result<Value>;

    /// The target's `spec` differs from the observed one only where there is something to change.
    fn update(session: &Session, target: Object<Self::Spec>, observed: Self::Spec) -> Result<()>;

    /// The target is as observed.
    fn delete(session: &Session, target: Object<Self::Spec>) -> Result<()>;
}

/// A resource as it is.
#[derive(Clone, Debug)]
pub struct Observed<Spec> {
    /// In the form of the parent's `spec`.
    pub spec: Spec,
    /// The parent's status, or null to leave that.
    pub status: Value,
}

/// Paths start with `spec`.
#[derive(Clone, Debug)]
pub struct Description(pub(crate) Value);

/// How the host tells whether a value has changed. It holds for all that is under its path.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Comparator {
    /// Text in JSON or YAML.
    Document,
    /// Text that is an IAM policy.
    IamPolicy,
    /// A list in any order.
    Unordered,
    /// A Kubernetes quantity.
    Quantity,
    /// Never: the service does not show it.
    WriteOnly,
}

impl Description {
    /// With the fields that name the resource. They can neither change nor be ignored.
    pub fn identified_by(paths: &[&str]) -> Self {
        Self(json!({"identity": paths}))
    }

    /// Fields that the service cannot change.
    pub fn immutable(mut self, paths: &[&str]) -> Self {
        self.0["immutable"] = json!(paths);
        self
    }

    /// Fields that the service gives a default, which the host copies into a `spec` that lacks them.
    pub fn late_initialized(mut self, paths: &[&str]) -> Self {
        self.0["lateInitialized"] = json!(paths);
        self
    }

    /// Compares a field by its meaning.
    pub fn compare(mut self, path: &str, comparator: Comparator) -> Self {
        self.0["comparators"][path] = json!(comparator);
        self
    }
}

/// The way out, for the length of one call.
pub struct Session(pub(crate) Host<outbound::Session>);

/// A request that has yet to be sent.
pub struct Request<'s>(&'s Session, outbound::Request);

/// An answer, whatever its status.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    /// All of it.
    pub body: Vec<u8>,
}

impl Session {
    /// `endpoint` is a name in the Reconciler's `external.endpoints`, and `path` is added to its URL.
    /// Text from a parent goes into a path through [`encode`].
    pub fn request(&self, endpoint: &str, method: &str, path: &str) -> Request<'_> {
        let (endpoint, method, path) = (endpoint.into(), method.into(), path.into());
        Request(self, outbound::Request { endpoint, method, path, headers: Vec::new(), body: Vec::new() })
    }

    /// The Reconciler's `plugin.config`.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        read_config(&on_host!(self, config()))
    }

    /// A file of the Reconciler's `plugin.assets`.
    pub fn asset(&self, name: &str) -> Result<Vec<u8>> {
        required_asset(name, on_host!(self, asset(name)))
    }

    /// Writes a line to the host's log.
    pub fn log(&self, level: Level, message: &str) {
        on_host!(self, log(level.wire(), message));
    }
}

impl Request<'_> {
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

    /// Fails only if there is no answer.
    pub fn send(self) -> Result<Response> {
        let outbound::Response { status, headers, body } = on_host!(self.0, send(&self.1)).map_err(Error)?;
        Ok(Response { status, headers, body })
    }
}

impl Response {
    /// Fails unless the status is 2xx: for good with 400 or 422, and otherwise to be retried.
    pub fn success(self) -> Result<Self> {
        let message = || format!("the service answered {}: {}", self.status, String::from_utf8_lossy(&self.body));
        match self.status {
            200..300 => Ok(self),
            400 | 422 => Err(Error::terminal("Refused", message())),
            _ => Err(Error::new("RequestFailed", message())),
        }
    }

    /// The body of a success.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        Ok(serde_json::from_slice(&self.success()?.body)?)
    }
}

/// Makes text fit for one segment of a path, or one value of a query or form.
pub fn encode(text: &str) -> String {
    let spell = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(spell).collect()
}
