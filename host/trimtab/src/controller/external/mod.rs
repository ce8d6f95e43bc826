//! Runs the state machine for a resource outside the cluster.

mod delete;
mod hooks;
mod preview;
mod rivals;

use std::time::{Duration, Instant};

pub use hooks::Hooks;
use serde_json::{Value, json};
use trimtab_plan::external::{Claim, Decision, Lifecycle, Observation, Progress, Step};
use trimtab_plan::{
    Finding, Object, Parent, Problem, Reason, admit_parent_fields, marks, parent_finalizer_patch, text,
};
use trimtab_sandbox::Level;

use super::parent_writes::guarded;
use super::reconcile::{Report, Work};
use crate::outbound::Effect;

/// Adoption, late initialisation, an update and its record, with room to spare.
const MAX_STEPS: usize = 10;
/// How long a reconcile waits for a new resource to show, before it leaves that to a later one.
const READ_BACK: Duration = Duration::from_secs(2);

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

impl Work<'_> {
    pub async fn sync_external(&self, hooks: &Hooks<'_>, report: &mut Report) -> Result<(), Problem> {
        let lifecycle = Lifecycle::new(self.policy(), hooks.description, &self.view.parent.object, &report.users)?;
        let mut parent = self.view.parent.object.clone();
        let name = lifecycle.name(&parent);
        let mut observed = hooks.observe(&parent, self.claim().as_ref(), None).await?;
        let (mut created, mut updated, mut stored) = (false, false, false);
        for _ in 0..MAX_STEPS {
            let claim = self.claim().map(|claim| if created { claim.proven() } else { claim });
            let Decision { mut step, findings } =
                lifecycle.decide(&parent, claim.as_ref(), observed.as_ref(), Progress { created, now: now() });
            // Looking again after storing a claim catches a parent that stored its own at the same time.
            let contested = match &step {
                Step::Store(new, _) | Step::Create(new, _) => Some(new),
                Step::Update(_) => claim.as_ref(),
                Step::Rest => claim.as_ref().filter(|_| stored),
                _ => None,
            };
            if let Some(contested) = contested
                && let Some(rival) = self.rival(hooks, contested, claim.as_ref(), observed.is_some()).await?
            {
                if claim.is_some() {
                    self.store_claim(None, &mut Value::Null, &Value::Null).await?;
                }
                step = Step::Stop(Reason::ObjectNotOwned.because(format!("{name} belongs to {rival}")).retried());
            }
            // What belongs to someone else does not show in this parent's status.
            if step != Step::Disclaim
                && !matches!(&step, Step::Stop(problem) if problem.reason == Reason::ObjectNotOwned)
            {
                self.set_status(
                    observed.as_ref().and_then(|observed| observed.status.clone()).map(Value::from),
                    report,
                )?;
            }
            match (step, &observed) {
                (Step::Store(new, spec), _) => {
                    self.store_claim(Some(new), &mut parent, &spec).await?;
                    report.edited_parent = Some(Parent::new(parent.clone()));
                    claim.is_none().then(|| self.log(Level::Info, &format!("adopted {name}")));
                    stored = true;
                }
                (Step::Disclaim, _) => {
                    self.store_claim(None, &mut parent, &Value::Null).await?;
                    observed = hooks.observe(&parent, None, None).await?;
                }
                (Step::Create(new, spec), _) if !created => {
                    observed = self.create(hooks, (claim, new), &mut parent, &spec, report).await?;
                    created = true;
                    self.log(Level::Info, &format!("created {name}"));
                }
                (Step::Update(spec), Some(before)) if !updated => {
                    self.metrics.count_write("external");
                    let outcome = hooks.update(&parent, &spec, before).await;
                    outcome.inspect_err(|_| self.note_drift(&findings, report))?;
                    self.log(Level::Info, &format!("updated {name}: {}", changed(&findings)));
                    (observed, updated) = (
                        hooks.observe(&parent, claim.as_ref(), before.status.clone().map(Value::from).as_ref()).await?,
                        true,
                    );
                }
                (Step::Await(left), _) => {
                    self.come_back(left.min(Duration::from_secs(1)));
                    return Err(Reason::Waiting.because(format!("{name} is being created")));
                }
                (Step::Rest, _) => {
                    self.note_drift(&findings, report);
                    return Ok(());
                }
                (Step::Stop(problem), _) => return Err(problem),
                _ => {
                    return Err(Reason::Waiting
                        .because(format!("{name} does not show the change yet: {}", changed(&findings)))
                        .retried());
                }
            }
        }
        Err(Reason::ApplyFailed.because("the parent does not keep what the host stores on it").retried())
    }

    async fn create(
        &self,
        hooks: &Hooks<'_>,
        (before, claim): (Option<Claim>, Claim),
        parent: &mut Value,
        spec: &Value,
        report: &mut Report,
    ) -> Result<Option<Observation>, Problem> {
        let declared = parent["spec"].clone();
        self.store_claim(Some(claim.clone()), parent, &declared).await?;
        // Once the claim's time is up, the parent may go without waiting for the resource.
        if claim.may_yet_appear(now()).is_none_or(|left| left <= READ_BACK) {
            return Err(Reason::Waiting.because("storing the claim took too long to create on its strength").retried());
        }
        self.metrics.count_write("external");
        let (status, effect) = hooks.create(parent, spec).await;
        let patience = match (&status, effect) {
            (Ok(_), _) | (_, Effect::Unlikely) => READ_BACK,
            (_, Effect::None) => Duration::ZERO,
            (_, Effect::Possible) => claim.may_yet_appear(now()).unwrap_or_default().max(READ_BACK),
        };
        let given = status.clone().unwrap_or_default();
        // After a refusal, only a resource that the parent had before, and that a stale read missed, can be its own.
        let had_one = before.is_some_and(|before| !before.is_attempt());
        let observed = match (&status, effect) {
            (Err(_), Effect::None) if !had_one => Ok(None),
            _ => read_back(hooks, parent, &claim, given.as_ref(), patience).await,
        };
        let kept = match (&status, &observed) {
            (Ok(_), Ok(Some(_))) => None,
            (Ok(_), _) => Some(Some(claim.proven())),
            // Otherwise a resource that someone else makes later would pass for ours.
            (Err(_), Ok(None)) => Some(None),
            // The next look tells by its values whose it is.
            (Err(_), _) => None,
        };
        if let Some(kept) = kept {
            *parent = self.latest().object.clone();
            let spec = parent["spec"].clone();
            self.store_claim(kept, parent, &spec).await?;
        }
        self.set_status(status?, report)?;
        observed
    }

    fn claim(&self) -> Option<Claim> {
        let remembered = &mut self.memory.lock().claim;
        *remembered = Claim::of(&self.latest().object, remembered.as_ref());
        remembered.clone()
    }

    /// Stores the claim and the finalizer in one write, or takes both away. To store one, the parent must be as it
    /// was `seen`, which is then brought up to date.
    pub async fn store_claim(&self, claim: Option<Claim>, seen: &mut Value, spec: &Value) -> Result<(), Problem> {
        let is_as_seen = |live: &Value| {
            live["spec"] == seen["spec"]
                && live.metadata()["annotations"] == seen.metadata()["annotations"]
                && !live.is_terminating()
        };
        let sent = std::sync::atomic::AtomicBool::new(false);
        let patch = |live: &Value| {
            let mut edited = live.clone();
            if claim.is_some() {
                edited["spec"] = spec.clone();
            }
            let annotation = json!({"metadata": {"annotations": {marks::CLAIM: claim.as_ref().map(|claim| json!(claim).to_string())}}});
            let finalizers = parent_finalizer_patch(live, &self.view.revision.finalizers, claim.is_some());
            finalizers.iter().chain([&annotation]).for_each(|patch| json_patch::merge(&mut edited, patch));

            let is_due = claim.is_none() || is_as_seen(live);
            sent.store(is_due, std::sync::atomic::Ordering::Relaxed);
            is_due.then(|| guarded(json_patch::diff(live, &edited).iter().map(|step| json!(step)), live))
        };
        let exists = self.patch_parent(patch).await?;
        if claim.is_some() && !(exists && sent.into_inner()) {
            return Err(Reason::Waiting.because("the parent has changed meanwhile"));
        }
        self.memory.lock().claim = claim;
        seen.clone_from(&self.latest().object);
        Ok(())
    }

    fn set_status(&self, status: Option<Value>, report: &mut Report) -> Result<(), Problem> {
        if let Some(status) = status {
            let fields = admit_parent_fields(
                self.policy(),
                &self.view.parent,
                json!({"status": status}),
                "the observed status",
            )?;
            report.wishes.parent_fields = Some(fields);
        }
        Ok(())
    }

    fn note_drift(&self, findings: &[Finding], report: &mut Report) {
        let shown = self.view.parent.id.to_string();
        report.summary.add_drift(&shown, findings);
        report.summary.drift_is_known = true;
        self.log_drift(&shown, findings, report);
    }
}

/// Observes until the resource shows, or for so long.
async fn read_back(
    hooks: &Hooks<'_>,
    parent: &Value,
    claim: &Claim,
    status: Option<&Value>,
    patience: Duration,
) -> Result<Option<Observation>, Problem> {
    let deadline = Instant::now() + patience;
    loop {
        match hooks.observe(parent, Some(claim), status).await? {
            None if Instant::now() < deadline => tokio::time::sleep(patience / 8).await,
            observed => return Ok(observed),
        }
    }
}

fn changed(findings: &[Finding]) -> String {
    text::first_few(
        findings.iter().filter(|finding| finding.verdict.writes()).map(|finding| finding.path.to_string()),
        ", ",
    )
}
