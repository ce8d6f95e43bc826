//! The end of a parent: the plugin's last call, the dependents that the garbage collector will not delete, and the
//! finalizer.

use serde_json::Value;
use trimtab_contract::{Cause, Hook};
use trimtab_plan::{
    DeletionPolicy, GroupKind, Object, ObjectId, Problem, Propagation, Reason, annotations, is_removable, is_shared_by,
    is_unproven, marks, propagation_shown_by, text,
};

use super::call::Caller;
use super::dependents::DependentWriter;
use super::external::{self, CANNOT_TELL, Claims};
use super::parent_fields::FieldWriter;
use super::prune::UNPROVEN;
use super::shares::{self, Parting};
use super::target::Clients;
use crate::context::Context;
use crate::problems::unavailable;
use crate::report::Progress;
use crate::reporter::{EventReason, Reporter};

pub struct Finalizer<'a> {
    pub clients: Clients<'a>,
    pub caller: &'a Caller<'a>,
    pub dependents: &'a DependentWriter<'a>,
    pub claims: &'a Claims<'a>,
    /// Why there may be dependents that the host has not heard of.
    pub unlisted: Option<&'a Problem>,
}

impl Finalizer<'_> {
    /// Returns whether the parent has been released.
    pub async fn finalize(&self, cause: Cause, call: Option<Hook>, progress: &mut Progress) -> Result<bool, Problem> {
        let Clients { context, parent, deleter, schedule, .. } = self.clients;
        let (object, propagation) = (&context.parent.object, self.propagation(context.live.values()));
        let (holds, skipped) = (context.policy().holds(object), object.flag(marks::SKIP_FINALIZE));
        match (call.filter(|_| !(holds && self.dependents.pruner.awaits_teardown())), self.caller.plugin.external()) {
            (None, _) => {}
            (_, Some(plugin)) => external::delete(self.clients, self.claims, plugin, propagation, progress).await?,
            (Some(Hook::Reconcile), _) if holds => {
                // Our finalizer is there for the dependents, and does not wait for a plugin that has its own.
                if self.call(Hook::Reconcile, cause, propagation, progress).await != Ok(true) {
                    schedule.retry();
                }
            }
            (Some(hook), _) => {
                if !self.call(hook, cause, propagation, progress).await? {
                    return Ok(false);
                }
                // Taking the finalizer off cannot be undone, so the reads that led to it are confirmed. A request
                // that failed does not count, since the plugin has said that it is done.
                context.requests.clear();
                deleter.confirmer.confirm(&mut Vec::from_iter(holds.then_some(object))).await?;
            }
        }
        if !holds {
            return Ok(true);
        }
        // What follows rests on the server's own answers, and no longer on what the call read.
        context.reads.clear();
        context.requests.clear();
        let disposed = self.dispose_of_dependents(skipped).await;
        let (problems, deferred) = disposed.unwrap_or_else(|problem| (vec![problem], Vec::new()));
        if !(skipped || problems.is_empty() && deferred.is_empty()) {
            progress.summary.tear_down(deferred);
            progress.summary.problems.extend(problems);
            return Ok(false);
        }
        if cause == Cause::Unmatched {
            FieldWriter::of(parent).withdraw().await?;
            if context.policy().external.is_some() {
                self.claims.remove().await?;
            }
        }
        parent.set_finalizer(false).await.map(|()| true)
    }

    /// Returns false if a write has failed, which `progress` tells.
    async fn call(
        &self,
        hook: Hook,
        cause: Cause,
        propagation: Propagation,
        progress: &mut Progress,
    ) -> Result<bool, Problem> {
        let Clients { context, parent, reporter, .. } = self.clients;
        let Some(desired) = self.caller.call(hook, cause, progress).await? else { return Ok(true) };
        progress.users = context.bound.user_rules(&context.parent).await?;
        // An apply would give orphaned dependents their owner back, or fight a foreground deletion.
        let applies = propagation != Propagation::Orphan && !context.parent.object.has_finalizer("foregroundDeletion");
        if applies && !self.clients.deleter.confirmer.is_parent_gone {
            self.dependents.apply(&desired, progress).await;
        }
        if !progress.followup.finished {
            let caveat =
                if applies { "" } else { ", and its output is not applied in an orphan or foreground deletion" };
            return Err(Reason::Waiting.because(format!("the plugin's finalize is not done{caveat}")));
        }
        if !progress.has_failed_write() {
            FieldWriter::of(parent).write(progress).await;
            reporter.record_success(progress);
        }
        Ok(!progress.has_failed_write())
    }

    fn propagation<'v>(&self, dependents: impl Iterator<Item = &'v Value>) -> Propagation {
        let (policy, parent) = (self.clients.context.policy(), &self.clients.context.parent);
        match policy.propagation(&parent.object) {
            _ if !parent.object.is_terminating() => Propagation::Cascade,
            Propagation::Unknown => propagation_shown_by(policy, parent, dependents),
            known => known,
        }
    }

    /// Releases those that are to stay, and deletes those that the garbage collector will not, or not in order.
    /// Returns the problems, and the deletions that wait for others.
    async fn dispose_of_dependents(&self, skipped: bool) -> Result<(Vec<Problem>, Vec<String>), Problem> {
        let (Clients { context, reporter, deleter, stashes, .. }, retainer) = (self.clients, self.dependents.retainer);
        let (policy, parent) = (context.policy(), &context.parent);
        let read = async {
            context.watch_error().or_else(|| self.unlisted.cloned()).map_or(Ok(()), Err)?;
            await_unserved_kinds(context, reporter).await?;
            deleter.confirmer.dependents_now().await
        };
        let live = match read.await {
            Err(_) if skipped => context.live.values().cloned().collect(),
            live => live?,
        };
        let propagation = self.propagation(live.iter());
        let mut problems = retainer.retain(&live, propagation != Propagation::Cascade).await;
        let is_leaving = |object: &&Value| {
            is_removable(policy, parent, object).is_some_and(|policy| policy != DeletionPolicy::Retain)
                && !retainer.is_instructed_beyond(object, DeletionPolicy::WithParent)
        };
        let leaving = Vec::from_iter(live.iter().filter(is_leaving));
        let is_collected = |object: &Value| {
            parent.object.is_terminating()
                && parent.can_own(&ObjectId::of(object))
                && !is_shared_by(policy, parent, object)
        };
        let remaining = leaving.iter().copied().filter(|object| !object.is_terminating());
        let doomed = Vec::from_iter(remaining.clone().filter(|object| !is_collected(object)));
        // In these cases the garbage collector is at work already, or nothing may wait.
        let is_rushed =
            skipped || deleter.confirmer.is_parent_gone || parent.object.has_finalizer("foregroundDeletion");
        let mut deferred = Vec::new();
        let takes_all = propagation == Propagation::Cascade && !annotations::retains(&parent.object);
        self.tell_of_unfinished_replacements(!takes_all);
        problems.extend(Box::pin(self.end_patches(propagation, takes_all)).await);
        match propagation {
            Propagation::Cascade if !is_rushed && !self.dependents.pruner.waits(&leaving).is_empty() => {
                self.dependents.pruner.await_teardown(&leaving);
                // All of them, since one that the host waits for may itself wait for any other, as a claim for its pods.
                let due = remaining.collect();
                let done = self.dependents.pruner.delete_in_order(due, leaving, &[], DeletionPolicy::WithParent).await;
                problems.extend(done.0);
                deferred = done.1;
                problems.extend(stashes.delete(|_| takes_all).await.err());
            }
            Propagation::Cascade => {
                problems.extend(deleter.delete_all(doomed, DeletionPolicy::WithParent).await);
                problems.extend(stashes.delete(|_| takes_all).await.err());
            }
            Propagation::Unknown if !doomed.is_empty() => {
                let kept = text::first_few(doomed.iter().map(|object| ObjectId::of(object).shown_to(&parent.id)), ", ");
                reporter.warn(EventReason::Kept, format!("{kept} stay: {CANNOT_TELL}"));
            }
            _ => {}
        }
        let has_owner = |object: &Value| {
            object.metadata()["ownerReferences"].items().iter().any(|owner| owner["uid"] == parent.object.uid())
        };
        let is_left =
            |object: &&Value| is_unproven(policy, parent, object) && !(is_collected(object) && has_owner(object));
        for object in live.iter().filter(is_left).filter(|_| propagation != Propagation::Orphan) {
            reporter
                .warn(EventReason::Kept, format!("{} stays: {UNPROVEN}", ObjectId::of(object).shown_to(&parent.id)));
        }
        if skipped || (problems.is_empty() && deferred.is_empty()) {
            problems.extend(Box::pin(self.end_shares(&live, takes_all)).await);
        }
        Ok((problems, deferred))
    }

    /// Comes after the deletions, which take the objects in which the parent had the last share.
    async fn end_shares(&self, live: &[Value], withdraws: bool) -> Vec<Problem> {
        let (context, mut problems) = (self.clients.context, Vec::new());
        let parting = if withdraws { Parting::Withdraws } else { Parting::Keeps };
        for object in live.iter().filter(|object| is_shared_by(context.policy(), &context.parent, object)) {
            // A mistake in an annotation does not keep a parent from going.
            let users = context.bound.user_rules(&context.parent).await.unwrap_or_default();
            problems.extend(shares::leave(&self.clients, &users, object, parting).await.err());
        }
        problems
    }

    /// Comes before the deletions, since a patch may name a dependent.
    async fn end_patches(&self, propagation: Propagation, withdraws: bool) -> Vec<Problem> {
        let (Clients { context, reporter, .. }, patcher) = (self.clients, self.dependents.patcher);
        patcher.tell_of_abandoned();
        let patched = text::first_few(patcher.known().keys().map(|id| id.shown_to(&context.parent.id)), ", ");
        if propagation == Propagation::Unknown && !patched.is_empty() {
            reporter.warn(EventReason::Kept, format!("the patch of {patched} stays: {CANNOT_TELL}"));
        }
        patcher.end_all(!withdraws).await
    }

    /// Says what a replacement leaves behind if the parent goes in the middle of it.
    fn tell_of_unfinished_replacements(&self, copies_stay: bool) {
        let Clients { context, reporter, stashes, .. } = self.clients;
        let shown = |object: &Value| ObjectId::of(object).shown_to(&context.parent.id);
        let warn = |old: &Value, rest: &str| {
            reporter.warn(EventReason::Kept, format!("{} was being replaced, and {rest}", shown(old)));
        };
        let mut replaced = self.dependents.predecessors();
        for stash in stashes.all() {
            if copies_stay {
                warn(&stash.copy, &format!("its values stay in {}", shown(&stash.holder)));
            }
            replaced.push(stash.copy.into());
        }
        for old in replaced.iter().filter(|old| GroupKind::of(old).is("apps", "StatefulSet")) {
            warn(old, "the pods that it orphaned stay");
        }
    }
}

