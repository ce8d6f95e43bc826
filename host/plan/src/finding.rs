//! What the planner found at one field, and why it acts as it does.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::{Path, Problem, Reason, Rule, canonical, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldAction {
    InSync,
    /// The field is new, or its declared value is.
    Set,
    /// Someone changed, removed or reordered it, and it is put back.
    Correct,
    /// It has the declared value, but our manager does not hold it yet.
    Claim,
    /// It is no longer declared, and goes.
    Remove,
    /// It is no longer declared, and stays because another manager holds it too.
    Release,
    Conflict,
    Yielded,
    /// An ignored field gets its first value.
    SetOnce,
    /// An ignored field differs from its declaration.
    Drifted,
    /// An ignored field is left as it is, with nothing to report.
    Ignored,
}

impl FieldAction {
    pub fn writes(self) -> bool {
        matches!(self, Self::Set | Self::Correct | Self::Claim | Self::Remove | Self::Release | Self::SetOnce)
    }

    pub(crate) fn is_quiet(self) -> bool {
        matches!(self, Self::InSync | Self::Ignored)
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub path: Path,
    pub action: FieldAction,
    pub declared: Option<Value>,
    pub live: Option<Value>,
    /// Whether our manager holds the field.
    pub ours: bool,
    /// The other managers that hold it.
    pub others: Vec<String>,
    pub rule: Option<Rule>,
    /// The declared and live values, with quantities and numbers in canonical form.
    pub(crate) meaning: Value,
}

impl Finding {
    /// A field that a patch sets, or without a `declared` value removes.
    pub fn change(path: Path, declared: Option<&Value>, live: &Value) -> Self {
        Self {
            path,
            action: if declared.is_some() { FieldAction::Set } else { FieldAction::Remove },
            declared: declared.cloned(),
            live: Some(live.clone()),
            ours: false,
            others: Vec::new(),
            rule: None,
            meaning: Value::Null,
        }
    }

    /// Equal for two findings of the same difference, however it is spelt.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.path, canonical::text(&self.meaning)).hash(&mut hasher);
        hasher.finish()
    }

    /// Whether it shows in `Drifted`.
    pub fn is_drift(&self) -> bool {
        matches!(self.action, FieldAction::Drifted | FieldAction::Yielded)
    }

    /// Whether the write undoes what another manager did.
    pub fn is_repair(&self) -> bool {
        matches!(self.action, FieldAction::Correct | FieldAction::Claim)
    }

    /// Labels and annotations are never immutable.
    pub fn changes_more_than_metadata(&self) -> bool {
        self.action.writes() && !self.path.starts_with(&["metadata"])
    }

    pub fn is_condition(&self) -> bool {
        self.path.starts_with(&["status", "conditions"]) || self.path.starts_with(&["status", "observedGeneration"])
    }

    /// The other managers, for a message.
    pub fn rivals(&self) -> String {
        if self.others.is_empty() { "someone".into() } else { self.others.join(" and ") }
    }
}

/// The `FieldConflict` problem, if any of the findings is a conflict.
pub(crate) fn conflict(shown: &str, findings: &[Finding]) -> Option<Problem> {
    let conflicts = findings.iter().filter(|finding| finding.action == FieldAction::Conflict);
    let listed = text::first_few(conflicts.map(|found| format!("{} is held by {}", found.path, found.rivals())), ", ");
    (!listed.is_empty()).then(|| Reason::FieldConflict.because(format!("{shown}: {listed}")))
}
