//! How one reconcile went.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use trimtab_contract::{Event, Level};
use trimtab_plan::{Action, Finding, ObjectId, Parent, Plan, Problem, Reason, Summary, Unawaited, UserRules};

use crate::context::{self, Context};
use crate::plugin::{Followup, ParentChange};
use crate::preview::PreviewedObject;
use crate::queue::Requeue;

pub struct Report {
    /// That of `Synced`. `None` if the parent is not, or no longer, this Reconciler's.
    pub reason: Option<Reason>,
    pub(crate) context: Arc<Context>,
    pub(crate) progress: Progress,
    pub(crate) requeue: Requeue,
    pub(crate) details: Details,
    pub(crate) has_written_dependents: bool,
    /// The parent's intent, if the plugin has set more of it than the status, and no one else has meanwhile.
    pub(crate) written_intent: Option<u64>,
}

/// What the steps of a reconcile have found so far.
#[derive(Default)]
pub struct Progress {
    pub summary: Summary,
    pub users: UserRules,
    pub parent: ParentChange,
    pub followup: Followup,
    /// Every dependent and patch of the output is in place, and every eviction made.
    pub is_written: bool,
    /// Some object that has left the output waits for the brake.
    pub is_braked: bool,
    pub unawaited: Unawaited,
    /// Why there is no output to plan.
    pub stopped_by: Option<Problem>,
    /// The parent with the spec that this reconcile gave it. The conditions are about that generation.
    pub edited_parent: Option<Parent>,
}

impl Progress {
    pub fn has_failed_write(&self) -> bool {
        let stops_a_write = |reason: Reason| {
            reason.is_failure()
                && !matches!(reason, Reason::DependentFailed | Reason::PathNotAllowed | Reason::InvalidAnnotation)
        };
        self.summary.problems.iter().any(|problem| stops_a_write(problem.reason))
    }

    /// Whether all that the output asks for is written.
    pub fn is_success(&self) -> bool {
        self.is_written && !self.has_failed_write()
    }

    /// Notes that the problem leaves no output, and hands it back.
    pub fn stop(&mut self, problem: Problem) -> Problem {
        self.stopped_by.insert(problem).clone()
    }
}

/// What only a dry run keeps.
#[derive(Default)]
pub struct Details {
    pub events: Vec<Event>,
    pub logs: Vec<(Level, String)>,
    pub requeue_after: Option<Duration>,
    pub parent_fields: Option<Value>,
    /// The call ended at it.
    pub action: Option<context::Action>,
    pub parent_findings: Vec<Finding>,
    /// The objects of the output in the order of their writes, if it was applied.
    pub output: Option<Vec<OutputObject>>,
    pub plans: HashMap<ObjectId, Planned>,
    /// Patches and evictions, in their order.
    pub references: Vec<PreviewedObject>,
}

pub struct OutputObject {
    pub id: ObjectId,
    pub is_held: bool,
    pub may_be_recreated: bool,
    /// Why it is not as declared.
    pub blocked_by: Option<Problem>,
}

#[derive(Default)]
pub struct Planned {
    pub findings: Vec<Finding>,
    /// Of the apply, whether or not that is needed.
    pub body: Option<Value>,
    /// The output is the one last applied.
    pub repairs: bool,
    pub is_update: bool,
    pub may_hold_secret: bool,
    /// A patch has done a part of the plan, so a later plan would not show all of it.
    is_begun: bool,
}

impl Planned {
    pub fn update(&mut self, plan: &Plan) {
        if self.is_begun {
            return;
        }
        let write = match &plan.action {
            Action::Unchanged(write) | Action::Create(write) | Action::Update(write) => Some(write),
            Action::Supersede(_) | Action::Blocked(_) => None,
        };
        *self = Self {
            findings: plan.findings.clone(),
            body: write.map(|write| write.unconditional().body),
            repairs: plan.repairs,
            is_update: matches!(plan.action, Action::Update(_)),
            may_hold_secret: plan.may_hold_secret,
            is_begun: write.is_some_and(|write| write.first.is_some()),
        };
    }
}
