//! Tells whether a parent's own edit is behind the deletions of a reconcile.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use serde_json::Value;
use trimtab_plan::{Object, Reason};

use super::ledger::Cause;
use crate::conditions::{condition, is_outdated};
use crate::context::References;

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
    edit: Edit,
    /// The last reconcile had an output.
    is_current: bool,
    /// What the conditions showed at first sight, until there is an output.
    shown: Option<Shown>,
    /// That of the trust under which the last output was made.
    epoch: Option<u64>,
}

#[derive(Clone, Copy, Default)]
enum Edit {
    #[default]
    None,
    /// It is all that has happened since the last output.
    Fresh,
    /// It was made while there was no output or no host, when a reference may have gone too.
    Stale,
    /// The plugin carries it out step by step, on these versions of its references.
    Ongoing { since: Instant, versions: u64 },
}

/// What is known before a call of why its output may lack objects.
#[derive(Clone, Copy)]
pub struct Suspicion {
    edit: Edit,
    otherwise: Cause,
}

impl Suspicion {
    pub fn cause(self, references: References) -> Cause {
        match self.edit {
            _ if self.otherwise == Cause::HeldBefore => self.otherwise,
            Edit::Fresh => Cause::Asked,
            Edit::Stale if !references.has_miss => Cause::Asked,
            Edit::Stale => Cause::Unasked,
            Edit::Ongoing { versions, .. } if versions == references.versions => Cause::Asked,
            _ => self.otherwise,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Synced,
    Held,
    /// It may have been edited while no host ran.
    Unknown,
}

/// What a reconcile has done about an edit.
pub struct ReconcileEffects {
    /// To a dependent.
    pub has_written: bool,
    /// The plugin follows its dependents, and they are still changing.
    pub may_go_on: bool,
    pub references: References,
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
    pub fn observe(&mut self, parent: &Value, (trust, epoch): (Trust, u64), now: Instant) -> Suspicion {
        let (intent, synced) = (intent(parent), condition(parent, "Synced"));
        let is_edited = match self.intent.replace(intent) {
            Some(known) => known != intent,
            None => {
                let shows = |reason: Reason| synced["reason"] == reason.to_string();
                let shown = [(Reason::Synced, Shown::Synced), (Reason::DeletionHeld, Shown::Held)];
                self.shown =
                    Some(shown.into_iter().find(|(reason, _)| shows(*reason)).map_or(Shown::Unknown, |one| one.1));
                // Only a reconcile with an output renews `Drifted`.
                is_outdated(parent, synced) || is_outdated(parent, condition(parent, "Drifted"))
            }
        };
        self.edit = match (self.edit, is_edited, std::mem::take(&mut self.is_current)) {
            (_, true, true) => Edit::Fresh,
            (_, true, false) | (Edit::Fresh, false, _) => Edit::Stale,
            (Edit::Ongoing { since, .. }, ..) if now - since > LONGEST_EDIT => Edit::None,
            (edit, ..) => edit,
        };
        let otherwise = match (Some(trust).filter(|_| self.epoch != Some(epoch)), self.shown) {
            (_, Some(Shown::Held)) => Cause::HeldBefore,
            (Some(Trust::Promoted), _) => Cause::Asked,
            (Some(Trust::Untried), None | Some(Shown::Synced)) => Cause::Untried,
            _ => Cause::Unasked,
        };
        Suspicion { edit: self.edit, otherwise }
    }

    /// Call it after a reconcile that had an output.
    pub fn had_output(&mut self, epoch: u64, step: impl FnOnce() -> ReconcileEffects, now: Instant) {
        (self.shown, self.epoch, self.is_current) = (None, Some(epoch), true);
        if matches!(self.edit, Edit::None) {
            return;
        }
        let ReconcileEffects { has_written, may_go_on, references } = step();
        self.edit = match self.edit {
            Edit::Fresh | Edit::Stale if has_written && may_go_on => {
                Edit::Ongoing { since: now, versions: references.versions }
            }
            ongoing @ Edit::Ongoing { versions, .. } if may_go_on && versions == references.versions => ongoing,
            _ => Edit::None,
        };
    }

    pub fn is_ongoing(&self) -> bool {
        matches!(self.edit, Edit::Ongoing { .. })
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

    const FOUND: References = References { versions: 1, has_miss: false };
    const LOST: References = References { versions: 0, has_miss: true };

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
            assert_eq!(
                Edits::default().observe(&parent, (trust, 0), Instant::now()).cause(FOUND),
                wanted,
                "{parent} {trust:?}"
            );
        }
    }

    #[test]
    fn an_edit_explains_only_what_nothing_else_may() {
        /// The generation, the references, seconds since the start, and what an output wrote and may go on with.
        type Reconcile = (u64, References, u64, Option<(bool, bool)>);
        const AT_REST: Reconcile = (1, FOUND, 0, Some((false, false)));
        const BEGUN: Reconcile = (2, FOUND, 0, Some((true, true)));
        let rows: [(&str, &[Reconcile], _); 10] = [
            ("an edit", &[AT_REST, (2, LOST, 0, None)], Asked),
            ("carried out", &[AT_REST, (2, FOUND, 0, Some((true, false))), (2, FOUND, 0, None)], Unasked),
            ("its next step", &[AT_REST, BEGUN, BEGUN, (2, FOUND, 599, None)], Asked),
            ("too late", &[AT_REST, BEGUN, (2, FOUND, 601, None)], Unasked),
            ("a reference goes meanwhile", &[AT_REST, BEGUN, (2, LOST, 0, None)], Unasked),
            ("it changed nothing", &[AT_REST, (2, FOUND, 0, Some((false, true))), (2, FOUND, 0, None)], Unasked),
            ("after a failure", &[AT_REST, (2, FOUND, 0, None), (2, FOUND, 9000, None)], Asked),
            ("and a lost reference", &[AT_REST, (2, FOUND, 0, None), (2, LOST, 0, None)], Unasked),
            ("while no host ran", &[(2, FOUND, 0, None)], Asked),
            ("and a reference went too", &[(2, LOST, 0, None)], Unasked),
        ];
        for (name, reconciles, wanted) in rows {
            let (mut edits, start, mut cause) = (Edits::default(), Instant::now(), None);
            for &(generation, references, seconds, output) in reconciles {
                let now = start + Duration::from_secs(seconds);
                cause = Some(edits.observe(&parent(generation, "Synced"), (Trust::Tried, 0), now).cause(references));
                output.inspect(|&(has_written, may_go_on)| {
                    edits.had_output(0, || ReconcileEffects { has_written, may_go_on, references }, now)
                });
            }
            assert_eq!(cause, Some(wanted), "{name}");
        }
    }

    #[test]
    fn a_pause_is_no_edit() {
        let mut paused = parent(1, "Synced");
        paused["metadata"]["annotations"] = json!({"trimtab.dev/paused": "true"});
        assert_eq!(intent(&paused), intent(&parent(1, "Synced")));
    }
}
