//! A plugin's requests to the endpoints that its Reconciler grants.

mod aws;
mod endpoint;
mod session;

pub use endpoint::Granted;
pub use session::Session;
