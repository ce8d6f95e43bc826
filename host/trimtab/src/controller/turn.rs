//! Brings one dependent to its planned state, planning again whenever it changes under a write.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use trimtab_plan::{
    Action, Desired, KindInfo, Object, Observed, Outcome, Plan, Problem, Reason, Refusal, UserRules, Verdict, Write,
    marks, plan_dependent,
};
use trimtab_sandbox::Level;

use super::apply::ATTEMPTS;
use super::memory::OfDependent;
use super::reconcile::Work;
use crate::cluster::{Answer, ApiError, Event, Url, WriteRequest};

pub(super) struct Turn<'a> {
    pub work: &'a Work<'a>,
    pub desired: &'a Desired,
    pub info: &'a KindInfo,
    pub users: &'a UserRules,
    /// After its last write it may be only an outline.
    pub live: Option<Value>,
    pub memory: OfDependent,
    /// Why it may not be written yet.
    pub wait: Option<Problem>,
}

/// Whether the object is now as planned, or has to be planned again.
enum Step {
    Finished,
    Changed,
}

impl Turn<'_> {
    pub async fn converge(&mut self) -> Outcome {
        for _ in 0..ATTEMPTS {
            let plan = self.plan(self.live.as_ref(), self.memory.predecessor.as_deref());
            if plan.is_being_replaced {
                self.memory.predecessor = self.live.clone().map(Arc::new);
            }
            let outcome = match self.step(&plan).await {
                Ok(Step::Changed) => continue,
                Ok(Step::Finished) => Outcome::settled(self.desired, self.live.as_ref()),
                Err(problem) => Outcome::unwritten(problem),
            };
            return Outcome { findings: plan.findings, not_allowed: plan.not_allowed, ..outcome };
        }
        let message = format!("{} changed under each of {ATTEMPTS} writes in a row", self.desired.shown);
        Outcome::unwritten(Reason::ApplyFailed.because(message).retried())
    }

    fn plan(&self, live: Option<&Value>, predecessor: Option<&Value>) -> Plan {
        let observed = Observed { live, predecessor, settled: self.memory.settled, verbose: false };
        plan_dependent(self.work.policy(), &self.work.view.parent, self.users, self.desired, observed)
    }

    async fn step(&mut self, plan: &Plan) -> Result<Step, Problem> {
        let sent = match (&plan.action, &self.wait) {
            (_, Some(wait)) => return Err(wait.clone()),
            (Action::Rest(_), _) => return Ok(Step::Finished),
            (Action::Blocked(problem), _) => return Err(problem.clone()),
            (Action::Supersede(patch), _) => self.send(WriteRequest::MergePatch(patch)).await,
            (Action::Create(write), _) => self.create(write).await,
            (Action::Update(write), _) => {
                self.damp(plan)?;
                self.apply(write).await
            }
        };
        match sent {
            Ok(response) => self.accept(plan, &response),
            Err(ApiError::Refused(refusal))
                if refusal.is_conflict() || (refusal.code == 404 && self.live.is_some()) =>
            {
                self.reread(plan, &refusal).await
            }
            Err(ApiError::Refused(refusal))
                if refusal.is_immutable_change() && self.live.is_some() && self.desired.may_be_recreated() =>
            {
                self.make_room().await
            }
            Err(error) => Err(self.failure(error)),
        }
    }

    async fn send(&self, request: WriteRequest<'_>) -> Result<Answer, ApiError> {
        self.work.send(self.info, &self.desired.id, "", request).await
    }

    async fn apply(&self, write: &Write) -> Result<Answer, ApiError> {
        self.send(write.into()).await
    }

    async fn create(&self, write: &Write) -> Result<Answer, ApiError> {
        match self.apply(write).await {
            // That a version makes an apply create-only is observed, not promised. Without it, look first.
            Err(ApiError::Refused(refusal))
                if !refusal.is_conflict() && refusal.message.contains("resourceVersion") =>
            {
                let id = &self.desired.id;
                match self
                    .work
                    .view
                    .revision
                    .cluster
                    .api
                    .get::<Value>(&Url::object(self.info, &id.namespace, &id.name))
                    .await?
                {
                    Some(_) => Err(ApiError::Refused(Refusal { code: 409, ..refusal })),
                    None => self.apply(&write.unconditional()).await,
                }
            }
            sent => sent,
        }
    }

    fn failure(&self, error: ApiError) -> Problem {
        self.work.failure(&self.desired.shown, error, self.live.as_ref())
    }

    fn damp(&self, plan: &Plan) -> Result<(), Problem> {
        let Some(fight) = self.memory.damper.fight(&plan.findings, Instant::now()).filter(|_| plan.repairs) else {
            return Ok(());
        };
        let message = format!(
            "{} {} keeps being changed by {}; repairs are slowed down",
            self.desired.shown, fight.path, fight.rival
        );
        self.work.warn("FieldFight", &message);
        if fight.pause.is_zero() {
            return Ok(());
        }
        self.work.come_back(fight.pause);
        Err(Reason::Waiting.because(message))
    }

    fn accept(&mut self, plan: &Plan, answer: &Answer) -> Result<Step, Problem> {
        let (work, shown) = (self.work, &self.desired.shown);
        let plans_again = matches!(plan.action, Action::Supersede(_) | Action::Update(Write { first: Some(_), .. }));
        let response = if plans_again || !plan.findings.is_empty() { answer.object() } else { answer.outline() };
        let response = response.map_err(|error| self.failure(error))?;
        work.view.secrets.lock().learn(&response);
        let before = self.live.replace(response);
        let created = before.is_none();
        let (Some(response), false) = (&self.live, plans_again) else { return Ok(Step::Changed) };
        self.memory.settled = plan.settled(work.policy(), self.desired, answer.json());
        self.memory.predecessor = None;
        if plan.repairs {
            self.memory.damper.record(&plan.findings, Instant::now());
        }

        if before.is_some_and(|before| before.annotation(marks::PARENT).is_none()) && !plan.repairs {
            // Neither the missing marks nor the defaults that its old manager held are news.
            work.log_step(Level::Info, &format!("took over {shown}"));
            return Ok(Step::Finished);
        }
        let corrected: Vec<_> = plan.findings.iter().filter(|finding| finding.verdict == Verdict::Correct).collect();
        corrected.iter().for_each(|_| work.metrics.count_drift("corrected"));
        let fields = trimtab_plan::text::first_few(
            corrected.iter().map(|found| format!("{} (changed by {})", found.path, found.rivals())),
            ", ",
        );
        let done = match (created, fields.is_empty()) {
            (true, _) => format!("created {shown}"),
            (false, true) => format!("updated {shown}"),
            (false, false) => format!("corrected {shown}: {fields}"),
        };
        work.log_step(Level::Info, &done);
        for leftover in plan.leftovers(response) {
            let message = format!("{shown} {leftover}");
            work.log(Level::Warning, &message);
            work.record(&Event { warning: false, reason: "FieldKept".into(), message });
        }
        Ok(Step::Finished)
    }

    async fn reread(&mut self, plan: &Plan, refusal: &Refusal) -> Result<Step, Problem> {
        let fresh = self.work.view.fetch(self.info, &self.desired.id).await?;
        let stale = std::mem::replace(&mut self.live, fresh);
        match (&stale, &self.live, &plan.action) {
            (Some(stale), Some(live), Action::Update(write)) if stale.resource_version() == live.resource_version() => {
                if refusal.rivals().next().is_none() {
                    return Err(self.failure(ApiError::Refused(refusal.clone())));
                }
                match self.apply(&self.desired.settle_conflict(self.work.policy(), write.clone(), live, refusal)?).await
                {
                    Ok(response) => self.accept(plan, &response),
                    Err(error) if error.is_conflict() => Ok(Step::Changed),
                    Err(error) => Err(self.failure(error)),
                }
            }
            _ => Ok(Step::Changed),
        }
    }

    /// Deletes the object for an immutable change, once the server has found its replacement valid.
    async fn make_room(&mut self) -> Result<Step, Problem> {
        let Some(old) = self.live.clone() else { return Ok(Step::Changed) };
        let replacement = match self.plan(None, Some(&old)).action {
            Action::Create(write) => write.unconditional(),
            Action::Blocked(problem) => return Err(problem),
            _ => return Ok(Step::Changed),
        };
        match self.send(WriteRequest::Create { body: &replacement.body, dry_run: true }).await {
            Err(ApiError::Refused(refusal)) if refusal.only_misses_room(&old) => self.work.delete(&old).await?,
            Err(error) => return Err(Problem { reason: Reason::ApplyFailed, ..self.failure(error) }),
            // It has gone by itself.
            Ok(_) => {}
        }
        self.memory.predecessor = Some(Arc::new(old));
        self.live = self.work.view.fetch(self.info, &self.desired.id).await?;
        Ok(Step::Changed)
    }
}
