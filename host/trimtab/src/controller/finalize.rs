//! The end of a parent that holds our finalizer.

use serde_json::Value;
use trimtab_plan::{
    DeletionPolicy, Object, ObjectId, Problem, Propagation, Reason, annotations, is_removable, marks,
    propagation_shown_by, text,
};
use trimtab_sandbox::Hook;

use super::evaluate::{Output, unavailable};
use super::reconcile::{Report, Work};
use crate::cluster::{Url, guess_plural};

pub(super) const CANNOT_TELL: &str = "the host cannot tell whether the parent was deleted with --cascade=orphan";

impl Work<'_> {
    /// Returns whether the parent has been let go.
    pub async fn finalize(&self, report: &mut Report) -> Result<bool, Problem> {
        let parent = &self.view.parent.object;
        let (deleted, skipped) = (parent.is_terminating(), parent.flag(marks::SKIP_FINALIZE));
        let holds = self.view.revision.holds(parent);
        if let Some(hooks) = self.external_hooks() {
            if !skipped {
                self.delete_external(&hooks, self.propagation(self.view.live.values()))
                    .await
                    .inspect_err(|_| report.wishes.failure_reason = hooks.failure_reason.lock().take())?;
            }
        } else if (self.has_finalize_hook || (deleted && self.reconciles_terminating())) && !skipped {
            let hook = if self.has_finalize_hook { Hook::Finalize } else { Hook::Reconcile };
            let orphaning = self.propagation(self.view.live.values()) == Propagation::Orphan;
            let called = self.call_for_the_end(hook, orphaning, report).await;
            if self.has_finalize_hook || !holds {
                if !called? {
                    return Ok(false);
                }
                // The hook's word that it is done is as final as a deletion.
                self.confirm(&mut Vec::from_iter(holds.then_some(parent))).await?;
            } else if called != Ok(true) {
                // Our finalizer is there for the dependents, and does not wait for this handler.
                self.retry();
            }
        }
        if !holds {
            return Ok(true);
        }
        // What follows rests on the server's own answers, and no longer on what the call read.
        self.view.reads.clear();
        let problems = self.dispose_of_dependents(skipped).await.unwrap_or_else(|problem| vec![problem]);
        if !problems.is_empty() && !skipped {
            report.summary.problems.extend(problems);
            return Ok(false);
        }
        if !deleted {
            self.withdraw().await?;
            if self.policy().external.is_some() {
                self.store_claim(None, &mut Value::Null, &Value::Null).await?;
            }
        }
        self.set_finalizer(false).await.map(|()| true)
    }

    fn propagation<'v>(&self, dependents: impl Iterator<Item = &'v Value>) -> Propagation {
        let parent = &self.view.parent;
        match self.view.revision.propagation(&parent.object) {
            _ if !parent.object.is_terminating() => Propagation::Cascade,
            Propagation::Unknown => propagation_shown_by(self.policy(), parent, dependents),
            known => known,
        }
    }

    /// Cuts loose those that are to stay, and deletes those that the garbage collector will not.
    async fn dispose_of_dependents(&self, skipped: bool) -> Result<Vec<Problem>, Problem> {
        let (policy, parent) = (self.policy(), &self.view.parent);
        let read = async {
            self.blind_spot().map_or(Ok(()), Err)?;
            self.await_unserved_kinds().await?;
            self.view.dependents_now().await
        };
        let live = match read.await {
            Err(_) if skipped => self.view.live.values().cloned().collect(),
            live => live?,
        };
        let propagation = self.propagation(live.iter());
        let mut problems = self.retain(&live, propagation != Propagation::Cascade).await;
        let is_ours_to_remove = |object: &&Value| {
            !(object.is_terminating() || parent.object.is_terminating() && parent.can_own(&ObjectId::of(object)))
                && is_removable(policy, parent, object).is_some_and(|policy| policy != DeletionPolicy::Retain)
                && !self.is_instructed_beyond(object, DeletionPolicy::WithParent)
        };
        let doomed = Vec::from_iter(live.iter().filter(is_ours_to_remove));
        let takes_all = propagation == Propagation::Cascade && !annotations::retains(&parent.object);
        self.tell_of_unfinished_replacements(!takes_all);
        match propagation {
            Propagation::Cascade => {
                problems.extend(self.delete_all(doomed, DeletionPolicy::WithParent).await);
                problems.extend(self.drop_stashes(|_| takes_all).await.err());
            }
            Propagation::Unknown if !doomed.is_empty() => {
                let kept = text::first_few(doomed.iter().map(|object| ObjectId::of(object).shown_to(&parent.id)), ", ");
                self.warn("Kept", &format!("{kept} stay: {CANNOT_TELL}"));
            }
            _ => {}
        }
        Ok(problems)
    }

    /// A kind that is not served has no objects if it is not installed, but may have if its CRD is still there.
    async fn await_unserved_kinds(&self) -> Result<(), Problem> {
        let (revision, cluster) = (&self.view.revision, &self.view.revision.cluster);
        let unwatched = self.policy().dependents.iter().filter(|kind| revision.dependents_of(&kind.kind).is_none());
        for kind in unwatched.filter(|kind| kind.deletion_policy != DeletionPolicy::Retain).map(|kind| &kind.kind) {
            let failed = |error| unavailable(&format!("look up {kind}"), &error);
            let name = format!("{}.{}", guess_plural(&kind.kind), kind.group);
            let url = Url::group("apiextensions.k8s.io/v1").segment("customresourcedefinitions").segment(&name);
            let is_defined = match cluster.api.get::<serde::de::IgnoredAny>(&url).await {
                Err(error) if error.code() == Some(403) => false,
                found => found.map_err(failed)?.is_some(),
            };
            if is_defined || cluster.catalog.in_any_version(kind).await.map_err(failed)?.is_some() {
                cluster.catalog.nudge();
                return Err(Reason::Waiting
                    .because(format!("{kind} is not served, and may have dependents to remove"))
                    .retried());
            }
        }
        Ok(())
    }

    /// Returns false if a write has failed, which the report tells.
    async fn call_for_the_end(&self, hook: Hook, orphaning: bool, report: &mut Report) -> Result<bool, Problem> {
        let parent = &self.view.parent.object;
        let desired = match self.call(hook, if parent.is_terminating() { "Deleted" } else { "Unmatched" }, report).await
        {
            Output::Done => return Ok(true),
            Output::Stopped(problem) => return Err(problem),
            Output::Objects(desired) => desired,
        };
        report.users = self.view.user_rules().await?;
        // An apply would give orphaned dependents their owner back, or fight a foreground deletion.
        let applies = !orphaning && !parent.has_finalizer("foregroundDeletion");
        if applies {
            self.apply(&desired, report).await;
        }
        if !report.wishes.finished {
            let caveat =
                if applies { "" } else { ", and its output is not applied in an orphan or foreground deletion" };
            return Err(Reason::Waiting.because(format!("the plugin's finalize is not done{caveat}")));
        }
        if !report.has_failed_write() {
            self.write_parent(report).await;
            self.record_success(report);
        }
        Ok(!report.has_failed_write())
    }
}
