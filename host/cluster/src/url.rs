//! Paths on the API server, with every name escaped.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use trimtab_plan::KindInfo;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug)]
pub struct Url(pub(crate) String);

impl Url {
    pub fn fixed(path: impl Into<String>) -> Self {
        Self(path.into())
    }

    pub fn group(api_version: &str) -> Self {
        let root = Self::fixed(if api_version.contains('/') { "/apis" } else { "/api" });
        api_version.split('/').fold(root, Self::segment)
    }

    /// An empty namespace means all of them, or cluster scope.
    pub fn collection(info: &KindInfo, namespace: &str) -> Self {
        let url = Self::group(&info.api_version);
        if namespace.is_empty() { url } else { url.segment("namespaces").segment(namespace) }.segment(&info.plural)
    }

    pub fn object(info: &KindInfo, namespace: &str, name: &str) -> Self {
        Self::collection(info, namespace).segment(name)
    }

    pub fn segment(self, segment: &str) -> Self {
        self.with(&["/"], segment)
    }

    /// Adds a query parameter, unless the value is empty.
    pub fn query(self, name: &str, value: &str) -> Self {
        let separator = if self.0.contains('?') { "&" } else { "?" };
        self.with(&[separator, name, "="], value)
    }

    fn with(mut self, lead: &[&str], value: &str) -> Self {
        if !value.is_empty() {
            self.0.extend(lead.iter().copied());
            self.0.extend(utf8_percent_encode(value, ESCAPED));
        }
        self
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
