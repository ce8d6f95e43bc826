//! The result of a reconcile, and the parent's conditions that report it.

use std::fmt;

use serde_json::{Value, json};

use crate::{FieldAction, Finding, Problem, Readiness, Reason, text};

const MAX_MESSAGE_BYTES: usize = 4096;
const READY_REASONS: [&str; 3] = ["DependentsReady", "DependentsNotReady", "NotSynced"];
/// The condition that a parent has only while it is retained. An admission policy waits for it.
pub const RETAINED: &str = "DependentsRetained";

/// The reasons of the `Drifted` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriftReason {
    NoDrift,
    Ignored,
    Yielded,
}

impl fmt::Display for DriftReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub problems: Vec<Problem>,
    /// Sorted by their places in the output.
    unready: Vec<(usize, String)>,
    pub(crate) held_prunes: String,
    /// Deletions that wait for their turn, which is no problem.
    pub deferred: Vec<String>,
    /// False if no dependent was compared. `Drifted` then stays as it is.
    pub drift_is_known: bool,
    /// An annotation on the parent retains its dependents, and none has its owner reference any more.
    pub is_retained: bool,
    /// The server refuses the status with the host's conditions in it, so they are left out.
    pub conditions_are_refused: bool,
    ignored: Vec<String>,
    yielded: Vec<String>,
}

impl From<Problem> for Summary {
    fn from(problem: Problem) -> Self {
        Self { problems: vec![problem], ..Self::default() }
    }
}

impl Summary {
    pub fn add_drift(&mut self, shown: &str, findings: &[Finding]) {
        for finding in findings {
            match finding.action {
                FieldAction::Drifted => self.ignored.push(format!("{shown} {}", finding.path)),
                FieldAction::Yielded => {
                    self.yielded.push(format!("{shown} {} (yielded to {})", finding.path, finding.rivals()))
                }
                _ => {}
            }
        }
    }

    /// `place` is that of the object in the output.
    pub fn set_readiness(&mut self, place: usize, shown: &str, readiness: &Readiness) {
        let at = self.unready.partition_point(|(known, _)| *known < place);
        let is_known = self.unready.get(at).is_some_and(|(known, _)| *known == place);
        let new = match readiness {
            Readiness::Ready => None,
            Readiness::Pending(why) | Readiness::Failed(why) => Some((place, format!("{shown} {why}"))),
        };
        self.unready.splice(at..at + usize::from(is_known), new);
    }

    /// The objects that are not ready, as `Ready` names them.
    pub fn unready(&self) -> String {
        text::line(&text::first_few(self.unready.iter().map(|(_, why)| why), "; "), MAX_MESSAGE_BYTES)
    }

    pub fn reason(&self) -> Reason {
        self.problems.iter().map(|problem| problem.reason).min().unwrap_or(Reason::Synced)
    }

    pub fn is_ready(&self) -> bool {
        self.problems.is_empty() && self.unready.is_empty()
    }

    /// Why the parent is not `Ready`.
    pub fn why_unready(&self) -> Option<String> {
        Some(self.message()).filter(|_| !self.problems.is_empty()).or_else(|| Some(self.unready.first()?.1.clone()))
    }

    /// Takes out the problem of one object, and that it is not ready.
    pub fn excuse(&mut self, shown: &str, problem: &Problem) {
        self.problems.retain(|other| other != problem);
        self.unready.retain(|(_, why)| !why.starts_with(&format!("{shown} ")));
    }

    pub fn message(&self) -> String {
        let mut problems: Vec<&Problem> = self.problems.iter().collect();
        problems.sort_by_key(|problem| problem.reason);
        problems.dedup();
        let told = text::first_few(problems.iter().map(|problem| problem.message.clone()), "; ");
        let mut message = text::line(&told, MAX_MESSAGE_BYTES - 1024);
        if !self.held_prunes.is_empty() {
            message += &text::line(&format!("; not pruned meanwhile: {}", self.held_prunes), 1024);
        }
        if !self.deferred.is_empty() && self.problems.is_empty() {
            message += &text::line(&text::first_few(self.deferred.iter().cloned(), "; "), 1024);
        }
        message
    }

    /// Notes that the parent's dependents are being taken down, so that it is no longer ready.
    pub fn tear_down(&mut self, deferred: Vec<String>) {
        (self.unready, self.deferred) = (vec![(0, "the dependents are being deleted".into())], deferred);
    }

    /// The reason and message of `Drifted`, if this reconcile could tell.
    pub fn drift(&self) -> Option<(DriftReason, String)> {
        let reason = match (self.yielded.is_empty(), self.ignored.is_empty()) {
            (false, _) => DriftReason::Yielded,
            (true, false) => DriftReason::Ignored,
            (true, true) => DriftReason::NoDrift,
        };
        let fields = text::first_few(self.yielded.iter().chain(&self.ignored).cloned(), ", ");
        self.drift_is_known.then(|| (reason, text::line(&fields, MAX_MESSAGE_BYTES)))
    }

    /// The host's conditions, without times or generations.
    pub(crate) fn conditions(&self) -> Vec<Value> {
        let condition = |kind: &str, holds: bool, reason: &str, message: String| {
            let status = if holds { "True" } else { "False" };
            json!({"type": kind, "status": status, "reason": reason, "message": message})
        };
        let synced = self.problems.is_empty();
        let [all_ready, not_ready, not_synced] = READY_REASONS;
        let unready = self.unready();
        let ready = match (synced, unready.is_empty()) {
            (false, _) => condition("Ready", false, not_synced, format!("Synced is False: {}", self.reason())),
            (true, false) => condition("Ready", false, not_ready, unready),
            (true, true) => condition("Ready", true, all_ready, String::new()),
        };
        let drifted = self
            .drift()
            .map(|(reason, message)| condition("Drifted", !message.is_empty(), &reason.to_string(), message));
        [condition("Synced", synced, &self.reason().to_string(), self.message()), ready]
            .into_iter()
            .chain(drifted)
            .chain(self.is_retained.then(|| condition(RETAINED, true, "Retained", String::new())))
            .collect()
    }
}

/// Whether the host, and not the plugin, made this condition.
pub(crate) fn is_hosts(condition: &Value) -> bool {
    let kind = &condition["type"];
    kind == "Synced"
        || kind == "Drifted"
        || kind == RETAINED
        || (kind == "Ready" && READY_REASONS.iter().any(|reason| condition["reason"] == *reason))
}
