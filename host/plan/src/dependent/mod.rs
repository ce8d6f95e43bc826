//! The plan for one dependent: at most one write, and the reasons for it.

mod planner;
mod recreate;

pub use recreate::{Blame, cluster_ips};
use serde::Deserializer;
use serde_json::Value;

use self::planner::Planner;
use crate::compose::ConflictRules;
use crate::object::map_at;
use crate::{
    ApiStatus, ConflictPolicy, Desired, FieldAction, Finding, Object, ObjectId, Parent, Policy, Problem, Reason,
    Settled, UserRules, text,
};

/// What is known of a dependent in the cluster.
#[derive(Clone, Copy, Default)]
pub struct Observed<'a> {
    pub live: Option<&'a Value>,
    /// The object that was deleted to make room for this one.
    pub predecessor: Option<&'a Value>,
    pub settled: Option<Settled>,
    /// Report every field, and not only those that need attention.
    pub verbose: bool,
}

/// A server-side apply. Its body holds its preconditions.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub body: Value,
    pub force: bool,
    /// A JSON patch to send in place of the apply, which is then planned again.
    pub first: Option<Value>,
}

impl Write {
    /// The same without its precondition on the version.
    pub fn unconditional(&self) -> Self {
        let mut write = self.clone();
        map_at(&mut write.body, &["metadata"]).remove("resourceVersion");
        write
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Sending the write would change nothing, so it is not sent.
    Unchanged(Write),
    Create(Write),
    Update(Write),
    /// Send this merge patch, then plan again.
    Supersede(Value),
    Blocked(Problem),
}

#[derive(Debug)]
pub struct Plan {
    pub action: Action,
    pub findings: Vec<Finding>,
    /// Annotations on the object that are wrong or have no effect.
    pub not_allowed: Vec<Problem>,
    /// The output is the one last applied, so an update only undoes what others did.
    pub repairs: bool,
    /// The object is terminating with a change pending, as after its deletion for an immutable one.
    pub is_being_replaced: bool,
    /// The update gives an existing object the parent as its owner.
    pub adds_owner: bool,
    has_rules: bool,
    intent: u64,
}

pub fn plan_dependent(
    policy: &Policy,
    parent: &Parent,
    users: &UserRules,
    desired: &Desired,
    observed: Observed<'_>,
) -> Plan {
    let planner = Planner { policy, parent, desired, observed };
    planner.plan(users).unwrap_or_else(|problem| Plan::only(Action::Blocked(problem)))
}

impl Plan {
    fn only(action: Action) -> Self {
        Self {
            action,
            findings: Vec::new(),
            not_allowed: Vec::new(),
            repairs: false,
            is_being_replaced: false,
            adds_owner: false,
            has_rules: false,
            intent: 0,
        }
    }

    /// What to remember of the response to this plan's write.
    pub fn settled(&self, policy: &Policy, desired: &Desired, response: &str) -> Option<Settled> {
        desired.settled(policy, self.intent, &mut serde_json::Deserializer::from_str(response))
    }

    /// Fields that the write dropped and that are in its response all the same, with why.
    pub fn leftovers(&self, response: &Value) -> Vec<String> {
        let stayed = |finding: &&Finding| {
            finding.path.pointer(response).and_then(|at| response.pointer(&at)) == finding.live.as_ref()
        };
        let explain = |finding: &Finding| match finding.action {
            FieldAction::Remove => {
                Some(format!("{} is no longer declared, but the server keeps its value", finding.path))
            }
            FieldAction::Release => {
                Some(format!("{} is no longer declared, but {} keeps it", finding.path, finding.rivals()))
            }
            _ => None,
        };
        self.findings.iter().filter(stayed).filter_map(explain).collect()
    }
}

impl Desired {
    fn settled<'j>(&self, policy: &Policy, intent: u64, live: impl Deserializer<'j>) -> Option<Settled> {
        Settled::new(intent, live, &policy.manager, self.object.get("status").is_some())
    }

    fn conflict_rules<'a>(&'a self, policy: &'a Policy) -> ConflictRules<'a> {
        let options = &self.kind.options;
        ConflictRules {
            manager: &policy.manager,
            on_conflict: options.on_conflict,
            yield_to: &options.yield_to,
            supersedes: &[],
            force_status: false,
        }
    }

    /// Answers a conflict that the planner could not foresee, such as with an entry of another API version.
    pub fn settle_conflict(
        &self,
        policy: &Policy,
        mut write: Write,
        live: &Value,
        refusal: &ApiStatus,
    ) -> Result<Write, Problem> {
        if self.conflict_rules(policy).toward(refusal.rivals(), false) != ConflictPolicy::Force {
            return Err(Reason::FieldConflict.because(format!("{}: {}", self.shown, refusal.describe())));
        }
        write.force = true;
        map_at(&mut write.body, &["metadata"]).insert("resourceVersion".into(), live.resource_version().into());
        Ok(write)
    }
}

/// Adds the identity and the preconditions to a body.
pub(crate) fn identify(body: &mut Value, api_version: &Value, id: &ObjectId, live: Option<&Value>) {
    map_at(body, &[])
        .extend([("apiVersion".into(), api_version.clone()), ("kind".into(), id.kind.kind.clone().into())]);
    // No stored object has version 1, so such an apply creates a missing object and conflicts with any other.
    let version = live.map_or("1", Object::resource_version);
    let fields = [
        ("name", &*id.name),
        ("namespace", &id.namespace),
        ("uid", live.map_or("", Object::uid)),
        ("resourceVersion", version),
    ];
    let present = fields.into_iter().filter(|(_, value)| !value.is_empty());
    map_at(body, &["metadata"]).extend(present.map(|(name, value)| (name.to_owned(), value.into())));
}

pub(crate) fn conflict(shown: &str, findings: &[Finding]) -> Option<Problem> {
    let conflicts = findings.iter().filter(|finding| finding.action == FieldAction::Conflict);
    let listed = text::first_few(conflicts.map(|found| format!("{} is held by {}", found.path, found.rivals())), ", ");
    (!listed.is_empty()).then(|| Reason::FieldConflict.because(format!("{shown}: {listed}")))
}
