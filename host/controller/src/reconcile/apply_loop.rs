//! Brings one dependent to its planned state, planning again whenever it changes under a write.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use trimtab_cluster::{ApiError, Attempt, Response, Stamp, Url, WriteRequest, retry_on_conflict};
use trimtab_contract::Level;
use trimtab_plan::{
    Action, ApiStatus, FieldAction, Fight, Finding, Object, Observed, Outcome, Path, Plan, Problem, Reason, Renamed,
    Write, annotations, filled_for_good, is_ours, marks, merged_by_surprise, text,
};

use super::replace;
use super::target::{Clients, Target};
use super::unblock::{Blocking, find_blockers, foresee_refusal, mend_versions, tell_of_removal, translate_entries};
use crate::fingerprint::{self, fingerprint};
use crate::memory::DependentMemory;
use crate::problems::ever_changing;
use crate::reporter::EventReason;

pub struct ApplyLoop<'a> {
    pub target: Target<'a>,
    /// After its last write it may be [slim](trimtab_cluster::Cached::slim).
    pub live: Option<Value>,
    pub memory: Box<DependentMemory>,
    /// Why it may not be written yet.
    pub wait: Option<Problem>,
}

/// Whether the object is now as planned, or has to be planned again.
enum Step {
    Finished,
    Changed,
}

/// The remedies that earlier attempts have used. Each gets one turn, so that one that does not help is reported.
#[derive(Default)]
struct Tried {
    mend: bool,
    renamed: bool,
    versions: bool,
    blockers: bool,
    filled: Vec<Path>,
}

