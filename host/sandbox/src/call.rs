//! What goes into a call and what comes out.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use crate::{Failure, Kind, Level, Outcome, ReadError, Request, Response};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hook {
    Reconcile,
    Finalize,
    /// With the admission request.
    Validate(String),
    Mutate(String),
}

/// What the plugin may ask for. Objects are JSON text.
pub trait Inputs: Send + Sync {
    fn object(&self) -> String;
    fn cause(&self) -> String;
    fn managed(&self) -> String;
    fn config(&self) -> String;
    fn read(&self, kind: Kind, query: Query) -> Reading;
}

/// A hook of the `external` export, with its arguments as JSON.
#[derive(Clone, Debug)]
pub enum Operation {
    Observe(String),
    Create(String),
    Update(String, String),
    Delete(String),
}

/// What an operation may ask for.
pub trait Outside: Send + Sync {
    fn config(&self) -> String;
    fn send(self: Arc<Self>, request: Request) -> Sending;
}

pub(crate) enum Entry {
    /// Only makes an instance, which shows whether the exports have the right types, and asks for a description.
    Load,
    Hook(Hook, Arc<dyn Inputs>),
    Operation(Operation, Arc<dyn Outside>),
}

pub type Sending = Pin<Box<dyn Future<Output = Result<Response, Failure>> + Send>>;
pub type Reading = Pin<Box<dyn Future<Output = Result<Vec<String>, ReadError>> + Send>>;

#[derive(Clone, Debug)]
pub enum Query {
    Dependents,
    References,
    Get { namespace: Option<String>, name: String },
    Find { namespace: Option<String>, selector: String },
}

#[derive(Debug)]
pub struct Call {
    pub result: Result<Reply, Fault>,
    pub effects: Effects,
}

#[derive(Debug)]
pub enum Reply {
    Outcome(Outcome),
    /// The hook has nothing to return.
    Done,
    /// What `mutate`, `describe`, `observe` or `create` returned.
    Json(String),
    Failed(Failure),
}

/// The plugin never returned.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Trapped(String),
    #[error("{0}")]
    LimitExceeded(String),
}

/// What the plugin asked for on the way. None of it happens during the call.
#[derive(Debug, Default)]
pub struct Effects {
    pub parent_fields: Option<String>,
    pub events: Vec<Event>,
    pub requeue_after: Option<Duration>,
    pub logs: Vec<(Level, String)>,
}

#[derive(Debug)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
}
