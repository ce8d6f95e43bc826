//! How parents fare under a handler, which no dry run may call, or a plugin whose dry run may end at an action.
//! Only its real reconciles can tell.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::Key;
use trimtab_plan::{Object, ObjectId, Problem, Readiness, Reason};

use super::forecast::why_unready;
use super::side::Split;
use crate::bound_spec::BoundSpec;
use crate::conditions::{condition, is_outdated};
use crate::report::Report;

/// What the last reconcile of each parent found, under the candidate of one rollout.
#[derive(Default)]
pub struct Outcomes(Mutex<OfRollout>);

#[derive(Default)]
struct OfRollout {
    id: Option<Arc<str>>,
    unready: HashMap<Key, Option<Problem>>,
}

impl Outcomes {
    pub(crate) fn follow(&self, split: Option<&Split>) {
        let (mut known, id) = (self.0.lock(), split.map(|split| split.id.clone()));
        if known.id != id {
            *known = OfRollout { id, unready: HashMap::new() };
        }
    }

    pub(crate) fn clear(&self) {
        self.0.lock().unready.clear();
    }

    pub(crate) fn note(&self, split: &Split, parent: &Key, report: &Report) {
        let Report { progress, has_written_dependents, requeue, .. } = report;
        let summary = &progress.summary;
        let unready = why_unready(summary, progress.parent.fields()).map(|why| summary.reason().because(why));
        // It may say more when it is called again after its own write.
        let goes_on = requeue.read_own_write || split.new.has_effects();
        let unsettled = (*has_written_dependents && goes_on)
            .then(|| Reason::Waiting.because("its dependents have just been written"));
        let mut known = self.0.lock();
        if known.id.as_ref() == Some(&split.id) {
            known.unready.insert(parent.clone(), unready.or(unsettled));
        }
    }

    /// Why the parent is not ready.
    pub(super) fn of(&self, parent: &Key) -> Option<Problem> {
        let known = self.0.lock().unready.get(parent).cloned();
        known.unwrap_or_else(|| Some(Reason::Waiting.because("the new plugin has not been called for it yet")))
    }
}

/// Whether the parent is ready by its condition, or by its dependents if it has none.
pub fn shows_ready(bound: &BoundSpec, parent: &Value) -> bool {
    let ready = condition(parent, "Ready");
    if !ready.is_null() && !condition(parent, "Synced").is_null() {
        return ready["status"] == "True" && !is_outdated(parent, ready);
    }
    let mark = ObjectId::of(parent).mark();
    let mut readiness = Vec::new();
    for watches in &bound.dependents {
        let ours = watches.of_parent(&mark).into_iter().filter(|one| one.reconciler() == Some(bound.name()));
        let kind = bound.policy.dependent(&watches.info.kind);
        readiness.extend(ours.filter_map(|one| Some(kind?.readiness(&one.value()?))));
    }
    !readiness.is_empty() && readiness.iter().all(|one| !matches!(one, Readiness::Pending(_) | Readiness::Failed(_)))
}

/// Why a parent of another shard is not ready.
pub fn shown_problem(bound: &BoundSpec, parent: &Value) -> Option<Problem> {
    let synced = condition(parent, "Synced");
    let is_failing = synced["status"] == "False" && !matches!(synced["reason"].text(), "Waiting" | "Paused");
    (!shows_ready(bound, parent)).then(|| match is_failing {
        true => Reason::PluginError.because(synced["message"].text()),
        false => Reason::Waiting.because("it is not ready"),
    })
}
