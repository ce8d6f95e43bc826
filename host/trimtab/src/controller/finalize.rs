//! The end of a parent that holds our finalizer.

use serde_json::Value;
use trimtab_plan::{DeletionPolicy, Object, Problem, Reason, is_orphaned, is_removable, marks};
use trimtab_sandbox::Hook;

use super::evaluate::Output;
use super::reconcile::{Report, Work};

impl Work<'_> {
    /// Returns whether the parent has been let go.
    pub async fn finalize(&self, report: &mut Report) -> Result<bool, Problem> {
        let (policy, parent, live) = (self.policy(), &self.view.parent, &self.view.live);
        let deleted = parent.object.is_terminating();
        let skipped = parent.object.flag(marks::SKIP_FINALIZE);
        // If the host was down during an orphan deletion, only the dependents still show it.
        let orphaning = deleted
            && (self.memory.lock().orphaning || live.values().any(|object| is_orphaned(policy, parent, object)));

        let holds = self.view.revision.holds(&parent.object);
        if let Some(hooks) = self.external_hooks() {
            if !skipped {
                self.delete_external(&hooks)
                    .await
                    .inspect_err(|_| report.wishes.failure_reason = hooks.failure_reason.lock().take())?;
            }
        } else if (self.has_finalize_hook || (deleted && self.reconciles_terminating())) && !skipped {
            let hook = if self.has_finalize_hook { Hook::Finalize } else { Hook::Reconcile };
            let called = self.call_for_the_end(hook, orphaning, report).await;
            if self.has_finalize_hook || !holds {
                if !called? {
                    return Ok(false);
                }
            } else if called != Ok(true) {
                // Our finalizer is there for the dependents, and does not wait for this handler.
                self.retry();
            }
        }
        if !holds {
            return Ok(true);
        }
        if !orphaning {
            self.blind_spot().filter(|_| !skipped).map_or(Ok(()), Err)?;
            // The garbage collector sees to those with an owner reference, once the parent is gone.
            let ours_to_remove = live.iter().filter(|(id, object)| {
                !(object.is_terminating() || deleted && parent.can_own(id))
                    && is_removable(policy, parent, object).is_some_and(|policy| policy != DeletionPolicy::Retain)
            });
            let problems = self.delete_all(ours_to_remove.map(|(_, object)| object).collect()).await;
            if !problems.is_empty() && !skipped {
                report.summary.problems.extend(problems);
                return Ok(false);
            }
        }
        if !deleted {
            self.withdraw().await?;
            if self.policy().external.is_some() {
                self.store_claim(None, &mut Value::Null, &Value::Null).await?;
            }
        }
        self.set_finalizer(false).await.map(|()| true)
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
