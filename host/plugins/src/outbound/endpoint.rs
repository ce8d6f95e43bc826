//! A granted endpoint, and which requests lie within the grant.

use std::time::Duration;

use anyhow::{Result, ensure};
use percent_encoding::percent_decode_str;
use reqwest::{Certificate, Client, Url, redirect};
use trimtab_contract::Request;
use trimtab_spec::{Endpoint, is_loopback};

const MAX_BODY_BYTES: usize = 4 << 20;
/// The limit on the path and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// `TRACE` would echo the credentials, and `CONNECT` could reach another host.
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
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

pub struct Granted {
    pub spec: Endpoint,
    pub(super) client: Client,
    url: Url,
}

impl Granted {
    pub fn new(spec: &Endpoint) -> Result<Self> {
        let url = spec.url()?;
        let mut client =
            crate::http_client::client().redirect(redirect::Policy::none()).connect_timeout(Duration::from_secs(10));
        if is_loopback(&url) {
            client = client.no_proxy();
        }
        if let Some(pem) = &spec.ca_bundle {
            let authorities = Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default();
            ensure!(!authorities.is_empty(), "caBundle holds no certificate in PEM");
            client = client.tls_certs_only(authorities);
        }
        Ok(Self { spec: spec.clone(), client: crate::http_client::build(client)?, url })
    }

    pub(super) fn admit(&self, request: &Request) -> Result<http::request::Parts, String> {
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
