//! A granted endpoint, and which requests lie within the grant.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use percent_encoding::percent_decode_str;
use reqwest::{Client, Url, redirect};
use trimtab_contract::{Failure, HttpRequest, Message, Request};
use trimtab_plan::text;
use trimtab_spec::{Endpoint, PodCommand, is_loopback};

use super::failures::not_granted;
use super::tap::Tap;
use super::tls::Tls;

/// Of a body, a write or the input of a command.
const MAX_BODY_BYTES: usize = 4 << 20;
/// The limit on the path and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// `TRACE` would echo the credentials, and `CONNECT` could reach another host.
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
/// Some servers take these in place of the method, which would turn a query into an action.
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method", "x-http-method-override", "x-method-override"];
/// Prefixes of the headers that route, frame or authenticate a request.
const RESERVED: [&str; 15] = [
    "authorization",
    "connection",
    "content-length",
    "expect",
    "forwarded",
    "host",
    "proxy-",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-amz-security-token",
    "x-forwarded-",
    "x-original-ur",
    "x-rewrite-url",
    "accept-encoding",
];

#[derive(Clone)]
pub struct Granted {
    pub spec: Endpoint,
    pub(super) tap: Option<Arc<dyn Tap>>,
    /// Absent for pods.
    pub(super) client: Option<Client>,
    /// For pods, only its path counts.
    url: Url,
}

/// A message that lies within the grant.
pub(super) enum Admitted<'g> {
    Http(Box<http::request::Parts>, Vec<u8>),
    Write(Vec<u8>),
    Read,
    Run(&'g PodCommand, Vec<u8>),
}

pub(super) fn find<'g>(endpoints: &'g [Granted], name: &str) -> Result<&'g Granted, Failure> {
    let found = endpoints.iter().find(|endpoint| endpoint.spec.name == name);
    found.ok_or_else(|| not_granted(&text::line(name, 100), "it is not in external.endpoints"))
}

impl Granted {
    pub fn new(spec: &Endpoint) -> Result<Self> {
        let url = if spec.url.is_some() { spec.url()? } else { "http://pod/".parse()? };
        let (granted, tls) = (Self { spec: spec.clone(), tap: None, client: None, url }, Tls::new(spec, None)?);
        Ok(Self { client: spec.url.as_ref().map(|_| granted.client_with(&tls)).transpose()?, ..granted })
    }

    pub fn with_tap(self, tap: &Arc<dyn Tap>) -> Self {
        Self { tap: Some(tap.clone()), ..self }
    }

    pub(super) fn client_with(&self, tls: &Tls) -> Result<Client> {
        let client =
            crate::http_client::client().redirect(redirect::Policy::none()).connect_timeout(Duration::from_secs(10));
        crate::http_client::build(tls.apply_to(if is_loopback(&self.url) { client.no_proxy() } else { client })?)
    }

