//! The seam between the controller and every form of plugin.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;
use trimtab_contract::{Cause, Event, Hook, Level, Operation};
use trimtab_plan::external::Description;
use trimtab_plan::{Abilities, Desired, Gauges, Problem};

use crate::context::Context;

pub trait Plugin: Send + Sync {
    fn abilities(&self) -> Abilities;

    /// Calls `reconcile` or `finalize`. It reads with [`crate::read`], and checks its output with [`crate::admit`].
    fn call<'a>(&'a self, hook: Hook, cause: Cause, context: &'a Arc<Context>) -> BoxFuture<'a, Evaluation>;

    /// Present if the plugin manages a resource outside the cluster, in place of dependents.
    fn external(&self) -> Option<&dyn External> {
        None
    }
}

/// What came of a call. Its texts have no Secret values in them.
pub struct Evaluation {
    pub output: Output,
    pub parent: ParentChange,
    pub followup: Followup,
    pub events: Vec<Event>,
    pub logs: Vec<(Level, String)>,
    pub requeue_after: Option<Duration>,
}

pub enum Output {
    Objects(Vec<Desired>),
    /// There is nothing to apply, and `finalize` is done.
    Done,
    /// The plugin failed or waits, or its output was refused. Every dependent stays as it is.
    Stopped(Problem),
}

#[derive(Default)]
pub enum ParentChange {
    #[default]
    None,
    Set(Value),
    /// `echo` is the whole parent as the plugin wants it, so what that lacks is removed.
    Replace {
        fields: Value,
        echo: Value,
    },
    Delete {
        why: &'static str,
    },
}

/// What is to happen once the output has been applied.
#[derive(Default)]
pub struct Followup {
    /// The reason that the plugin gave for its failure.
    pub failure_reason: Option<String>,
    /// Another call, with back-off.
    pub retry: bool,
    /// Events that speak of the writes as done.
    pub events_on_success: Vec<Event>,
    /// Fields of the parent, all under `status`, that speak of the writes as done.
    pub status_on_success: Option<Value>,
    /// Annotations to take off the parent after that.
    pub removed_annotations: BTreeSet<String>,
    /// They are exported whatever becomes of the output.
    pub gauges: Gauges,
    /// A terminating parent may then go.
    pub finished: bool,
}

impl ParentChange {
    /// The fields to apply.
    pub fn fields(&self) -> Option<&Value> {
        match self {
            Self::Set(fields) | Self::Replace { fields, .. } => Some(fields),
            Self::None | Self::Delete { .. } => None,
        }
    }
}

impl From<Output> for Evaluation {
    fn from(output: Output) -> Self {
        Self {
            output,
            parent: ParentChange::None,
            followup: Followup::default(),
            events: Vec::new(),
            logs: Vec::new(),
            requeue_after: None,
        }
    }
}

pub trait External: Send + Sync {
    fn description(&self) -> &Description;

    fn operate<'a>(&'a self, operation: Operation, context: &'a Context) -> BoxFuture<'a, Operated>;
}

/// What came of an operation. Its texts have no Secret values in them.
pub struct Operated {
    /// The JSON that it returned, if any.
    pub result: Result<Option<String>, Problem>,
    pub failure_reason: Option<String>,
    pub logs: Vec<(Level, String)>,
    pub effect: Effect,
    /// Without credentials. It tells where the resource is.
    pub first_request: String,
}

/// What the requests of a call may have changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    None,
    /// Each was refused, or answered with a server's error.
    Unlikely,
    Possible,
}
