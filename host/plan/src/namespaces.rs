//! Keeps a parent out of a Namespace that its output declares, until that is the parent's.
//!
//! Otherwise whoever names a parent after another's namespace would get its RoleBindings and Secrets written there.

use std::collections::HashMap;

use serde_json::Value;

use crate::{Desired, ObjectId, Outcome, Parent, Policy, Problem, Reason, is_ours, is_restored, is_shared_by};

/// Whether objects may go into a Namespace, once that is known.
type Access = Option<Result<(), Problem>>;

/// The Namespaces of an output, by name.
pub struct DeclaredNamespaces<'d>(HashMap<&'d str, (&'d Desired, Access)>);

impl<'d> DeclaredNamespaces<'d> {
    /// The parent is in its own namespace already, and lays no claim to one that it holds.
    pub(crate) fn new(parent: &Parent, desired: &'d [Desired]) -> Self {
        let is_claimed = |one: &&Desired| {
            one.id.kind.is("", "Namespace") && !one.hold && parent.own_namespace() != Some(&one.id.name)
        };
        Self(desired.iter().filter(is_claimed).map(|one| (&*one.id.name, (one, None))).collect())
    }

    /// The Namespace that has to be looked at before this object is written: its turn is later, or its write failed.
    pub fn in_doubt(&self, id: &ObjectId) -> Option<&'d Desired> {
        self.0.get(&*id.namespace).filter(|(_, access)| access.is_none()).map(|(namespace, _)| *namespace)
    }

    pub fn settle(&mut self, namespace: &Desired, access: Result<(), Problem>) {
        self.set(namespace, Some(access));
    }

    pub(crate) fn record(&mut self, desired: &Desired, outcome: &Outcome) {
        let access = match &outcome.problem {
            Some(problem) if problem.reason == Reason::ObjectNotOwned => Some(Err(not_owned(desired))),
            Some(problem) if problem.blocks_write() => None,
            _ => Some(Ok(())),
        };
        self.set(desired, access);
    }

    pub(crate) fn wait(&self, id: &ObjectId) -> Option<Problem> {
        self.0.get(&*id.namespace)?.1.clone()?.err()
    }

    fn set(&mut self, desired: &Desired, access: Access) {
        if let Some(known) = self.0.get_mut(&*desired.id.name).filter(|(namespace, _)| namespace.id == desired.id) {
            known.1 = access;
        }
    }
}

/// Whether objects may go into a Namespace that is [in doubt](DeclaredNamespaces::in_doubt).
///
/// The right to adopt it is not enough, since another parent may be quicker. The wait is retried, because the parent's
/// own write of the Namespace wakes nobody.
pub fn may_enter(policy: &Policy, parent: &Parent, namespace: &Desired, live: Option<&Value>) -> Result<(), Problem> {
    match live {
        Some(live) if [is_ours, is_restored, is_shared_by].iter().any(|is| is(policy, parent, live)) => Ok(()),
        Some(_) => Err(not_owned(namespace).retried()),
        None => Err(waiting(namespace, "it does not exist").retried()),
    }
}

fn not_owned(namespace: &Desired) -> Problem {
    waiting(namespace, "it is not this parent's")
}

/// All that wait say the same, so the parent's condition says it once.
fn waiting(namespace: &Desired, why: &str) -> Problem {
    Reason::Waiting.because(format!("nothing is written into {}: {why}", namespace.shown))
}
