//! What a relay can do to requests on their way.

use http::{HeaderValue, header};

use super::server::{Reply, reply};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// The connection ends before the server gets the request.
    Drop,
    /// The server acts on it, and the connection ends.
    LoseResponse,
    /// 429, with `Retry-After: 1`.
    Throttle,
    /// 500
    Fail,
    /// 503
    Unavailable,
    /// No answer ever comes.
    Hang,
}

impl Fault {
    pub(super) fn reply(self) -> Reply {
        match self {
            Self::Drop | Self::LoseResponse | Self::Hang => reply(super::server::HANG_UP, ""),
            Self::Fail => reply(500, r#"{"kind":"Status","code":500,"message":"injected"}"#),
            Self::Unavailable => reply(503, "service unavailable"),
            Self::Throttle => {
                let mut throttled = reply(429, r#"{"kind":"Status","code":429,"reason":"TooManyRequests"}"#);
                throttled.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
                throttled
            }
        }
    }
}
