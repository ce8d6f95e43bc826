//! Takes the steps that the planner's state machine decides, until the resource is as declared.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use trimtab_contract::Level;
use trimtab_plan::external::{self, Contender, Decision, Lifecycle, Observation, OwnershipRecord, Purpose, Step};
use trimtab_plan::{Finding, Parent, Problem, Reason, admit_parent_fields, marks, text};

use super::claimants::Search;
use super::claims::Claims;
use super::hooks::{Hooks, now, resource_id};
use super::rivals::rival;
use crate::plugin::{Effect, External, ParentChange};
use crate::problems::require_whole;
use crate::reconcile::target::Clients;
use crate::report::{OutputObject, Progress};
use crate::writer::Verb;

/// Adoption, late initialisation, an update and its record, with room to spare.
const MAX_STEPS: usize = 10;
/// How long a reconcile waits for a new resource to show, before it leaves that to a later one.
const READ_BACK: Duration = Duration::from_secs(2);

pub async fn sync(
    clients: Clients<'_>,
    claims: &Claims<'_>,
    plugin: &dyn External,
    progress: &mut Progress,
) -> Result<(), Problem> {
    require_whole(&clients.context.parent.object).map_err(|problem| progress.stop(problem))?;
    let resource = Resource { clients, claims, hooks: Hooks::new(clients.context, plugin, clients.reporter) };
    let synced = resource.sync(progress).await;
    progress.followup.failure_reason = resource.hooks.failure_reason.into_inner();
    clients.reporter.detail(|details| {
        let (id, blocked_by) = (resource_id(&clients.context.parent.id), synced.clone().err());
        let resource = OutputObject { id, is_held: false, may_be_recreated: false, blocked_by };
        details.output = progress.stopped_by.is_none().then(|| vec![resource]);
    });
    synced
}

struct Resource<'a> {
    clients: Clients<'a>,
    claims: &'a Claims<'a>,
    hooks: Hooks<'a>,
}