    pub(super) fn admit(&self, Request { target, message, is_action, .. }: Request) -> Result<Admitted<'_>, String> {
        let spec = &self.spec;
        match (spec.url.is_some(), target.is_empty()) {
            (true, false) => return Err("a URL takes no pod or Service".into()),
            (false, true) => return Err("it must name a pod or a Service".into()),
            _ => {}
        }
        let is_http = spec.url.is_some() || spec.port().is_some_and(|port| port.protocol.is_http());
        match (message, &spec.commands) {
            (Message::Write(bytes) | Message::Run { stdin: bytes, .. }, _) if bytes.len() > MAX_BODY_BYTES => {
                Err(format!("it may send at most {}Mi at once", MAX_BODY_BYTES >> 20))
            }
            (Message::Run { name, stdin }, Some(commands)) => match commands.iter().find(|one| one.name == name) {
                None => Err(format!("{} is not among its commands", text::line(&name, 100))),
                Some(command) if !(is_action || command.read_only) => {
                    Err(format!("{name} is not readOnly, so it needs an action"))
                }
                Some(command) if !(stdin.is_empty() || command.stdin) => Err(format!("{name} takes no stdin")),
                Some(command) => Ok(Admitted::Run(command, stdin)),
            },
            (_, Some(_)) => Err("it only runs commands".into()),
            (Message::Http(request), _) if is_http => {
                let head = self.admit_http(&request)?;
                let mut reading = ["GET", "HEAD"].into_iter().chain(spec.query_methods.iter().map(|one| one.name()));
                if let Some(name) = METHOD_OVERRIDES.iter().find(|name| !is_action && head.headers.contains_key(**name))
                {
                    return Err(format!("the header {name} needs an action"));
                }
                match is_action || reading.any(|method| head.method == method) {
                    true => Ok(Admitted::Http(head.into(), request.body)),
                    false => Err(format!("{} is not among its queryMethods, so it needs an action", head.method)),
                }
            }
            _ if is_http => Err("it only speaks HTTP".into()),
            (Message::Write(bytes), _) => Ok(Admitted::Write(bytes)),
            (Message::Read, _) => Ok(Admitted::Read),
            _ => Err("it only takes a connection".into()),
        }
    }

    pub(super) fn admit_http(&self, request: &HttpRequest) -> Result<http::request::Parts, String> {
        let head_bytes = request.path.len()
            + request.headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum::<usize>();
        if head_bytes > MAX_HEAD_BYTES || request.body.len() > MAX_BODY_BYTES {
            return Err(format!(
                "a request has at most {}Ki of path and headers, and {}Mi of body",
                MAX_HEAD_BYTES >> 10,
                MAX_BODY_BYTES >> 20
            ));
        }
        if !METHODS.contains(&request.method.as_str()) {
            return Err(format!("the method must be one of {}", METHODS.join(", ")));
        }
        let url =
            within(&self.url, &request.path).ok_or("the path must start with / or ?, and stay under the endpoint's")?;
        let mut head = http::Request::builder().method(request.method.as_str()).uri(url.as_str());
        for (name, value) in &request.headers {
            if RESERVED.iter().any(|reserved| name.to_ascii_lowercase().starts_with(reserved)) {
                return Err(format!("the header {name} is the host's to set"));
            }
            head = head.header(name, value);
        }
        Ok(head.body(()).map_err(|error| error.to_string())?.into_parts().0)
    }
}

impl Admitted<'_> {
    /// The message without its content, and its content.
    pub fn parts(&self) -> (String, &[u8]) {
        match self {
            Self::Http(head, body) => {
                (format!("{} {}", head.method, head.uri.path_and_query().map_or("/", |path| path.as_str())), body)
            }
            Self::Write(bytes) => ("write".into(), bytes),
            Self::Read => ("read".into(), &[]),
            Self::Run(command, stdin) => (format!("run {}", command.name), stdin),
        }
    }
}

/// Servers differ in how they decode and split a path, so `..` is refused however it is encoded.
fn within(base: &Url, path: &str) -> Option<Url> {
    let mut decoded = path.split('?').next()?.to_owned();
    for _ in 0..3 {
        decoded = percent_decode_str(&decoded).decode_utf8_lossy().into_owned();
    }
    let climbs = decoded.split(['/', '\\', ';']).any(|segment| segment.trim() == "..");
    let joined = match path.chars().next() {
        _ if climbs || path.contains(|c: char| c == '#' || c == '\\' || c.is_control()) => return None,
        None | Some('?') => format!("{base}{path}"),
        Some('/') => format!("{}{path}", base.as_str().trim_end_matches('/')),
        Some(_) => return None,
    };
    joined
        .parse()
        .ok()
        .filter(|url: &Url| url.origin() == base.origin() && url.path().starts_with(base.path().trim_end_matches('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_under_its_endpoint() {
        let join = |base: &str, path| within(&base.parse().unwrap(), path).map(String::from);
        assert_eq!(join("https://a.example/v1/", "/x y?q=..").unwrap(), "https://a.example/v1/x%20y?q=..");
        assert_eq!(join("https://a.example/v1", "?q").unwrap(), "https://a.example/v1?q");
        assert_eq!(join("https://a.example", "//b.example/").unwrap(), "https://a.example//b.example/");
        for path in [
            "x",
            ".b.example",
            "@b.example",
            ":8/",
            "/..",
            "/%2e%2E/x",
            "/a/..%2f..%2fx",
            "/%252e%252e/",
            "/..;/x",
            "/.\t./",
            "/a\\b",
            "/#",
        ] {
            assert_eq!(join("https://a.example/v1", path), None, "{path}");
        }
    }
}
