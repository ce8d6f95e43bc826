//! Calls that reach a service outside the cluster.

use std::pin::Pin;
use std::sync::Arc;

use crate::Failure;

/// A hook of the `external` export, with its arguments as JSON.
#[derive(Clone, Debug)]
pub enum Operation {
    Observe(String),
    Create(String),
    Update(String, String),
    Delete(String),
}

/// What an operation may ask the host for.
pub trait Outside: Send + Sync {
    fn config(&self) -> String;
    fn send(self: Arc<Self>, request: Request) -> Sending;
}

pub type Sending = Pin<Box<dyn Future<Output = Result<Response, Failure>> + Send>>;

pub struct Request {
    pub endpoint: String,
    pub method: String,
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}