impl Resource<'_> {
    async fn sync(&self, progress: &mut Progress) -> Result<(), Problem> {
        let Self { clients: Clients { context, sender, reporter, schedule, .. }, claims, hooks } = self;
        let (id, mut parent) = (resource_id(&context.parent.id), context.parent.object.clone());
        let lifecycle = Lifecycle::new(context.policy(), hooks.description, &parent, &progress.users);
        let lifecycle = lifecycle.map_err(|problem| progress.stop(problem))?;
        let name = lifecycle.name(&parent);
        let observed = hooks.observe(&parent, claims.current().as_ref(), None).await;
        let mut observed = observed.map_err(|problem| progress.stop(problem))?;
        let (mut created, mut updated, mut stored) = (false, false, false);
        let had_claim = claims.current().is_some();
        for _ in 0..MAX_STEPS {
            let claim = claims.current().map(|claim| if created { claim.proven() } else { claim });
            let Decision { mut step, findings } = lifecycle.decide(
                &parent,
                claim.as_ref(),
                observed.as_ref(),
                external::Progress { created, now: now() },
            );
            reporter.detail(|details| details.plans.entry(id.clone()).or_default().findings.clone_from(&findings));
            step = self.with_address(step, &parent, claim.as_ref());
            let is_adoption = !(had_claim || created);
            if let Some((contender, search)) = contest(&step, &parent, claim.as_ref(), is_adoption, stored)
                && let Some(belongs) = rival(hooks, contender, observed.is_some(), search).await?
            {
                if claim.is_some() {
                    claims.remove().await?;
                }
                step = Step::Stop(Reason::ObjectNotOwned.because(format!("{name} {belongs}")).retried());
            }
            // What belongs to someone else does not show in this parent's status.
            if step != Step::Disclaim
                && !matches!(&step, Step::Stop(problem) if problem.reason == Reason::ObjectNotOwned)
            {
                self.set_status(observed.as_ref().and_then(status_of), progress)?;
            }
            match (step, &observed) {
                (Step::Store(new, spec), _) => {
                    claims.store(new, &parent, &spec).await?;
                    parent = self.latest_parent();
                    progress.edited_parent = Some(Parent::new(parent.clone()));
                    claim.is_none().then(|| reporter.log(Level::Info, &format!("adopted {name}")));
                    stored = true;
                }
                (Step::Disclaim, _) => {
                    claims.remove().await?;
                    parent = self.latest_parent();
                    observed = hooks.observe(&parent, None, None).await?;
                }
                (Step::Create(new, spec), _) if !created => {
                    claims.store(new.clone(), &parent, &parent["spec"]).await?;
                    // Once the claim's time is up, the parent may go without waiting for the resource.
                    if new.may_yet_appear(now()).is_none_or(|left| left <= READ_BACK) {
                        let message = "storing the claim took so long that nothing is created yet";
                        return Err(Reason::Waiting.because(message).retried());
                    }
                    if !sender.writer.permits(&id, Verb::Create) {
                        return Ok(());
                    }
                    observed = self.create(claim, new, &spec, progress).await?;
                    (parent, created) = (self.latest_parent(), true);
                    reporter.log(Level::Info, &format!("created {name}"));
                }
                (Step::Update(spec), Some(before)) if !updated => {
                    if !sender.writer.permits(&id, Verb::Update) {
                        self.note_drift(&findings, progress);
                        return Ok(());
                    }
                    hooks.update(&parent, &spec, before).await.inspect_err(|_| self.note_drift(&findings, progress))?;
                    reporter.log(Level::Info, &format!("updated {name}: {}", changed(&findings)));
                    observed = hooks.observe(&parent, claim.as_ref(), status_of(before).as_ref()).await?;
                    updated = true;
                }
                (Step::Await(left), _) => {
                    schedule.after(left.min(Duration::from_secs(1)));
                    return Err(Reason::Waiting.because(format!("{name} is being created")));
                }
                (Step::Unchanged, _) => {
                    self.note_drift(&findings, progress);
                    return Ok(());
                }
                (Step::Stop(problem), _) => return Err(problem),
                _ => {
                    let message = format!("{name} does not show the change yet: {}", changed(&findings));
                    return Err(Reason::Waiting.because(message).retried());
                }
            }
        }
        Err(Reason::ApplyFailed.because("the parent does not keep what the host stores on it").retried())
    }

    /// Keeps the claim's address up to date. Two Reconcilers of one parent share its claim, and must not take turns.
    fn with_address(&self, step: Step, parent: &Value, claim: Option<&OwnershipRecord>) -> Step {
        let located = |claim: &OwnershipRecord| self.hooks.located(claim.clone());
        let is_outdated = |claim: &OwnershipRecord| {
            let is_shared = marks::finalizers_on(parent).count() > 1;
            self.clients.context.policy().holds(parent)
                && located(claim) != *claim
                && !(is_shared && claim.has_address())
        };
        match (step, claim) {
            (Step::Store(new, spec), _) => Step::Store(located(&new), spec),
            (Step::Create(new, spec), _) => Step::Create(located(&new), spec),
            (Step::Unchanged | Step::Update(_), Some(claim)) if is_outdated(claim) => {
                Step::Store(located(claim), parent["spec"].clone())
            }
            (step, _) => step,
        }
    }

    /// `claim` has just been stored in place of the one `before`. Afterwards it says what came of the creation.
    async fn create(
        &self,
        before: Option<OwnershipRecord>,
        claim: OwnershipRecord,
        spec: &Value,
        progress: &mut Progress,
    ) -> Result<Option<Observation>, Problem> {
        let parent = &self.latest_parent();
        let (status, effect) = self.hooks.create(parent, spec).await;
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
            _ => self.read_back(parent, &claim, given.as_ref(), patience).await,
        };
        match (&status, &observed) {
            (Ok(_), Ok(Some(_))) => {}
            (Ok(_), _) => self.claims.store(claim.proven(), parent, &parent["spec"]).await?,
            // Otherwise a resource that someone else makes later would pass for ours.
            (Err(_), Ok(None)) => self.claims.remove().await?,
            // The next observation tells by the values whose it is.
            (Err(_), _) => {}
        }
        self.set_status(status?, progress)?;
        observed
    }

    /// Observes until the resource shows, or for so long.
    async fn read_back(
        &self,
        parent: &Value,
        claim: &OwnershipRecord,
        status: Option<&Value>,
        patience: Duration,
    ) -> Result<Option<Observation>, Problem> {
        let deadline = Instant::now() + patience;
        loop {
            match self.hooks.observe(parent, Some(claim), status).await? {
                None if Instant::now() < deadline => tokio::time::sleep(patience / 8).await,
                observed => return Ok(observed),
            }
        }
    }

    fn latest_parent(&self) -> Value {
        self.clients.parent.with_latest(Value::clone)
    }

    fn set_status(&self, status: Option<Value>, progress: &mut Progress) -> Result<(), Problem> {
        if let Some(status) = status {
            let (context, fields) = (self.clients.context, json!({"status": status}));
            let fields = admit_parent_fields(context.policy(), &context.parent, fields, "the observed status")?;
            progress.parent = ParentChange::Set(fields);
        }
        Ok(())
    }

    fn note_drift(&self, findings: &[Finding], progress: &mut Progress) {
        let shown = self.clients.context.parent.id.to_string();
        progress.summary.add_drift(&shown, findings);
        progress.summary.drift_is_known = true;
        self.clients.reporter.log_drift(&shown, findings);
    }
}

fn status_of(observed: &Observation) -> Option<Value> {
    observed.status.clone().map(Value::from)
}

fn changed(findings: &[Finding]) -> String {
    let written = findings.iter().filter(|finding| finding.action.writes());
    text::first_few(written.map(|finding| finding.path.to_string()), ", ")
}

/// The claim that a step stands on, and how far to look for a rival. `is_stored` if this reconcile has stored the claim.
fn contest<'c>(
    step: &'c Step,
    parent: &'c Value,
    held: Option<&'c OwnershipRecord>,
    is_adoption: bool,
    is_stored: bool,
) -> Option<(Contender<'c>, Search)> {
    let wanted = match step {
        Step::Store(new, _) | Step::Create(new, _) => new,
        Step::Update(_) => held?,
        // Looking again catches a parent that stored its own claim at the same time.
        Step::Unchanged if is_stored => held?,
        _ => return None,
    };
    let search = match step {
        Step::Create(..) => Search::Visible,
        _ if is_adoption => Search::Everywhere,
        Step::Update(_) => Search::Visible,
        // A note in the claim is not worth a list.
        _ => Search::Watched,
    };
    Some((Contender { parent, wanted, held, purpose: Purpose::Manage }, search))
}
