//! What the host and a plugin exchange, as plain types. The WIT in `wit/` says the same to plugin authors.

mod call;
mod digest;
mod inputs;
mod limits;
mod outside;
mod requests;

pub use call::{Call, CallError, Cause, Effects, Event, Failure, Gauge, Hook, Level, Outcome, Reply};
pub use digest::{digest, is_digest};
pub use inputs::{Assets, Inputs, Kind, Query, ReadError, ReadErrorReason, Reading, Served};
pub use limits::{Limits, MAX_CAPTURED_BYTES, MAX_EVENTS, MAX_LOG_LINES, MAX_MEMORY};
pub use outside::{Operation, Outside, Sending};
pub use requests::{Answer, Answering, HttpRequest, HttpResponse, Message, Request, no_requests};
