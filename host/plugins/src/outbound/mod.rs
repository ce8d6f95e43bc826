//! A plugin's requests to the endpoints that its Reconciler grants.

mod aws;
mod credentials;
mod endpoint;
mod failures;
mod links;
mod requester;
mod response;
mod session;
mod tap;
mod targets;
mod tls;

pub use endpoint::Granted;
pub use requester::Requester;
pub use session::Session;
pub use tap::{Sent, Tap};

/// Of one call. Reads from a connection do not count.
const MAX_REQUESTS: usize = 1000;
