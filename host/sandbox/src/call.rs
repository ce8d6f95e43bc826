//! What goes into a call and what comes out.

use std::pin::Pin;
use std::time::Duration;

use crate::{Failure, Kind, Level, Outcome, ReadError};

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
    /// `finalize` is done, or `validate` agrees.
    Done,
    /// The merge patch of `mutate`.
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
