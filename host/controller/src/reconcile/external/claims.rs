//! Keeps the record on the parent that says which resource is its own.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_plan::external::OwnershipRecord;
use trimtab_plan::{Finding, Object, Problem, Reason, marks, parent_finalizer_patch};

use crate::context::Context;
use crate::memory::ExternalMemory;
use crate::reconcile::parent::{ParentClient, guarded};
use crate::reporter::Reporter;

pub struct Claims<'a> {
    pub context: &'a Context,
    pub parent: &'a ParentClient<'a>,
    pub reporter: &'a Reporter<'a>,
    pub memory: &'a Mutex<ExternalMemory>,
}

impl Claims<'_> {
    pub fn current(&self) -> Option<OwnershipRecord> {
        let remembered = &mut self.memory.lock().claim;
        *remembered = self.parent.with_latest(|parent| OwnershipRecord::of(parent, remembered.as_ref()));
        remembered.clone()
    }

    /// Stores the claim, the finalizer and the spec in one write, if the parent is still as it was `seen`.
    pub async fn store(&self, claim: OwnershipRecord, seen: &Value, spec: &Value) -> Result<(), Problem> {
        let is_as_seen = AtomicBool::new(false);
        let patch = |live: &Value| {
            let is_due = live["spec"] == seen["spec"]
                && live.metadata()["annotations"] == seen.metadata()["annotations"]
                && !live.is_terminating();
            is_as_seen.store(is_due, Ordering::Relaxed);
            is_due.then(|| self.patch(live, Some((&claim, spec))))
        };
        if !(self.parent.patch(patch).await? && is_as_seen.into_inner()) {
            return Err(Reason::Waiting.because("the parent has changed meanwhile"));
        }
        self.reporter.detail(|details| {
            let path = "spec".parse().ok().filter(|_| *spec != seen["spec"]);
            details.parent_findings.extend(path.map(|path| Finding::change(path, Some(spec), &seen["spec"])));
        });
        self.memory.lock().claim = Some(claim);
        Ok(())
    }

    /// Takes the claim and the finalizer away in one write.
    pub async fn remove(&self) -> Result<(), Problem> {
        self.parent.patch(|live| Some(self.patch(live, None))).await?;
        self.memory.lock().claim = None;
        Ok(())
    }

    fn patch(&self, live: &Value, stored: Option<(&OwnershipRecord, &Value)>) -> Value {
        let mut edited = live.clone();
        if let Some((_, spec)) = stored {
            edited["spec"] = spec.clone();
        }
        let claim = stored.map(|(claim, _)| json!(claim).to_string());
        let annotation = json!({"metadata": {"annotations": {marks::CLAIM: claim}}});
        let finalizers = parent_finalizer_patch(live, &self.context.policy().finalizers, stored.is_some());
        finalizers.iter().chain([&annotation]).for_each(|patch| json_patch::merge(&mut edited, patch));
        guarded(json_patch::diff(live, &edited).iter().map(|step| json!(step)), live)
    }
}
