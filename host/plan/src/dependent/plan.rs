//! What to do about one dependent, and why.

use serde_json::Value;

use crate::object::map_at;
use crate::path::Step;
use crate::{Desired, FieldAction, Finding, Object, Policy, Problem, Rule, Settled, Write};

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

/// Whose change the server refused.
#[derive(Debug, PartialEq)]
pub enum Blame {
    /// The write only undoes what others did, such as a controller that has filled in a write-once field.
    Repair,
    Declaration,
    /// The declaration is at fault if the server also refuses this body, which leaves drifted fields as they are.
    DeclarationIfRefused(Value),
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
    /// The object is from an earlier run. A preview shows the update, and a real reconcile deletes it first.
    pub reruns: bool,
    /// The update gives an existing object the parent as its owner.
    pub adds_owner: bool,
    /// An earlier call may have put a Secret's value into the object.
    pub may_hold_secret: bool,
    /// A merge patch to `managedFields` that should go first. A server may ignore it, so send it only once.
    pub mend: Option<Value>,
    pub(crate) rules: Vec<Rule>,
    pub(super) intent: u64,
}

impl Plan {
    pub(super) fn only(action: Action) -> Self {
        Self {
            action,
            findings: Vec::new(),
            not_allowed: Vec::new(),
            repairs: false,
            is_being_replaced: false,
            reruns: false,
            adds_owner: false,
            may_hold_secret: false,
            mend: None,
            rules: Vec::new(),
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

    /// Why the server refused the update as immutable. The plan must be verbose.
    pub fn blame(&self, desired: &Desired) -> Blame {
        let Action::Update(write) = &self.action else { return Blame::Repair };
        let changes = self.findings.iter().filter(|finding| {
            finding.changes_more_than_metadata() && !matches!(finding.action, FieldAction::Claim | FieldAction::Release)
        });
        let (repairs, declared): (Vec<_>, Vec<_>) = changes.partition(|finding| is_repair(finding));
        // The digest does not cover a Secret's data.
        if declared.is_empty() || (self.repairs && !desired.id.kind.is_secret()) {
            return Blame::Repair;
        }
        if repairs.is_empty() {
            return Blame::Declaration;
        }
        let mut body = write.body.clone();
        for (repair, pointer) in repairs.iter().filter_map(|repair| Some((repair, repair.path.pointer(&write.body)?))) {
            let (above, _) = pointer.rsplit_once('/').unwrap_or_default();
            match (&repair.live, repair.path.0.last()) {
                (Some(live), _) => body.pointer_mut(&pointer).into_iter().for_each(|sent| sent.clone_from(live)),
                (None, Some(Step::Field(name))) => {
                    drop(body.pointer_mut(above).map(|map| map_at(map, &[]).remove(name)))
                }
                (None, _) => {}
            }
        }
        Blame::DeclarationIfRefused(body)
    }

    /// Whether a replacement takes anything over from its predecessor.
    pub fn inherits(&self, predecessor: &Value) -> bool {
        let mut keys = predecessor.metadata()["annotations"].members().map(|(key, _)| key);
        !self.rules.is_empty() || keys.any(|key| crate::marks::is_user_annotation(key))
    }
}

fn is_repair(finding: &Finding) -> bool {
    // The scheduler fills in `nodeName` without taking the field from us.
    let is_filled_in = finding.declared.as_ref().is_some_and(|declared| declared == "")
        && finding.path.starts_with(&["spec"])
        && finding.path.0.len() == 2;
    finding.action == FieldAction::Correct || is_filled_in
}
