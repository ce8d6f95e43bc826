//! Runs the state machine for a resource outside the cluster.

mod hooks;
mod preview;

use std::time::{Duration, Instant};

pub use hooks::Hooks;
use serde_json::{Value, json};
use trimtab_plan::external::{Claim, Decision, Lifecycle, Observation, Progress, Step, retains};
use trimtab_plan::{Finding, Object, Parent, Problem, Reason, admit_parent_fields, marks, text};
use trimtab_sandbox::Level;

use super::parent_writes::{finalizer_patch, guarded};
use super::reconcile::{Report, Work};

/// Adoption, late initialisation, an update and its record, with room to spare.
const MAX_STEPS: usize = 8;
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
        let mut observed = hooks.observe(&parent, self.claim(hooks).as_ref(), None).await?;
        let (mut created, mut updated) = (false, false);
        for _ in 0..MAX_STEPS {
            let claim = self.claim(hooks);
            let Decision { step, findings } =
                lifecycle.decide(&parent, claim.as_ref(), observed.as_ref(), Progress { created, now: now() });
            // What belongs to someone else does not show in this parent's status.
            if !matches!(&step, Step::Stop(problem) if problem.reason == Reason::ObjectNotOwned) {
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
        self.metrics.count_write("external");
        let (status, may_have_had_effect) = hooks.create(parent, spec).await;
        if status.is_err() && !may_have_had_effect {
            // Otherwise a resource that someone else has just made would pass for ours.
            self.store_claim(before, &mut Value::Null, &Value::Null).await?;
        }
        let status = status?;
        self.set_status(status.clone(), report)?;
        let deadline = Instant::now() + READ_BACK;
        loop {
            match hooks.observe(parent, Some(&claim), status.as_ref()).await? {
                None if Instant::now() < deadline => tokio::time::sleep(READ_BACK / 8).await,
                observed => return Ok(observed),
            }
        }
    }

    /// It needs no rule and no annotation but the deletion policy, so no mistake in those blocks it.
    pub async fn delete_external(&self, hooks: &Hooks<'_>) -> Result<(), Problem> {
        let parent = &self.view.parent.object;
        let Some(claim) = self.claim(hooks).filter(|_| !retains(parent)) else { return Ok(()) };
        match (hooks.observe(parent, Some(&claim), None).await?, claim.may_yet_appear(now())) {
            (Some(observed), _) => {
                self.metrics.count_write("external");
                hooks.delete(parent, &observed).await?;
                self.log(Level::Info, "deleted the resource");
            }
            (None, Some(left)) => {
                self.come_back(left.min(Duration::from_secs(1)));
                return Err(Reason::Waiting.because("the resource may have been created, and not show yet"));
            }
            (None, None) => {}
        }
        Ok(())
    }

    fn claim(&self, hooks: &Hooks<'_>) -> Option<Claim> {
        let remembered = &mut self.memory.lock().claim;
        *remembered =
            Claim::of(&self.latest().object, &self.view.revision.finalizers[0], hooks.description, remembered.as_ref());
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
            let finalizers = finalizer_patch(live, &self.view.revision.finalizers, claim.is_some());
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

fn changed(findings: &[Finding]) -> String {
    text::first_few(
        findings.iter().filter(|finding| finding.verdict.writes()).map(|finding| finding.path.to_string()),
        ", ",
    )
}
