//! Sends the planner's writes to the parent, and keeps its finalizer.

use std::time::Instant;

use serde_json::{Value, json};
use trimtab_plan::{
    Object, Parent, ParentWriter, Part, Problem, Propagation, Reason, annotations, parent_finalizer_patch,
};
use trimtab_sandbox::Level;

use super::apply::{ATTEMPTS, ever_changing};
use super::evaluate::Wishes;
use super::reconcile::{Latest, Report, Work};
use crate::cluster::{Answer, ApiError, WriteRequest};

impl Work<'_> {
    /// Returns whether the parent's conditions tell the report.
    pub async fn write_parent(&self, report: &mut Report) -> bool {
        let now = format!("{:.0}", jiff::Timestamp::now());
        let shown = self.view.parent.id.to_string();
        if report.has_failed_write() && report.wishes.echo.take().is_some() {
            // A handler may note in the parent that it has made an object, and never ask for it again.
            report.wishes.parent_fields = None;
        }
        if !report.users.own.is_empty() {
            // Drift under `status` goes into a condition of the same write, so it is needed first.
            for part in [Part::Main, Part::Status] {
                let findings = self.writer(report, &now).plan(part, &self.latest().object, None).findings;
                report.summary.add_drift(&shown, &findings);
                self.log_drift(&shown, &findings, report);
            }
        }
        match self.write_part(Part::Main, &self.writer(report, &now)).await {
            // The change that overtook the handler brings another call.
            Ok(false) => report.wishes = Wishes::default(),
            written => report.summary.problems.extend(written.err()),
        }

        let mut written = self.write_part(Part::Status, &self.writer(report, &now)).await;
        if let Err(problem) = &written {
            report.summary.problems.push(problem.clone());
            // The plugin's status may be the cause, and must not keep the conditions from saying so.
            if report.wishes.parent_fields.take().is_some() {
                written = self.write_part(Part::Status, &self.writer(report, &now)).await;
            }
        }
        if let Some(echo) = report.wishes.echo.take().filter(|_| !report.has_failed_write()) {
            // Last, since what goes is often the handler's cue, or its finalizer.
            let removed = self.remove_from_parent(&echo, &self.writer(report, &now)).await;
            report.summary.problems.extend(removed.err());
        }
        written == Ok(true) && self.policy().parent.holds_conditions()
    }

    /// Takes back all that this Reconciler has set on the parent.
    pub async fn withdraw(&self) -> Result<(), Problem> {
        let (report, nothing) = (Report::default(), json!({}));
        let writer = ParentWriter { fields: Some(&nothing), summary: None, ..self.writer(&report, "") };
        self.write_part(Part::Main, &writer).await?;
        self.write_part(Part::Status, &writer).await.map(drop)
    }

    fn writer<'w>(&'w self, report: &'w Report, now: &'w str) -> ParentWriter<'w> {
        ParentWriter {
            policy: self.policy(),
            parent: report.edited_parent.as_ref().unwrap_or(&self.view.parent),
            users: &report.users,
            fields: report.wishes.parent_fields.as_ref(),
            summary: Some(&report.summary),
            now,
            verbose: false,
        }
    }

    async fn remove_from_parent(&self, echo: &Value, writer: &ParentWriter<'_>) -> Result<(), Problem> {
        let steps = |live: &Value| {
            writer.removals(echo, live).filter(|steps| self.memory.lock().futile_removal.as_ref() != Some(steps))
        };
        let before = &self.latest().object;
        self.patch_parent(|live| Some(guarded(steps(live)?, live))).await?;
        // The server puts its defaults back.
        if let Some(steps) =
            steps(before).filter(|_| self.latest().object.resource_version() == before.resource_version())
        {
            self.memory.lock().futile_removal = Some(steps);
        }
        Ok(())
    }

    pub async fn delete_parent(&self) -> Result<(), Problem> {
        self.confirm(&mut vec![&self.view.parent.object]).await?;
        self.log(Level::Warning, "deleting the parent, since the handler answered object: null");
        let request = WriteRequest::Delete { live: &self.latest().object, orphan: false };
        match self.send_to_parent("", request).await? {
            Sent::Outdated => Err(Reason::Waiting.because("the parent has changed meanwhile").retried()),
            _ => Ok(()),
        }
    }

    /// Returns false if the part is another Controller's, or the plugin's fields for it are out of date.
    async fn write_part(&self, part: Part, writer: &ParentWriter<'_>) -> Result<bool, Problem> {
        let slot = usize::from(part == Part::Status);
        for _ in 0..ATTEMPTS {
            let live = &self.latest().object;
            if let Some(other) = self.policy().other_controller(live).filter(|_| part == Part::Status) {
                let advice = "give one of them role: Decorator, or name the other in supersedes";
                self.warn("SecondController", &format!("{other} is the Controller of this object already; {advice}"));
                return Ok(false);
            }
            if part == Part::Main
                && self.policy().succeeds_whitebox
                && writer.fields.is_some()
                && writer.is_overtaken(live)
            {
                return Ok(false);
            }
            let plan = writer.plan(part, live, self.memory.lock().settled[slot]);
            let Some(write) = &plan.write else { return plan.problem.map_or(Ok(true), Err) };
            match self.send_to_parent(part.subresource(), write.into()).await? {
                Sent::Written(response) => {
                    // The conditions must come to speak of the generation that we made.
                    let moved_on = response.generation != live.metadata()["generation"].as_i64();
                    self.next.lock().read_own_write |= moved_on && self.policy().parent.holds_conditions();
                    if write.first.is_none() {
                        self.memory.lock().settled[slot] = plan.settled(self.policy(), part, response.json());
                        return Ok(true);
                    }
                }
                Sent::Gone => return Ok(true),
                Sent::Outdated => {}
            }
        }
        Err(ever_changing(&self.view.parent.id.to_string()))
    }

    /// It comes off only if the parent is still deleted, or not, as this reconcile saw, and keeps as much.
    pub async fn set_finalizer(&self, wanted: bool) -> Result<(), Problem> {
        let (revision, seen) = (&self.view.revision, &self.view.parent.object);
        let fate = |parent: &Value| {
            parent.is_terminating().then(|| (revision.propagation(parent), annotations::retains(parent)))
        };
        let is_as_seen = |live: &Value| fate(live) == fate(seen);
        let patch =
            |live: &Value| parent_finalizer_patch(live, &revision.finalizers, wanted).filter(|_| is_as_seen(live));
        let exists = self.patch_parent(patch).await?;
        match exists {
            false if wanted => Err(Reason::Waiting.because("the parent is gone")),
            true if self.was_overtaken(&self.view.parent.id) && !is_as_seen(&self.latest().object) => {
                Err(Reason::Waiting.because("the parent is being deleted").retried())
            }
            _ => Ok(()),
        }
    }

    /// Call it before an existing object gets the parent as its owner, or is replaced. If an orphan deletion came
    /// between, the garbage collector would delete that object; with the finalizer on, the host can cut it loose.
    /// Call it too before creating an object that only the finalizer removes, in case the parent is gone.
    pub async fn hold_parent(&self) -> Result<(), Problem> {
        let hold = async {
            let (revision, parent, started) = (&self.view.revision, &self.view.parent.object, Instant::now());
            if parent.is_terminating() && revision.propagation(parent) != Propagation::Cascade {
                return Err(Reason::Waiting.because("the parent is being deleted, and may leave its dependents behind"));
            }
            if self.parent_now().await?.0.is_terminating() != parent.is_terminating() {
                return Err(Reason::Waiting.because("the parent is being deleted").retried());
            }
            if parent.is_terminating() {
                return Ok(());
            }
            // Without the right to do that, having just seen the parent is as near as the host gets.
            let is_denied = || revision.cluster.api.notices.has_denied(&self.policy().parent.info.plural, started);
            self.set_finalizer(true).await.or_else(|problem| if is_denied() { Ok(()) } else { Err(problem) })
        };
        self.held.get_or_init(|| Box::pin(hold)).await.clone()
    }

    /// A terminating parent takes no new finalizer, and a handler is still called after ours has come off.
    pub fn require_finalizer(&self, shown: &str) -> Result<(), Problem> {
        let parent = &self.latest().object;
        if parent.is_terminating() && !self.view.revision.holds(parent) {
            let why = "the parent is being deleted, and nothing would remove it";
            return Err(Reason::Waiting.because(format!("{shown} is not created: {why}")));
        }
        Ok(())
    }

    /// Sends a JSON patch or a merge patch, by its shape. Returns false if the parent is gone.
    pub async fn patch_parent(&self, patch: impl Fn(&Value) -> Option<Value>) -> Result<bool, Problem> {
        for _ in 0..ATTEMPTS {
            let Some(patch) = patch(&self.latest().object) else { return Ok(true) };
            let request =
                if patch.is_array() { WriteRequest::JsonPatch(&patch) } else { WriteRequest::MergePatch(&patch) };
            match self.send_to_parent("", request).await? {
                Sent::Written(_) => return Ok(true),
                Sent::Gone => return Ok(false),
                Sent::Outdated => {}
            }
        }
        Err(ever_changing(&self.view.parent.id.to_string()))
    }

    async fn send_to_parent(&self, subresource: &str, request: WriteRequest<'_>) -> Result<Sent, Problem> {
        let (info, parent) = (&self.policy().parent.info, &self.view.parent);
        let error: ApiError = match self.send(info, &parent.id, subresource, request).await {
            Ok(response) => {
                self.note_step(if subresource.is_empty() { "wrote the parent" } else { "wrote the status" });
                self.latest.lock().unread = Some(response.clone());
                return Ok(Sent::Written(response));
            }
            Err(error) => error,
        };
        if error.is_conflict() || error.is_not_found() {
            let fresh = self.view.fetch(info, &parent.id).await?;
            let Some(fresh) = fresh.filter(|fresh| fresh.uid() == parent.object.uid()) else { return Ok(Sent::Gone) };
            if fresh.resource_version() != self.latest().object.resource_version() {
                self.overtaken.lock().insert(parent.id.clone());
                *self.latest.lock() = Latest { parent: Some(Parent::new(fresh).into()), unread: None };
                return Ok(Sent::Outdated);
            }
        }
        Err(self.failure(&parent.id.to_string(), error, None))
    }
}

/// A JSON patch that reaches no other version than the live one.
pub fn guarded(steps: impl IntoIterator<Item = Value>, live: &Value) -> Value {
    steps
        .into_iter()
        .chain([json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()})])
        .collect()
}

enum Sent {
    Written(Answer),
    /// The parent had changed, and has been read again.
    Outdated,
    Gone,
}
