//! Tells whether a parent's own edit is behind the deletions of a reconcile.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use serde_json::Value;
use trimtab_plan::{Object, Reason};

use super::ledger::Cause;
use crate::conditions::{condition, is_outdated};

/// How long a plugin may take to carry out an edit step by step.
const LONGEST_EDIT: Duration = Duration::from_secs(600);

/// What is known of the deletions that the present module and spec make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    #[default]
    Tried,
    /// No trial could count them, so the brake applies a trial's bound.
    Untried,
    /// A user has approved them.
    Promoted,
}

#[derive(Default)]
pub struct Edits {
    intent: Option<u64>,
    /// When the edit was seen that is still being carried out.
    open_since: Option<Instant>,
    /// What the conditions showed at first sight, until there is an output.
    shown: Option<Shown>,
    /// That of the trust under which the last output was made.
    epoch: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Synced,
    Held,
    /// It may have been edited while no host ran.
    Unknown,
}

/// A hash of what the parent's author decides. The host's own annotations, such as a pause, ask for no deletion.
pub fn intent(parent: &Value) -> u64 {
    let (mut hasher, metadata) = (DefaultHasher::new(), parent.metadata());
    let annotations = metadata["annotations"].members().filter(|(key, _)| !key.contains("trimtab.dev/"));
    let fields = parent.members().filter(|(name, _)| *name != "metadata" && *name != "status");
    let fields = fields.filter(|_| metadata["generation"].is_null());
    (&metadata["generation"], &metadata["labels"]).hash(&mut hasher);
    annotations.chain(fields).for_each(|member| member.hash(&mut hasher));
    hasher.finish()
}

impl Edits {
    /// Call it before each reconcile.
    pub fn observe(&mut self, parent: &Value, (trust, epoch): (Trust, u64), now: Instant) -> Cause {
        let (intent, synced) = (intent(parent), condition(parent, "Synced"));
        let is_edited = match self.intent.replace(intent) {
            Some(known) => known != intent,
            None => {
                let shows = |reason: Reason| synced["reason"] == reason.to_string();
                let shown = [(Reason::Synced, Shown::Synced), (Reason::DeletionHeld, Shown::Held)];
                self.shown =
                    Some(shown.into_iter().find(|(reason, _)| shows(*reason)).map_or(Shown::Unknown, |one| one.1));
                is_outdated(parent, synced)
            }
        };
        if is_edited {
            self.open_since = Some(now);
        }
        match (Some(trust).filter(|_| self.epoch != Some(epoch)), self.shown) {
            (_, Some(Shown::Held)) => Cause::HeldBefore,
            _ if self.open_since.is_some() => Cause::Asked,
            (Some(Trust::Promoted), _) => Cause::Asked,
            (Some(Trust::Untried), None | Some(Shown::Synced)) => Cause::Untried,
            _ => Cause::Unasked,
        }
    }

    /// Call it after a reconcile that had an output. `has_next_step` if the plugin follows its dependents, and they
    /// are still changing.
    pub fn had_output(&mut self, epoch: u64, has_next_step: bool, now: Instant) {
        (self.shown, self.epoch) = (None, Some(epoch));
        self.open_since.take_if(|since| !has_next_step || now - *since > LONGEST_EDIT);
    }

    /// The plugin's own change to its parent is no edit.
    pub fn wrote(&mut self, intent: u64) {
        self.intent = Some(intent);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::brake::ledger::Cause::{Asked, HeldBefore, Unasked, Untried};

    fn parent(generation: u64, reason: &str) -> Value {
        let synced = json!({"type": "Synced", "reason": reason, "observedGeneration": 1});
        json!({"metadata": {"generation": generation}, "status": {"conditions": [synced]}})
    }

    #[test]
    fn at_first_sight_the_conditions_tell() {
        for (parent, trust, wanted) in [
            (parent(1, "Synced"), Trust::Tried, Unasked),
            (parent(2, "Synced"), Trust::Untried, Asked),
            (parent(1, "Synced"), Trust::Untried, Untried),
            (parent(1, "Waiting"), Trust::Untried, Unasked),
            (json!({"metadata": {"generation": 7}}), Trust::Untried, Unasked),
            (parent(1, "Synced"), Trust::Promoted, Asked),
            (parent(1, "DeletionHeld"), Trust::Promoted, HeldBefore),
        ] {
            assert_eq!(Edits::default().observe(&parent, (trust, 0), Instant::now()), wanted, "{parent} {trust:?}");
        }
    }

    #[test]
    fn an_edit_lasts_until_it_has_been_carried_out() {
        let (mut edits, now, tried) = (Edits::default(), Instant::now(), (Trust::Tried, 0));
        let mut paused = parent(1, "Synced");
        assert_eq!(edits.observe(&paused, tried, now), Unasked);
        paused["metadata"]["annotations"] = json!({"trimtab.dev/paused": "true"});
        assert_eq!(edits.observe(&paused, tried, now), Unasked);
        for (generation, has_next_step, after, wanted) in
            [(2, false, 0, Unasked), (3, true, 0, Asked), (4, true, 601, Unasked)]
        {
            let edited = parent(generation, "Synced");
            assert_eq!([(); 2].map(|()| edits.observe(&edited, tried, now)), [Asked; 2]);
            edits.had_output(0, has_next_step, now + Duration::from_secs(after));
            assert_eq!(edits.observe(&edited, tried, now), wanted);
        }
    }
}
