//! The errors of a parent's writes, as its plugin reads them. There is no I/O here.
//!
//! An error outlasts the output that caused it. Otherwise a plugin that falls back on something else would lose its
//! reason to, and return the first thing again.

use serde_json::{Value, json};
use trimtab_plan::{ObjectId, Problem, Reason};

use crate::fingerprint;

const MAX_ERRORS: usize = 256;

#[derive(Default)]
pub struct WriteErrors {
    /// Oldest first.
    errors: Vec<WriteError>,
    /// The parent's intent that they are about.
    intent: Option<u64>,
    /// What the plugin was shown in this reconcile, if it asked.
    shown: Option<Vec<(ObjectId, Reason, bool)>>,
}

struct WriteError {
    id: ObjectId,
    /// A fingerprint of what was to be written.
    declared: u64,
    problem: Problem,
    /// The last output asked for the same.
    is_current: bool,
}

impl WriteErrors {
    /// An edit of the parent may have removed their cause.
    pub fn begin(&mut self, intent: u64) {
        if self.intent.replace(intent) != Some(intent) {
            self.errors.clear();
        }
        self.shown = None;
    }

    /// The plugin's own change to its parent is no edit.
    pub fn wrote(&mut self, intent: u64) {
        self.intent = Some(intent);
    }

    /// Call it before the writes of an output are noted.
    pub fn begin_output(&mut self) {
        self.errors.iter_mut().for_each(|error| error.is_current = false);
    }

    pub fn note(&mut self, id: &ObjectId, declared: &Value, problem: Option<&Problem>) {
        let known = self.errors.iter().position(|error| error.id == *id);
        match (problem.filter(|problem| problem.blocks_write()), known) {
            (Some(problem), _) if problem.reason.is_failure() => {
                let (id, declared, problem) = (id.clone(), fingerprint::of_fields(declared), problem.clone());
                let error = WriteError { id, declared, problem, is_current: true };
                match known {
                    Some(at) => self.errors[at] = error,
                    None => self.errors.push(error),
                }
            }
            (_, Some(at)) if self.errors[at].declared != fingerprint::of_fields(declared) => {}
            (Some(_), Some(at)) => self.errors[at].is_current = true,
            (None, Some(at)) => drop(self.errors.remove(at)),
            (_, None) => {}
        }
    }

    /// Returns whether the plugin has read something else. A new message alone does not count: each may differ.
    pub fn end(&mut self) -> bool {
        let mut excess = self.errors.len().saturating_sub(MAX_ERRORS);
        self.errors.retain(|error| {
            let goes = excess > 0 && !error.is_current;
            excess -= usize::from(goes);
            !goes
        });
        self.errors.truncate(MAX_ERRORS);
        self.shown.take().is_some_and(|shown| shown != self.outline())
    }

    pub fn show(&mut self) -> Value {
        self.shown = Some(self.outline());
        let show = |WriteError { id, problem, is_current, .. }: &WriteError| {
            json!({
                "group": id.kind.group, "kind": id.kind.kind, "namespace": id.namespace, "name": id.name,
                "reason": problem.reason.to_string(), "message": problem.message, "current": is_current,
            })
        };
        self.errors.iter().map(show).collect()
    }

    fn outline(&self) -> Vec<(ObjectId, Reason, bool)> {
        self.errors.iter().map(|error| (error.id.clone(), error.problem.reason, error.is_current)).collect()
    }
}

#[cfg(test)]
mod tests {
    use trimtab_plan::Object;

    use super::*;

    #[test]
    fn an_error_stays_until_the_same_write_works_or_the_parent_is_edited() {
        let (mut errors, id) = (WriteErrors::default(), ObjectId::from_mark("Job/shop/run").unwrap());
        let (failed, waits) = (Some(Reason::ApplyFailed), Some(Reason::Waiting));
        for (step, intent, written, current, calls_again) in [
            ("refused", 1, Some(("large", failed)), Some(true), true),
            ("again, in other words", 1, Some(("large", failed)), Some(true), false),
            ("it waits", 1, Some(("large", waits)), Some(true), false),
            ("something else works", 1, Some(("small", None)), Some(false), true),
            ("left out", 1, None, Some(false), false),
            ("it works", 1, Some(("large", None)), None, true),
            ("refused anew", 1, Some(("large", failed)), Some(true), true),
            ("edited", 2, Some(("small", None)), None, false),
        ] {
            errors.begin(intent);
            errors.show();
            errors.begin_output();
            if let Some((declared, reason)) = written {
                errors.note(&id, &declared.into(), reason.map(|reason| reason.because(step)).as_ref());
            }
            assert_eq!((errors.end(), errors.show()[0]["current"].as_bool()), (calls_again, current), "{step}");
        }
    }

    #[test]
    fn earlier_errors_make_room_for_current_ones() {
        let mut errors = WriteErrors::default();
        for names in [0..1, 1..MAX_ERRORS + 9] {
            errors.begin_output();
            for id in names.filter_map(|name| ObjectId::from_mark(&format!("Job//{name}"))) {
                errors.note(&id, &Value::Null, Some(&Reason::ApplyFailed.because("no")));
            }
            assert!(!errors.end(), "a plugin that does not read them is not called for them");
        }
        let shown = errors.show();
        assert_eq!((shown.items().len(), shown[0]["name"].text()), (MAX_ERRORS, "1"));
    }
}