/// A kind that is not served has no objects if it is not installed, but may have if its CRD is still there.
async fn await_unserved_kinds(context: &Context, reporter: &Reporter<'_>) -> Result<(), Problem> {
    let (bound, cluster) = (&context.bound, &context.bound.cluster);
    let unwatched = bound.policy.dependents.iter().filter(|kind| bound.dependents_of(&kind.kind).is_none());
    for kind in unwatched.filter(|kind| kind.deletion_policy != DeletionPolicy::Retain).map(|kind| &kind.kind) {
        let failed = |error| unavailable(&format!("look up {kind}"), &error);
        let is_defined = match cluster.is_defined(kind).await {
            Err(error) if error.code() == Some(403) => None,
            found => Some(found.map_err(failed)?),
        };
        if is_defined == Some(true) || cluster.discovery.in_any_version(kind).await.map_err(failed)?.is_some() {
            cluster.discovery.nudge();
            let message = format!("{kind} is not served, and may have dependents to remove");
            return Err(Reason::Waiting.because(message).retried());
        }
        if is_defined.is_none() {
            let why = "it is not served, and the host may not read CRDs to see whether it is installed";
            reporter.warn(EventReason::Kept, format!("any dependent of the kind {kind} stays: {why}"));
        }
    }
    Ok(())
}
