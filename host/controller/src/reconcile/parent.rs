//! Sends the planner's writes to the parent, and keeps its finalizer.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use trimtab_cluster::{ApiError, Attempt, Response, Stamp, WriteRequest, retry_on_conflict};
use trimtab_contract::Level;
use trimtab_plan::{
    Finding, Object, ParentWriter, Part, Path, Problem, Propagation, Reason, annotations, parent_finalizer_patch,
};

use super::confirm::Confirmer;
use super::schedule::Schedule;
use super::sender::Sender;
use super::unblock::mend_versions;
use crate::context::Context;
use crate::memory::ParentWrites;
use crate::plugin::{Followup, ParentChange};
use crate::problems::ever_changing;
use crate::report::Progress;
use crate::reporter::{EventReason, Reporter};
use crate::writer::ObjectWrite;

pub struct ParentClient<'a> {
    pub context: &'a Context,
    pub sender: &'a Sender<'a>,
    pub confirmer: &'a Confirmer<'a>,
    pub reporter: &'a Reporter<'a>,
    pub schedule: &'a Schedule,
    /// As in [`trimtab_plan::Abilities`].
    pub sees_own_edits: bool,
    pub memory: &'a Mutex<ParentWrites>,
    pub latest: Mutex<Latest>,
    /// The result of `hold`.
    pub held: OnceCell<Result<(), Problem>>,
}

/// The parent as a write of ours left it or found it.
#[derive(Default)]
pub struct Latest {
    object: Option<Arc<Value>>,
    /// The response to a later write, parsed only when needed.
    unparsed: Option<Response>,
    /// The server has refused a write to it as invalid.
    was_invalid: bool,
}

enum Sent {
    Written(Response),
    /// The parent had changed, and has been read again.
    Outdated,
    Gone,
}

