//! One call of a plugin: why it is made, and what comes back.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hook {
    Reconcile,
    Finalize,
    /// With the admission request.
    Validate(String),
    Mutate(String),
}

/// What has happened to the parent. Plugins see these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Changed,
    Deleted,
    /// It no longer matches the Reconciler's selectors.
    Unmatched,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Debug)]
pub struct Call {
    pub result: Result<Reply, CallError>,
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

#[derive(Debug)]
pub enum Outcome {
    /// The dependents, as JSON.
    Objects(Vec<String>),
    /// With what the plugin is waiting for.
    Wait(String),
}

/// An error that a hook returned, or that it gets for a request.
#[derive(Clone, Debug)]
pub struct Failure {
    pub reason: String,
    pub message: String,
    /// Trying again would not help.
    pub terminal: bool,
}

/// The plugin never returned.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    Trapped(String),
    #[error("{0}")]
    LimitExceeded(String),
}

/// What the plugin asked for during the call. The host acts on it afterwards.
#[derive(Debug, Default)]
pub struct Effects {
    pub parent_fields: Option<String>,
    pub status_on_success: Option<String>,
    pub removed_annotations: Vec<String>,
    pub gauges: Vec<Gauge>,
    pub events: Vec<Event>,
    pub requeue_after: Option<Duration>,
    pub logs: Vec<(Level, String)>,
}

#[derive(Debug)]
pub struct Gauge {
    pub name: String,
    pub labels: Vec<(String, String)>,
    pub value: f64,
}

/// A Kubernetes Event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", if self.warning { "Warning" } else { "Normal" }, self.reason, self.message)
    }
}

/// Of a log line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}
