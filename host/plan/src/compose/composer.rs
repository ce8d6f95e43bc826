//! The decision about each field, and what the decisions add up to.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::FieldCursor;
use crate::compare::{is_zero, meaning, same};
use crate::conflict_rules::ConflictRules;
use crate::filled::is_blank;
use crate::object::is_empty_collection;
use crate::state::State;
use crate::{ConflictPolicy, FieldAction, Finding, GroupKind, Object, Path};

/// How to tell whether a field that we hold has its declared value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// The stored digest matches the output, so the field is in sync even if the server changed its value.
    Digest,
    /// The same, but the digest leaves out the values under `data`.
    DigestExceptData,
    /// The output has changed, so declared and live values are compared.
    Values,
}

/// Which ignored fields are sent with their live value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeepLive {
    Ours,
    /// Our entry is of another API version, so what nobody else holds may be ours.
    Unclaimed,
    /// The live object is being replaced.
    All,
}

pub(crate) struct Settings<'a> {
    pub conflict_rules: ConflictRules<'a>,
    pub evidence: Evidence,
    pub keep_live: KeepLive,
    pub remembered: &'a State,
    /// Where any live value meets an empty declared one.
    pub filled: &'a [Path],
    /// Ignored fields that are set whenever they are absent, and not only once.
    pub generated: &'a [Path],
    /// Report every field, and not only those that need attention.
    pub verbose: bool,
}

pub(crate) struct Composer<'a> {
    pub(super) settings: Settings<'a>,
    pub findings: Vec<Finding>,
    /// What to remember, should the body be sent.
    pub state: State,
    pub needs_write: bool,
    pub force: bool,
    /// Maps that the body would take the last field out of.
    pub(super) emptied: Vec<Path>,
    /// What we put there and no longer want, but cannot remove by an apply because another manager holds it.
    pub abandoned: Vec<Path>,
}

impl<'a> Composer<'a> {
    pub fn new(settings: Settings<'a>) -> Self {
        Self {
            settings,
            findings: Vec::new(),
            state: State::default(),
            needs_write: false,
            force: false,
            emptied: Vec::new(),
            abandoned: Vec::new(),
        }
    }

    /// Whether the declaration here is known to be the one last applied.
    fn is_unchanged(&self, at: &FieldCursor<'_>) -> bool {
        match self.settings.evidence {
            Evidence::Digest => true,
            Evidence::DigestExceptData => !at.is_under("data"),
            Evidence::Values => false,
        }
    }

    /// Whether writing the declared value here corrects drift or sets a new value.
    pub(super) fn change(&self, at: &FieldCursor<'_>) -> FieldAction {
        let settled = self.settings.evidence != Evidence::Values;
        let drifted = if at.ours.is_some() { self.is_unchanged(at) } else { settled || !at.others.is_empty() };
        if drifted { FieldAction::Correct } else { FieldAction::Set }
    }

    /// Records a finding that calls for a write.
    pub fn act(&mut self, at: &FieldCursor<'_>, action: FieldAction, declared: Option<&Value>, live: Option<&Value>) {
        self.needs_write = true;
        self.note(at, action, declared, live);
    }

    pub(super) fn note(
        &mut self,
        at: &FieldCursor<'_>,
        action: FieldAction,
        declared: Option<&Value>,
        live: Option<&Value>,
    ) {
        let routine = action.is_quiet() || matches!(action, FieldAction::Set | FieldAction::SetOnce);
        if (routine && !self.settings.verbose) || at.is_key() {
            return;
        }
        let others: BTreeSet<String> = at.holders().map(str::to_owned).collect();
        self.findings.push(Finding {
            path: at.path(),
            action,
            declared: declared.cloned(),
            live: live.cloned(),
            ours: at.is_ours(),
            others: others.into_iter().collect(),
            rule: at.rules.ignored.or(at.rules.dividing()).cloned(),
            meaning: [declared, live].iter().map(|value| value.map(|value| meaning(value, at.schema))).collect(),
        });
    }

    /// The value to send for a declared field, unless we yield it.
    pub(super) fn claim(&mut self, at: &FieldCursor<'_>, declared: &Value, live: Option<&Value>) -> Option<Value> {
        let held = at.ours.is_some();
        if let Some(live) = live.filter(|live| self.is_filled_in(at, declared, live)) {
            // Holding it too is what tells a later plan that it is in sync.
            self.needs_write |= !held;
            self.note(at, FieldAction::InSync, Some(declared), Some(live));
            return Some(live.clone());
        }
        // A missing map entry differs from an empty one, though a missing struct field does not.
        let comparable = live.is_some() || at.above().is_some_and(|above| above.schema.is_struct());
        let agrees = (held && self.is_unchanged(at)) || (comparable && same(declared, live, at.schema));
        // The server does not reliably record who holds an empty collection.
        if agrees && (held || is_empty_collection(declared)) {
            self.note(at, FieldAction::InSync, Some(declared), live);
        } else if agrees && live.is_some() {
            self.act(at, FieldAction::Claim, Some(declared), live);
        } else if live.is_some() && !at.others.is_empty() {
            return self.contest(at, self.conflict_policy_at(at), declared, live);
        } else {
            self.act(at, self.change(at), Some(declared), live);
        }

        if at.others.is_empty() {
            return Some(declared.clone());
        }
        // The server compares values literally, so co-owning a field without a conflict needs the live spelling.
        self.force |= live.is_none() && is_zero(declared);
        Some(live.unwrap_or(declared).clone())
    }

    fn is_filled_in(&self, at: &FieldCursor<'_>, declared: &Value, live: &Value) -> bool {
        let Settings { keep_live, filled, .. } = self.settings;
        keep_live != KeepLive::All && is_blank(declared) && !is_zero(live) && filled.contains(&at.path())
    }

    pub(super) fn conflict_policy_at(&self, at: &FieldCursor<'_>) -> ConflictPolicy {
        self.settings.conflict_rules.toward(at.holders(), at.is_under("status"))
    }

    /// The same, where another manager holds a different value.
    pub(super) fn contest(
        &mut self,
        at: &FieldCursor<'_>,
        policy: ConflictPolicy,
        wanted: &Value,
        live: Option<&Value>,
    ) -> Option<Value> {
        match policy {
            ConflictPolicy::Force => {
                self.force = true;
                self.act(at, self.change(at), Some(wanted), live);
            }
            ConflictPolicy::Fail => self.note(at, FieldAction::Conflict, Some(wanted), live),
            ConflictPolicy::Yield => self.note(at, FieldAction::Yielded, Some(wanted), live),
        }
        (policy != ConflictPolicy::Yield).then(|| wanted.clone())
    }

    /// A JSON patch for what the apply cannot do. It removes what is abandoned, and empties maps: an apply that
    /// takes the last field out of one leaves `null`, which a custom resource refuses or keeps.
    pub fn first_patch(&self, live: &Value) -> Option<Value> {
        let replace = |path: &str, value| json!({"op": "replace", "path": path, "value": value});
        let emptied = self.emptied.iter().filter(|_| !GroupKind::of(live).is_built_in());
        let mut patch: Vec<Value> = emptied.filter_map(|path| Some(replace(&path.pointer(live)?, json!({})))).collect();
        patch.extend(
            self.abandoned.iter().filter_map(|path| Some(json!({"op": "remove", "path": path.pointer(live)?}))),
        );
        if patch.is_empty() {
            return None;
        }
        patch.push(replace("/metadata/resourceVersion", live.resource_version().into()));
        Some(patch.into())
    }
}