impl ParentClient<'_> {
    /// Gives `read` the parent as this reconcile last saw it.
    pub fn with_latest<T>(&self, read: impl FnOnce(&Value) -> T) -> T {
        read(self.changed().as_deref().unwrap_or(&self.context.parent.object))
    }

    fn changed(&self) -> Option<Arc<Value>> {
        let mut latest = self.latest.lock();
        // If it cannot be parsed, the server refuses a write that is planned on the version before.
        if let Some(object) = latest.unparsed.take().and_then(|response| response.object().ok()) {
            latest.object = Some(object.into());
        }
        latest.object.clone()
    }

    /// Writes the plugin's fields and the host's conditions. Returns whether the parent has those conditions now.
    pub async fn write(&self, progress: &mut Progress) -> bool {
        let now = format!("{:.0}", jiff::Timestamp::now());
        if progress.has_failed_write() && matches!(progress.parent, ParentChange::Replace { .. }) {
            // The plugin may note in the parent that it has made an object, and never ask for it again.
            progress.parent = ParentChange::None;
        }
        if !progress.users.own.is_empty() {
            // Drift under `status` goes into a condition of the same write, so it is needed first.
            let shown = self.context.parent.id.to_string();
            for part in [Part::Main, Part::Status] {
                let findings = self.with_latest(|live| self.planner(progress, &now).plan(part, live, None).findings);
                progress.summary.add_drift(&shown, &findings);
                self.reporter.log_drift(&shown, &findings);
            }
        }
        if !self.context.policy().parent.info.status_subresource {
            agree_with_success(progress);
        }
        match self.write_part(Part::Main, &self.planner(progress, &now)).await {
            // Someone has edited the parent since the call, which causes another call.
            Ok(false) => (progress.parent, progress.followup) = (ParentChange::None, Followup::default()),
            written => progress.summary.problems.extend(written.err()),
        }

        // Before the conditions, so that whoever sees `Synced` finds it there.
        agree_with_success(progress);
        if let Some(fields) = progress.followup.status_on_success.take().filter(|_| progress.is_success()) {
            let stored = Box::pin(self.write_on_success(&fields, progress)).await;
            progress.summary.problems.extend(stored.err());
            self.reporter.detail(|details| json_patch::merge(details.parent_fields.get_or_insert_default(), &fields));
        }
        let mut written = self.write_status(progress, &now).await;
        if let Err(problem) = &written {
            progress.summary.problems.push(problem.clone());
            // The plugin's status may be the cause, and must not keep the conditions from saying so.
            if progress.parent.fields().is_some() {
                progress.parent = ParentChange::None;
                written = self.write_part(Part::Status, &self.planner(progress, &now)).await;
            }
        }
        // Last, since what goes is often the annotation that triggered the plugin, or its finalizer.
        if let ParentChange::Replace { echo, .. } = &progress.parent
            && !progress.has_failed_write()
        {
            let planner = self.planner(progress, &now);
            let removed = self.remove_fields(|live| planner.removals(echo, live)).await;
            progress.summary.problems.extend(removed.err());
        }
        if progress.is_success() && !progress.followup.removed_annotations.is_empty() {
            let (planner, keys) = (self.planner(progress, &now), &progress.followup.removed_annotations);
            let removed = Box::pin(self.remove_fields(|live| planner.annotation_removals(keys, live))).await;
            // The output may depend on them.
            self.schedule.again_if(removed == Ok(true));
            progress.summary.problems.extend(removed.clone().err());
            if removed.is_err() {
                written = self.write_status(progress, &now).await;
            }
        }
        written == Ok(true) && self.context.policy().parent.holds_synced() && !progress.summary.conditions_are_refused
    }

    async fn write_on_success(&self, fields: &Value, progress: &Progress) -> Result<bool, Problem> {
        let policy = &self.context.policy().on_success();
        let part = if policy.parent.info.status_subresource { Part::Status } else { Part::Main };
        let planner = ParentWriter { policy, fields: Some(fields), summary: None, ..self.planner(progress, "") };
        self.write_part(part, &planner).await
    }

    /// A pattern or a validation rule that refuses the host's conditions must not keep out the plugin's status.
    async fn write_status(&self, progress: &mut Progress, now: &str) -> Result<bool, Problem> {
        let occasion = Some((self.context.parent.object.metadata()["generation"].as_i64(), progress.summary.reason()));
        let mut first = None;
        progress.summary.conditions_are_refused = false;
        if self.memory.lock().refused_conditions != occasion {
            self.latest.lock().was_invalid = false;
            let written = self.write_part(Part::Status, &self.planner(progress, now)).await;
            if written.is_ok() || !self.latest.lock().was_invalid || !self.context.policy().parent.holds_conditions() {
                return written;
            }
            first = written.err();
        }
        progress.summary.conditions_are_refused = true;
        let written = self.write_part(Part::Status, &self.planner(progress, now)).await;
        progress.summary.conditions_are_refused = written.is_ok();
        self.memory.lock().refused_conditions = occasion.filter(|_| written.is_ok());
        if let (Ok(_), Some(problem)) = (&written, &first) {
            self.reporter.log(Level::Warning, &format!("leaving out the host's conditions: {}", problem.message));
        }
        written.map_err(|problem| first.unwrap_or(problem))
    }

    /// The plugin's fields that `write` would change. Conditions count only if nothing else does, since some are ours.
    pub fn moving_fields(&self, progress: &Progress) -> Vec<Path> {
        let planner = ParentWriter { verbose: true, ..self.planner(progress, "") };
        let plans = self.with_latest(|live| [Part::Main, Part::Status].map(|part| planner.plan(part, live, None)));
        let changes = plans.into_iter().flat_map(|plan| plan.findings).filter(|finding| finding.action.writes());
        let (conditions, others): (Vec<_>, Vec<_>) = changes.partition(Finding::is_condition);
        if others.is_empty() { conditions } else { others }.into_iter().map(|finding| finding.path).collect()
    }

    /// Takes back all that this Reconciler has set on the parent.
    pub async fn withdraw(&self) -> Result<(), Problem> {
        let (progress, nothing) = (Progress::default(), json!({}));
        let planner = ParentWriter { fields: Some(&nothing), summary: None, ..self.planner(&progress, "") };
        self.write_part(Part::Main, &planner).await?;
        self.write_on_success(&nothing, &progress).await?;
        self.write_part(Part::Status, &planner).await.map(drop)
    }

    fn planner<'w>(&'w self, progress: &'w Progress, now: &'w str) -> ParentWriter<'w> {
        ParentWriter {
            policy: self.context.policy(),
            parent: progress.edited_parent.as_ref().unwrap_or(&self.context.parent),
            users: &progress.users,
            fields: progress.parent.fields(),
            summary: Some(&progress.summary),
            now,
            verbose: self.reporter.wants_every_field(),
        }
    }

    /// Returns whether the parent has changed.
    async fn remove_fields(
        &self,
        plan: impl Fn(&Value) -> Option<(Vec<Value>, Vec<Finding>)>,
    ) -> Result<bool, Problem> {
        let removals =
            |live: &Value| plan(live).filter(|(steps, _)| self.memory.lock().futile_removal.as_ref() != Some(steps));
        let version = || self.with_latest(|live| live.resource_version().to_owned());
        let (Some((steps, findings)), before) = (self.with_latest(removals), version()) else { return Ok(false) };
        self.reporter.detail(|details| details.parent_findings.extend(findings));
        self.patch(|live| Some(guarded(removals(live)?.0, live))).await?;
        if version() == before {
            self.memory.lock().futile_removal = Some(steps);
        }
        Ok(version() != before)
    }

    pub async fn delete(&self, why: &str) -> Result<(), Problem> {
        self.confirmer.confirm(&mut vec![&self.context.parent.object]).await?;
        self.reporter.log(Level::Warning, &format!("deleting the parent, since {why}"));
        let live = &self.with_latest(Value::clone);
        match self.send("", live, WriteRequest::Delete { live, orphan: false }).await? {
            Sent::Outdated => Err(Reason::Waiting.because("the parent has changed meanwhile").retried()),
            _ => Ok(()),
        }
    }

    /// Returns false if the part is another Controller's, or the plugin's fields for it are out of date.
    async fn write_part(&self, part: Part, planner: &ParentWriter<'_>) -> Result<bool, Problem> {
        let written = retry_on_conflict((), |()| self.try_write_part(part, planner)).await?;
        written.ok_or_else(|| ever_changing(&self.context.parent.id))
    }

    async fn try_write_part(&self, part: Part, planner: &ParentWriter<'_>) -> Result<Attempt<bool, ()>, Problem> {
        let (policy, changed) = (planner.policy, self.changed());
        let manager = Some(&*policy.manager).filter(|manager| *manager != self.context.policy().manager);
        let slot = if manager.is_some() { 2 } else { usize::from(part == Part::Status) };
        let live = changed.as_deref().unwrap_or(&self.context.parent.object);
        if let Some(other) = self.context.policy().other_controller(live).filter(|_| part == Part::Status) {
            let advice = "give one of them role: Decorator, or name the other in supersedes";
            let message = format!("{other} is the Controller of this object already; {advice}");
            self.reporter.warn(EventReason::SecondController, message);
            return Ok(Attempt::Done(false));
        }
        let forces = part == Part::Main && policy.options.forces_parent_fields && planner.fields.is_some();
        if forces && planner.is_overtaken(live) {
            return Ok(Attempt::Done(false));
        }
        let plan = planner.plan(part, live, self.memory.lock().settled[slot]);
        self.reporter.detail(|details| {
            let of_plugin = plan.findings.iter().filter(|finding| planner.fields.is_some() && !finding.is_condition());
            details.parent_findings.extend(of_plugin.cloned());
        });
        let Some(write) = &plan.write else { return plan.problem.map_or(Ok(Attempt::Done(true)), Err) };
        match self.send_as(manager, part.subresource(), live, write.into()).await? {
            Sent::Written(response) => {
                // The conditions must name the generation that this write made.
                let has_new_generation = response.generation != live.metadata()["generation"].as_i64();
                self.schedule.again_if(has_new_generation && policy.parent.holds_conditions());
                if write.first.is_some() {
                    return Ok(Attempt::Conflict(()));
                }
                self.memory.lock().settled[slot] = plan.settled(policy, part, response.json());
                Ok(Attempt::Done(true))
            }
            Sent::Gone => Ok(Attempt::Done(true)),
            Sent::Outdated => Ok(Attempt::Conflict(())),
        }
    }

    /// Does nothing if the parent has been deleted since this reconcile began, or now asks for another kind of deletion.
    pub async fn set_finalizer(&self, wanted: bool) -> Result<(), Problem> {
        let (policy, seen) = (self.context.policy(), &self.context.parent);
        let deletion = |parent: &Value| {
            parent.is_terminating().then(|| (policy.propagation(parent), annotations::retains(parent)))
        };
        let is_as_seen = |live: &Value| deletion(live) == deletion(&seen.object);
        let patch =
            |live: &Value| parent_finalizer_patch(live, &policy.finalizers, wanted).filter(|_| is_as_seen(live));
        match self.patch(patch).await? {
            false if wanted => Err(Reason::Waiting.because("the parent is gone")),
            true if self.sender.was_overtaken(&seen.id) && !self.with_latest(is_as_seen) => {
                Err(Reason::Waiting.because("the parent is being deleted").retried())
            }
            _ => Ok(()),
        }
    }

    /// Call it before an existing object gets the parent as its owner, or is replaced. If an orphan deletion came
    /// between, the garbage collector would delete that object; with the finalizer on, the host can release it.
    /// Call it too before creating an object that only the finalizer removes, in case the parent is gone.
    pub async fn hold(&self) -> Result<(), Problem> {
        let hold = || async {
            let (policy, parent) = (self.context.policy(), &self.context.parent.object);
            if parent.is_terminating() && policy.propagation(parent) != Propagation::Cascade {
                return Err(Reason::Waiting.because("the parent is being deleted, and may leave its dependents behind"));
            }
            if self.confirmer.parent_now().await?.0.is_terminating() != parent.is_terminating() {
                return Err(Reason::Waiting.because("the parent is being deleted").retried());
            }
            if parent.is_terminating() {
                return Ok(());
            }
            // Without the right to patch the parent, the read above has to do.
            self.hold_if_allowed().await.map(drop)
        };
        self.held.get_or_init(|| Box::pin(hold())).await.clone()
    }

    /// Adds the finalizer. Returns false if the host may not patch the parent.
    pub async fn hold_if_allowed(&self) -> Result<bool, Problem> {
        let (bound, started) = (&self.context.bound, Instant::now());
        match self.set_finalizer(true).await {
            Err(_) if bound.cluster.api.notices.has_denied(&bound.policy.parent.info.plural, started) => Ok(false),
            held => held.map(|()| true),
        }
    }

    /// A terminating parent takes no new finalizer, and a plugin may still be called after ours has come off.
    pub fn require_finalizer(&self, shown: &str) -> Result<(), Problem> {
        if self.with_latest(|parent| parent.is_terminating() && !self.context.policy().holds(parent)) {
            let why = "the parent is being deleted, and nothing would remove it";
            return Err(Reason::Waiting.because(format!("{shown} is not created: {why}")));
        }
        Ok(())
    }

    /// Sends a JSON patch or a merge patch, by its shape. Returns false if the parent is gone.
    pub async fn patch(&self, patch: impl Fn(&Value) -> Option<Value>) -> Result<bool, Problem> {
        let attempt = |()| async {
            let changed = self.changed();
            let live = changed.as_deref().unwrap_or(&self.context.parent.object);
            let Some(patch) = patch(live) else { return Ok(Attempt::Done(true)) };
            self.send("", live, WriteRequest::patch(&patch)).await.map(|sent| match sent {
                Sent::Written(_) => Attempt::Done(true),
                Sent::Gone => Attempt::Done(false),
                Sent::Outdated => Attempt::Conflict(()),
            })
        };
        retry_on_conflict((), attempt).await?.ok_or_else(|| ever_changing(&self.context.parent.id))
    }

    async fn send(&self, subresource: &str, live: &Value, request: WriteRequest<'_>) -> Result<Sent, Problem> {
        self.send_as(None, subresource, live, request).await
    }

    async fn send_as(
        &self,
        manager: Option<&str>,
        subresource: &str,
        live: &Value,
        request: WriteRequest<'_>,
    ) -> Result<Sent, Problem> {
        let (info, id) = (&self.context.policy().parent.info, &self.context.parent.id);
        let error = match self
            .sender
            .send(ObjectWrite { info, id, subresource, live: Some(live), request, manager })
            .await
        {
            Ok(response) => {
                self.reporter.note_step(if subresource.is_empty() { "wrote the parent" } else { "wrote the status" });
                self.schedule.again_if(self.sees_own_edits && response.cached.stamp != Stamp::of(live));
                self.latest.lock().unparsed = Some(response.clone());
                return Ok(Sent::Written(response));
            }
            Err(error) => error,
        };
        if error.is_conflict() || error.is_not_found() {
            let fresh = self.context.fetch(info, id).await?;
            let Some(fresh) = fresh.filter(|fresh| fresh.uid() == live.uid()) else { return Ok(Sent::Gone) };
            if fresh.resource_version() != live.resource_version() {
                self.sender.note_overtaken(id);
                *self.latest.lock() = Latest { object: Some(fresh.into()), ..Latest::default() };
                return Ok(Sent::Outdated);
            }
        }
        if let ApiError::Refused(refusal) = &error
            && let Some(patch) = Box::pin(mend_versions(self.context, info, live, refusal)).await
            && let request = WriteRequest::MergePatch(&patch)
            && let Ok(response) = self.sender.send(ObjectWrite::new(info, id, Some(live), request)).await
        {
            self.latest.lock().unparsed = Some(response);
            return Ok(Sent::Outdated);
        }
        self.latest.lock().was_invalid = error.code() == Some(422);
        Err(self.context.write_failure(&id.to_string(), error, None))
    }
}

/// A field that the plugin sets in both ways gets the value for success, so that its two managers do not take turns.
fn agree_with_success(progress: &mut Progress) {
    if let (true, ParentChange::Set(always), Some(on_success)) =
        (progress.is_success(), &mut progress.parent, &progress.followup.status_on_success)
    {
        agree(always, on_success);
    }
}

fn agree(fields: &mut Value, with: &Value) {
    match (fields, with) {
        (Value::Object(fields), Value::Object(with)) => {
            fields
                .iter_mut()
                .filter_map(|(name, value)| Some((value, with.get(name)?)))
                .for_each(|(one, other)| agree(one, other));
        }
        (value, with) => value.clone_from(with),
    }
}

/// A JSON patch that reaches no other version than the live one.
pub fn guarded(steps: impl IntoIterator<Item = Value>, live: &Value) -> Value {
    let precondition = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()});
    steps.into_iter().chain([precondition]).collect()
}
