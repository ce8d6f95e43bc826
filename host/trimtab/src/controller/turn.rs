//! Brings one dependent to its planned state, planning again whenever it changes under a write.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use trimtab_plan::{
    Action, Desired, KindInfo, Object, Observed, Outcome, Plan, Problem, Reason, Refusal, UserRules, Verdict, Write,
    annotations, marks, plan_dependent,
};
use trimtab_sandbox::Level;

use super::apply::{ATTEMPTS, ever_changing};
use super::memory::OfDependent;
use super::reconcile::Work;
use crate::cluster::{Answer, ApiError, Event, Stamp, Url, WriteRequest};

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
            if self.live.is_none() && self.memory.predecessor.is_none() {
                match self.work.stashed(self.desired) {
                    Ok(stashed) => self.memory.predecessor = stashed.map(Arc::new),
                    Err(problem) => return Outcome::unwritten(problem),
                }
            }
            let plan = self.plan(self.live.as_ref(), self.memory.predecessor.as_deref(), false);
            let outcome = match self.step(&plan).await {
                Ok(Step::Changed) => continue,
                Ok(Step::Finished) => Outcome::settled(self.desired, self.live.as_ref()),
                Err(problem) => Outcome::unwritten(problem),
            };
            return Outcome { findings: plan.findings, not_allowed: plan.not_allowed, ..outcome };
        }
        Outcome::unwritten(ever_changing(&self.desired.shown))
    }

    pub fn plan(&self, live: Option<&Value>, predecessor: Option<&Value>, verbose: bool) -> Plan {
        let observed = Observed { live, predecessor, settled: self.memory.settled, verbose };
        plan_dependent(self.work.policy(), &self.work.view.parent, self.users, self.desired, observed)
    }

    async fn step(&mut self, plan: &Plan) -> Result<Step, Problem> {
        if let Some(old) = self.live.as_ref().filter(|_| plan.is_being_replaced).cloned() {
            self.keep_predecessor(&old).await?;
        }
        let sent = match (&plan.action, &self.wait) {
            (_, Some(wait)) => return Err(wait.clone()),
            (Action::Rest(_), _) => {
                self.memory.predecessor = None;
                return Ok(Step::Finished);
            }
            (Action::Blocked(problem), _) => return Err(problem.clone()),
            (Action::Supersede(patch), _) => self.send(WriteRequest::MergePatch(patch)).await,
            (Action::Create(write), _) => {
                if self.desired.needs_finalizer(&self.work.view.parent) {
                    self.work.require_finalizer(&self.desired.shown)?;
                    self.work.hold_parent().await?;
                }
                self.create(write).await
            }
            (Action::Update(write), _) => {
                self.damp(plan)?;
                if plan.adds_owner {
                    self.work.hold_parent().await?;
                }
                self.apply(write).await
            }
        };
        match sent {
            Ok(response) => self.accept(plan, &response),
            Err(ApiError::Refused(refusal))
                if refusal.is_conflict() || (refusal.is_not_found() && self.live.is_some()) =>
            {
                self.reread(plan, &refusal).await
            }
            Err(ApiError::Refused(refusal))
                if refusal.is_immutable_change()
                    && self.desired.may_be_recreated()
                    && let Some(old) = self.live.clone() =>
            {
                Box::pin(self.make_room(old, refusal)).await.map(|()| Step::Changed)
            }
            Err(error) => Err(self.failure(error)),
        }
    }

    pub async fn send(&self, request: WriteRequest<'_>) -> Result<Answer, ApiError> {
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

    pub fn failure(&self, error: ApiError) -> Problem {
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
        // With the annotation gone, it is due its owner reference.
        work.next.lock().read_own_write |=
            before.as_ref().is_some_and(annotations::retains) && !self.live.as_ref().is_some_and(annotations::retains);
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
        if stale.as_ref().map(Stamp::of) != self.live.as_ref().map(Stamp::of) {
            self.work.overtaken.lock().insert(self.desired.id.clone());
        }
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
}
