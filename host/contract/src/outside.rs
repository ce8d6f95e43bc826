//! Calls that reach a service outside the cluster.

use std::pin::Pin;
use std::sync::Arc;

use crate::{Assets, Failure, HttpRequest, HttpResponse};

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
    fn assets(&self) -> Assets;
    fn send(self: Arc<Self>, endpoint: String, request: HttpRequest) -> Sending;
}

pub type Sending = Pin<Box<dyn Future<Output = Result<HttpResponse, Failure>> + Send>>;