impl ApplyLoop<'_> {
    pub async fn converge(&mut self) -> Outcome {
        let desired = self.target.desired;
        let Ok(outcome) = retry_on_conflict((&mut *self, Tried::default()), |(this, tried)| this.attempt(tried)).await;
        self.memory.was_declared = true;
        self.memory.has_existed |= self.live.is_some();
        outcome.unwrap_or_else(|| Outcome::unwritten(ever_changing(&desired.shown)))
    }

    async fn attempt(&mut self, mut tried: Tried) -> Result<Attempt<Outcome, (&mut Self, Tried)>, Infallible> {
        let Target { clients, desired, .. } = self.target;
        if self.live.is_none() && self.memory.predecessor.is_none() {
            match clients.stashes.find(desired) {
                Ok(stashed) => self.memory.predecessor = stashed.map(Arc::new),
                Err(problem) => return Ok(Attempt::Done(Outcome::unwritten(problem))),
            }
        }
        let reporter = clients.reporter;
        let is_abandoned = match &self.live {
            Some(live) => self.target.is_abandoned(live).await,
            None => false,
        };
        let plan = self.target.plan(Observed {
            live: self.live.as_ref(),
            predecessor: self.memory.predecessor.as_deref(),
            settled: self.memory.settled,
            is_abandoned,
            filled: &tried.filled,
            // Which fields change tells whether the object may be replaced.
            verbose: reporter.wants_every_field() || (reporter.keeps_details() && desired.may_be_recreated()),
            ..Observed::default()
        });
        reporter.detail(|details| details.plans.entry(desired.id.clone()).or_default().update(&plan));
        let outcome = match self.step(&plan, &mut tried).await {
            Ok(Step::Changed) => return Ok(Attempt::Conflict((self, tried))),
            Ok(Step::Finished) => Outcome::settled(desired, self.live.as_ref()),
            Err(problem) => Outcome::unwritten(problem),
        };
        Ok(Attempt::Done(Outcome { findings: plan.findings, not_allowed: plan.not_allowed, ..outcome }))
    }

    async fn step(&mut self, plan: &Plan, tried: &mut Tried) -> Result<Step, Problem> {
        let Target { clients, desired, .. } = self.target;
        if let Some(old) = self.live.as_ref().filter(|_| plan.is_being_replaced) {
            Box::pin(replace::stash(&self.target, old)).await?;
            self.memory.predecessor = Some(Arc::new(old.clone()));
        }
        if plan.reruns && self.wait.is_none() && clients.sender.writer.is_live() {
            return Box::pin(self.delete_earlier_run()).await;
        }
        if let Some(patch) = plan.mend.as_ref().filter(|_| self.wait.is_none() && !tried.mend) {
            return Box::pin(self.mend(patch, &mut tried.mend)).await;
        }
        if let Some(live) = self.live.as_ref().filter(|_| self.wait.is_none() && !tried.renamed)
            && let Some(renamed) = Renamed::new(clients.context.policy(), desired, plan, live)
            && let Some(patch) = Box::pin(translate_entries(&self.target, live, renamed)).await?
        {
            return Box::pin(self.mend(&patch, &mut tried.renamed)).await;
        }
        if let Some(live) = self
            .live
            .as_ref()
            .filter(|_| self.target.foresees() && self.wait.is_none() && !tried.blockers && !plan.reruns)
            && let Some(refusal) = Box::pin(foresee_refusal(&self.target, plan, live)).await
            && let Some(step) = Box::pin(self.unblock(plan, &refusal, tried)).await?
        {
            return Ok(step);
        }
        let sent = match (&plan.action, &self.wait) {
            (_, Some(wait)) => return Err(wait.clone()),
            (Action::Unchanged(_), _) => {
                self.memory.predecessor = None;
                return Ok(Step::Finished);
            }
            (Action::Blocked(problem), _) => return Err(problem.clone()),
            (Action::Supersede(patch), _) => self.send(WriteRequest::MergePatch(patch)).await,
            (Action::Create(write), _) => {
                self.damp(self.memory.repairs.fight_over_deletion(Instant::now()).filter(|_| self.was_deleted()))?;
                if desired.needs_finalizer(&clients.context.parent) {
                    clients.parent.require_finalizer(&desired.shown)?;
                    clients.parent.hold().await?;
                }
                self.create(write).await
            }
            (Action::Update(write), _) => {
                self.damp(self.memory.repairs.fight(&plan.findings, Instant::now()).filter(|_| plan.repairs))?;
                if plan.adds_owner {
                    clients.parent.hold().await?;
                }
                self.send(write.into()).await
            }
        };
        match sent {
            Ok(response) => self.accept(plan, &response).await,
            Err(ApiError::Refused(refusal))
                if refusal.is_conflict() || (refusal.is_not_found() && self.live.is_some()) =>
            {
                self.reread(plan, &refusal).await
            }
            Err(ApiError::Refused(refusal)) => Box::pin(self.overcome(plan, refusal, tried)).await,
            Err(error) => Err(self.failure(error)),
        }
    }

    /// Removes the reason for a refusal, if that is not in what the plugin declares.
    async fn overcome(&mut self, plan: &Plan, refusal: ApiStatus, tried: &mut Tried) -> Result<Step, Problem> {
        let Target { clients, desired, info, .. } = self.target;
        let Some(live) = &self.live else { return Err(self.failure(ApiError::Refused(refusal))) };
        if refusal.is_immutable_change() && tried.filled.is_empty() {
            let verbose = self.target.plan(Observed { live: Some(live), verbose: true, ..Observed::default() });
            tried.filled = filled_for_good(&verbose.findings, &refusal);
            if !tried.filled.is_empty() {
                return Ok(Step::Changed);
            }
        }
        if !tried.versions
            && let Some(patch) = mend_versions(clients.context, info, live, &refusal).await
        {
            return self.mend(&patch, &mut tried.versions).await;
        }
        if refusal.is_immutable_change() && desired.may_be_recreated() {
            return self.make_room(live.clone().into(), refusal).await.map(|()| Step::Changed);
        }
        self.unblock(plan, &refusal, tried).await?.ok_or_else(|| self.failure(ApiError::Refused(refusal)))
    }

    /// Prepares to remove the fields that block the write, or fails with those that stay. `None` if no field does.
    async fn unblock(&mut self, plan: &Plan, refusal: &ApiStatus, tried: &mut Tried) -> Result<Option<Step>, Problem> {
        let (Some(live), Action::Update(write), false) = (&self.live, &plan.action, tried.blockers) else {
            return Ok(None);
        };
        let question = fingerprint((fingerprint::of_fields(&write.body), Stamp::of(live)));
        let blocking = match self.memory.blocked_by.take().filter(|(asked, _)| *asked == question) {
            Some((_, fields)) => Some(Blocking::Kept(fields)),
            None => find_blockers(&self.target, plan, live, refusal).await,
        };
        match blocking {
            Some(Blocking::Removable(patch, removed)) => {
                let before = Stamp::of(live);
                let step = self.mend(&patch, &mut tried.blockers).await?;
                if tried.blockers && self.live.as_ref().map(Stamp::of) != Some(before) {
                    tell_of_removal(&self.target, &removed);
                }
                Ok(Some(step))
            }
            Some(Blocking::Kept(fields)) => {
                let mut problem = self.target.failure(ApiError::Refused(refusal.clone()), None);
                problem.message += &format!(" (it does not go with {fields}, which the host does not remove)");
                self.memory.blocked_by = Some((question, fields));
                Err(problem)
            }
            None => Ok(None),
        }
    }

    /// Sends a patch that prepares for the apply. Unless the object has changed meanwhile, it is then `done`.
    async fn mend(&mut self, patch: &Value, done: &mut bool) -> Result<Step, Problem> {
        let Target { clients, desired, .. } = self.target;
        // The plugin's list of dependents lacked this one, so it may have made up a value anew, such as a password.
        let is_unseen = !self.is_ours() && clients.context.kinds_read.lock().contains(&desired.id.kind);
        match self.send(WriteRequest::patch(patch)).await.and_then(|response| response.object()) {
            Ok(object) => (self.live, *done) = (Some(object), true),
            Err(error) if error.is_conflict() || error.is_not_found() => {
                self.live = self.target.fetch().await?;
                clients.sender.note_overtaken(&desired.id);
            }
            // Admission may refuse the object as it is, and accept what the apply makes of it.
            Err(error) if !is_unseen && matches!(error.code(), Some(400 | 403 | 422)) => *done = true,
            Err(error) => return Err(self.failure(error)),
        }
        if is_unseen && self.is_ours() {
            let message = format!("{} is ours again, and the plugin has yet to see it", desired.shown);
            return Err(Reason::Waiting.because(message).retried());
        }
        Ok(Step::Changed)
    }

    fn is_ours(&self) -> bool {
        let context = self.target.clients.context;
        self.live.as_ref().is_some_and(|live| is_ours(context.policy(), &context.parent, live))
    }

    async fn make_room(&mut self, old: Arc<Value>, refusal: ApiStatus) -> Result<(), Problem> {
        let is_in_the_way = replace::prepare(&self.target, &old, refusal, &mut self.memory).await?;
        self.memory.predecessor = Some(old.clone());
        if is_in_the_way {
            replace::delete(&self.target, &old).await?;
        }
        self.live = self.target.fetch().await?;
        Ok(())
    }

    async fn delete_earlier_run(&mut self) -> Result<Step, Problem> {
        let Target { clients: Clients { deleter, .. }, info, .. } = self.target;
        let mut earlier = Vec::from_iter(&self.live);
        deleter.confirmer.confirm(&mut earlier).await?;
        for live in earlier {
            // If it has changed, it is planned again.
            deleter.delete(info, live, false, |_| false).await?;
        }
        (self.live, self.memory.has_existed) = (self.target.fetch().await?, false);
        Ok(Step::Changed)
    }

    async fn send(&self, request: WriteRequest<'_>) -> Result<Response, ApiError> {
        self.target.send(self.live.as_ref(), request).await
    }

    async fn create(&self, write: &Write) -> Result<Response, ApiError> {
        match self.send(write.into()).await {
            // No server promises that a version makes an apply create-only. If one refuses it, look first.
            Err(ApiError::Refused(refusal))
                if !refusal.is_conflict() && refusal.message.contains("resourceVersion") =>
            {
                let Target { clients, desired, info, .. } = self.target;
                let url = Url::object(info, &desired.id.namespace, &desired.id.name);
                match clients.context.bound.cluster.api.get::<Value>(&url).await? {
                    Some(_) => Err(ApiError::Refused(ApiStatus { code: 409, ..refusal })),
                    None => self.send((&write.unconditional()).into()).await,
                }
            }
            sent => sent,
        }
    }

    fn failure(&self, error: ApiError) -> Problem {
        self.target.failure(error, self.live.as_ref())
    }

    /// Whether someone else is why the object is missing.
    fn was_deleted(&self) -> bool {
        self.memory.has_existed && self.memory.predecessor.is_none()
    }

    fn damp(&self, fight: Option<Fight>) -> Result<(), Problem> {
        self.target.clients.damp(&self.target.desired.shown, fight)
    }

    async fn accept(&mut self, plan: &Plan, response: &Response) -> Result<Step, Problem> {
        let Target { clients, desired, info, .. } = self.target;
        let plans_again = matches!(plan.action, Action::Supersede(_) | Action::Update(Write { first: Some(_), .. }));
        let may_have_new_schema = self.live.is_some() && !desired.id.kind.is_built_in();
        let needs_all = plans_again
            || may_have_new_schema
            || !plan.findings.is_empty()
            || desired.kind.options.ready_when.is_some();
        let object = (!needs_all).then(|| response.cached.slim()).flatten().map_or_else(|| response.object(), Ok);
        let object = object.map_err(|error| self.failure(error))?;
        clients.context.secrets.lock().learn(&object);
        // Once the annotation that retained it is gone, it needs its owner reference back.
        clients
            .schedule
            .again_if(self.live.as_ref().is_some_and(annotations::retains) && !annotations::retains(&object));
        if !plans_again {
            self.memory.settled = plan.settled(clients.context.policy(), desired, response.json());
            self.count_write(plan);
            self.memory.predecessor = None;
            self.log_write(plan, &object);
        }
        let before = self.live.replace(object);
        if let (Action::Update(write), Some(before), Some(after), false) =
            (&plan.action, &before, &self.live, plans_again)
            && let Some(patch) =
                merged_by_surprise(&info.schema, &clients.context.policy().manager, [before, &write.body, after])
        {
            return Box::pin(self.mend(&patch, &mut false)).await;
        }
        Ok(if plans_again { Step::Changed } else { Step::Finished })
    }

    /// Notes the write as a repair, or as a move of the output. Call it while `live` is still the version before.
    fn count_write(&mut self, plan: &Plan) {
        let Target { clients, desired, .. } = self.target;
        let Some(live) = &self.live else {
            if self.was_deleted() {
                self.memory.repairs.record_deletion(Instant::now());
            } else if !self.memory.was_declared {
                clients.settling.note_newcomer(&desired.id);
            } else if let Some(old) = &self.memory.predecessor {
                self.note_move(old);
            }
            return;
        };
        // The digest does not cover a Secret's data.
        let may_have_new_data = desired.id.kind.is_secret() && !plan.findings.iter().any(Finding::is_repair);
        if !plan.repairs || may_have_new_data {
            self.note_move(live);
        } else {
            self.memory.repairs.record(&plan.findings, Instant::now());
        }
    }

    fn note_move(&self, old: &Value) {
        let Target { clients, desired, .. } = self.target;
        clients.settling.note_update(&desired.id, &desired.shown, || {
            let findings =
                self.target.plan(Observed { live: Some(old), verbose: true, ..Observed::default() }).findings;
            findings.into_iter().filter(|finding| finding.action.writes()).map(|finding| finding.path).collect()
        });
    }

    /// Call it while `live` is still the version before the write.
    fn log_write(&self, plan: &Plan, written: &Value) {
        let (reporter, shown) = (self.target.clients.reporter, &self.target.desired.shown);
        if self
            .live
            .as_ref()
            .is_some_and(|before| before.annotation(marks::PARENT) != written.annotation(marks::PARENT))
            && !plan.repairs
        {
            // Neither the missing marks nor the defaults that its old manager held count as drift.
            return reporter.log_step(&format!("took over {shown}"));
        }
        let corrected: Vec<_> = plan.findings.iter().filter(|finding| finding.action == FieldAction::Correct).collect();
        reporter.metrics().inspect(|metrics| corrected.iter().for_each(|_| metrics.count_drift("corrected")));
        let fields = corrected.iter().map(|found| format!("{} (changed by {})", found.path, found.rivals()));
        reporter.log_step(&match (&self.live, text::first_few(fields, ", ")) {
            (None, _) => format!("created {shown}"),
            (_, fields) if fields.is_empty() => format!("updated {shown}"),
            (_, fields) => format!("corrected {shown}: {fields}"),
        });
        for leftover in plan.leftovers(written) {
            let message = format!("{shown} {leftover}");
            reporter.log(Level::Warning, &message);
            reporter.record(&EventReason::FieldKept.normal(message));
        }
    }

    async fn reread(&mut self, plan: &Plan, refusal: &ApiStatus) -> Result<Step, Problem> {
        let Target { clients, desired, .. } = self.target;
        let fresh = self.target.fetch().await?;
        let stale = std::mem::replace(&mut self.live, fresh);
        if stale.as_ref().map(Stamp::of) != self.live.as_ref().map(Stamp::of) {
            clients.sender.note_overtaken(&desired.id);
        }
        match (&stale, &self.live, &plan.action) {
            (Some(stale), Some(live), Action::Update(write)) if stale.resource_version() == live.resource_version() => {
                if refusal.rivals().next().is_none() {
                    return Err(self.failure(ApiError::Refused(refusal.clone())));
                }
                let forced = desired.settle_conflict(clients.context.policy(), write.clone(), live, refusal)?;
                match self.send((&forced).into()).await {
                    Ok(response) => self.accept(plan, &response).await,
                    Err(error) if error.is_conflict() => Ok(Step::Changed),
                    Err(error) => Err(self.failure(error)),
                }
            }
            _ => Ok(Step::Changed),
        }
    }
}
