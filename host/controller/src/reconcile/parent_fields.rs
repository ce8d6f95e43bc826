//! Writes the plugin's fields and the host's conditions to the parent.

use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_cluster::{Attempt, now_rfc3339, retry_on_conflict};
use trimtab_contract::Level;
use trimtab_plan::{Finding, Object, ParentWriter, Part, Path, Problem};

use super::parent::{ParentClient, Sent, guarded};
use super::schedule::Schedule;
use crate::context::Context;
use crate::memory::ParentWrites;
use crate::plugin::{Followup, ParentChange};
use crate::problems::ever_changing;
use crate::report::Progress;
use crate::reporter::{EventReason, Reporter};

pub struct FieldWriter<'a> {
    parent: &'a ParentClient<'a>,
    context: &'a Context,
    reporter: &'a Reporter<'a>,
    schedule: &'a Schedule,
    memory: &'a Mutex<ParentWrites>,
}

impl<'a> FieldWriter<'a> {
    pub fn of(parent: &'a ParentClient<'a>) -> Self {
        let ParentClient { context, reporter, schedule, memory, .. } = *parent;
        Self { parent, context, reporter, schedule, memory }
    }

    /// Returns whether the parent has the host's conditions now.
    pub async fn write(&self, progress: &mut Progress) -> bool {
        let now = now_rfc3339();
        if progress.has_failed_write() && matches!(progress.parent, ParentChange::Replace { .. }) {
            // The plugin may note in the parent that it has made an object, and never ask for it again.
            progress.parent = ParentChange::None;
        }
        if !progress.users.own.is_empty() {
            // Drift under `status` goes into a condition of the same write, so it is needed first.
            let shown = self.context.parent.id.to_string();
            for part in [Part::Main, Part::Status] {
                let findings =
                    self.parent.with_latest(|live| self.planner(progress, &now).plan(part, live, None).findings);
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
            self.parent.latest.lock().was_invalid = false;
            let written = self.write_part(Part::Status, &self.planner(progress, now)).await;
            if written.is_ok()
                || !self.parent.latest.lock().was_invalid
                || !self.context.policy().parent.holds_conditions()
            {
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
        let plans =
            self.parent.with_latest(|live| [Part::Main, Part::Status].map(|part| planner.plan(part, live, None)));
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
        let version = || self.parent.with_latest(|live| live.resource_version().to_owned());
        let (Some((steps, findings)), before) = (self.parent.with_latest(removals), version()) else {
            return Ok(false);
        };
        self.reporter.detail(|details| details.parent_findings.extend(findings));
        self.parent.patch(|live| Some(guarded(removals(live)?.0, live))).await?;
        if version() == before {
            self.memory.lock().futile_removal = Some(steps);
        }
        Ok(version() != before)
    }

    /// Returns false if the part is another Controller's, or the plugin's fields for it are out of date.
    async fn write_part(&self, part: Part, planner: &ParentWriter<'_>) -> Result<bool, Problem> {
        let written = retry_on_conflict((), |()| self.try_write_part(part, planner)).await?;
        written.ok_or_else(|| ever_changing(&self.context.parent.id))
    }

    async fn try_write_part(&self, part: Part, planner: &ParentWriter<'_>) -> Result<Attempt<bool, ()>, Problem> {
        let (policy, changed) = (planner.policy, self.parent.changed());
        let manager = Some(&*policy.manager).filter(|manager| *manager != self.context.policy().manager);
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
        let plan = planner.plan(part, live, *self.memory.lock().settled.of(part, manager.is_some()));
        self.reporter.detail(|details| {
            let of_plugin = plan.findings.iter().filter(|finding| planner.fields.is_some() && !finding.is_condition());
            details.parent_findings.extend(of_plugin.cloned());
        });
        let Some(write) = &plan.write else { return plan.problem.map_or(Ok(Attempt::Done(true)), Err) };
        match self.parent.send_as(manager, part.subresource(), live, write.into()).await? {
            Sent::Written(response) => {
                // The conditions must name the generation that this write made.
                let has_new_generation = response.generation != live.metadata()["generation"].as_i64();
                self.schedule.again_if(has_new_generation && policy.parent.holds_conditions());
                if write.first.is_some() {
                    return Ok(Attempt::Conflict(()));
                }
                *self.memory.lock().settled.of(part, manager.is_some()) = plan.settled(policy, part, response.json());
                Ok(Attempt::Done(true))
            }
            Sent::Gone => Ok(Attempt::Done(true)),
            Sent::Outdated => Ok(Attempt::Conflict(())),
        }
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
