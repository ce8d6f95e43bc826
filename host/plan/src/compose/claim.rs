//! A field that we want: whether it needs a write, and who gives way if another manager holds it.

use serde_json::Value;

use super::{Composer, FieldCursor};
use crate::compare::{is_zero, same};
use crate::marks::MANAGER_PREFIX;
use crate::object::is_empty_collection;
use crate::policy::any_glob_matches;
use crate::{ConflictPolicy, FieldAction};

#[derive(Clone, Copy)]
pub(crate) struct ConflictRules<'a> {
    pub manager: &'a str,
    pub on_conflict: ConflictPolicy,
    pub yield_to: &'a [String],
    /// Other Reconcilers that this one replaces.
    pub supersedes: &'a [String],
    /// Fields under `status` are forced, whatever `on_conflict` says.
    pub force_status: bool,
}

impl ConflictRules<'_> {
    /// Whether the manager is another Reconciler, whose fields are never forced.
    pub fn is_peer(&self, rival: &str) -> bool {
        rival.starts_with(MANAGER_PREFIX) && rival != self.manager && !self.supersedes.iter().any(|name| name == rival)
    }

    pub fn toward<'r>(&self, rivals: impl Iterator<Item = &'r str>, in_status: bool) -> ConflictPolicy {
        let general = if in_status && self.force_status { ConflictPolicy::Force } else { self.on_conflict };
        let mut conflict_rules = ConflictPolicy::Force;
        for rival in rivals.filter(|rival| *rival != self.manager) {
            if general == ConflictPolicy::Yield || any_glob_matches(self.yield_to, rival) {
                return ConflictPolicy::Yield;
            }
            if general == ConflictPolicy::Fail || self.is_peer(rival) {
                conflict_rules = ConflictPolicy::Fail;
            }
        }
        conflict_rules
    }
}

impl Composer<'_> {
    pub(super) fn claim(&mut self, at: &FieldCursor<'_>, declared: &Value, live: Option<&Value>) -> Option<Value> {
        let held = at.ours.is_some();
        // A missing map entry differs from an empty one, though a missing struct field does not.
        let comparable = live.is_some() || at.above().is_some_and(|above| above.schema.is_struct());
        let agrees = (held && self.is_unchanged(at)) || (comparable && same(declared, live, at.schema));
        // The server does not reliably record who holds an empty collection.
        if agrees && (held || is_empty_collection(declared)) {
            self.note(at, FieldAction::InSync, Some(declared), live);
        } else if agrees && live.is_some() {
            self.act(at, FieldAction::Claim, Some(declared), live);
        } else if live.is_some() && !at.others.is_empty() {
            return self.contest(at, self.stance_at(at), declared, live);
        } else {
            self.act(at, self.change(at), Some(declared), live);
        }

        if at.others.is_empty() {
            return Some(declared.clone());
        }
        // The server compares spellings, so sharing a field takes the live one.
        self.force |= live.is_none() && is_zero(declared);
        Some(live.unwrap_or(declared).clone())
    }

    pub(super) fn stance_at(&self, at: &FieldCursor<'_>) -> ConflictPolicy {
        self.settings.conflict_rules.toward(at.holders(), at.is_under("status"))
    }

    pub(super) fn contest(
        &mut self,
        at: &FieldCursor<'_>,
        conflict_rules: ConflictPolicy,
        wanted: &Value,
        live: Option<&Value>,
    ) -> Option<Value> {
        match conflict_rules {
            ConflictPolicy::Force => {
                self.force = true;
                self.act(at, self.change(at), Some(wanted), live);
            }
            ConflictPolicy::Fail => self.note(at, FieldAction::Conflict, Some(wanted), live),
            ConflictPolicy::Yield => self.note(at, FieldAction::Yielded, Some(wanted), live),
        }
        (conflict_rules != ConflictPolicy::Yield).then(|| wanted.clone())
    }
}
