//! What a reconcile would do, found with the real plugin and planner, and no write.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use trimtab_plan::text::Redactor;
use trimtab_plan::{
    Action, Desired, Finding, GroupKind, Object, ObjectId, Observed, Outcome, ParentWriter, Part, Pass, Problem,
    Reason, Summary, UserRules, Verdict, annotations, is_orphaned, is_removable, marks, plan_dependent,
};
use trimtab_sandbox::{Hook, Level};

use super::evaluate::Output;
use super::external::Hooks;
use super::reads::View;
use super::report::ORPHANED;
use super::{Module, Revision};
use crate::cluster::Event;

/// Marks an entry of `managedFields` that stands in for one that a file lacks.
pub const ASSUMED: &str = "assumed";

#[derive(Clone, Debug, PartialEq)]
pub enum Intent {
    Nothing,
    Create,
    Update,
    Delete,
    /// Left as it is on purpose, with why.
    Keep(String),
    Blocked(Problem),
}

pub struct PreviewedObject {
    pub id: ObjectId,
    pub intent: Intent,
    pub findings: Vec<Finding>,
    /// What an apply would send.
    pub body: Option<Value>,
    /// Its `managedFields` were made up, so what the write would remove is unknown.
    pub assumed: bool,
}

impl PreviewedObject {
    pub fn new(id: ObjectId, intent: Intent) -> Self {
        Self { id, intent, findings: Vec::new(), body: None, assumed: false }
    }
}

pub struct Preview {
    /// The fields that the plugin sets on the parent.
    pub parent: PreviewedObject,
    pub dependents: Vec<PreviewedObject>,
    pub summary: Summary,
    /// There was no output to plan.
    pub stopped: bool,
    pub secrets: Redactor,
    /// An earlier call may have put values into dependents that came from a Secret, and that it no longer has.
    pub draws_on_secrets: bool,
    pub events: Vec<Event>,
    pub logs: Vec<(Level, String)>,
    pub requeue_after: Option<Duration>,
    /// The reason that the plugin gave for its failure.
    pub failure_reason: Option<String>,
}

pub async fn preview(revision: &Arc<Revision>, module: &Module, parent: Value) -> Preview {
    let mut leftovers = Vec::new();
    for id in revision.leftovers(parent.uid()) {
        if let Some(watches) = revision.dependents_of(&id.kind) {
            leftovers.extend(revision.fetch(&watches.info, &id).await.unwrap_or_default());
        }
    }
    let view = View::new(revision.clone(), parent, leftovers, None);
    let mut preview = Preview {
        parent: PreviewedObject::new(view.parent.id.clone(), Intent::Nothing),
        dependents: Vec::new(),
        summary: Summary::default(),
        stopped: false,
        secrets: Redactor::default(),
        draws_on_secrets: false,
        events: Vec::new(),
        logs: Vec::new(),
        requeue_after: None,
        failure_reason: None,
    };
    let fits = module.fits(&revision.policy).map_err(|fault| Reason::OutputRefused.because(fault));
    if let Err(problem) = async {
        fits?;
        preview.fill(&view, module).await
    }
    .await
    {
        let untouched = |id: &ObjectId| PreviewedObject::new(id.clone(), Intent::Blocked(problem.clone()));
        preview.dependents = view.live.keys().map(untouched).collect();
        preview.summary.problems.push(problem);
        preview.stopped = true;
    }
    let references = revision.spec().references.iter().map(|entry| GroupKind::new(&entry.api_version, &entry.kind));
    let kinds_read = std::mem::take(&mut *view.kinds_read.lock());
    let mut kinds = references.chain(kinds_read).chain([view.parent.id.kind.clone()]);
    preview.draws_on_secrets = kinds.any(|kind| kind.is_secret());
    preview.secrets = std::mem::take(&mut view.secrets.lock());
    preview
}

impl Preview {
    async fn fill(&mut self, view: &Arc<View>, module: &Module) -> Result<(), Problem> {
        let (spec, parent) = (view.revision.spec(), &view.parent);
        let finalizes = parent.object.is_terminating() && module.finalizes() && module.description.is_none();
        if parent.object.is_terminating() && !finalizes {
            return Err(Reason::Waiting.because("the parent is being deleted"));
        }
        if annotations::is_paused(&parent.object) && !finalizes {
            return Err(Reason::Paused.because(format!("{} is \"true\"", marks::PAUSED)));
        }
        let users = view.user_rules().await?;
        users.invalid.first().cloned().map_or(Ok(()), Err)?;
        self.summary.problems.extend(users.not_allowed.iter().cloned());
        self.summary.problems.extend(annotations::faults(&parent.object, &parent.id.to_string()));

        if let Some(hooks) = Hooks::of(view, module, None) {
            let resource = hooks.preview(view, &users).await?;
            self.summary.add_drift(&parent.id.to_string(), &resource.findings);
            if let Intent::Blocked(problem) = &resource.intent {
                self.summary.problems.push(problem.clone());
            }
            self.dependents.push(resource);
            return Ok(());
        }
        let (hook, cause) = if finalizes { (Hook::Finalize, "Deleted") } else { (Hook::Reconcile, "Changed") };
        let evaluation = view.evaluate(module, hook, cause).await;
        (self.logs, self.requeue_after) = (evaluation.logs, evaluation.requeue_after);
        self.failure_reason.clone_from(&evaluation.wishes.failure_reason);
        self.events = [evaluation.events, evaluation.wishes.events_on_success].concat();
        self.parent.body.clone_from(&evaluation.wishes.parent_fields);
        if finalizes && !evaluation.wishes.finished && matches!(evaluation.output, Output::Objects(_)) {
            self.summary.problems.push(Reason::Waiting.because("the plugin's finalize is not done"));
        }
        self.plan_parent(view, &users, evaluation.wishes.parent_fields.as_ref());
        if evaluation.wishes.deletes_parent {
            self.parent.intent = Intent::Delete;
        }
        match evaluation.output {
            Output::Objects(desired) if !spec.observe => self.plan_dependents(view, &users, &desired).await,
            Output::Stopped(problem) => return Err(problem),
            _ => {}
        }
        Ok(())
    }

    fn plan_parent(&mut self, view: &View, users: &UserRules, fields: Option<&Value>) {
        let (policy, parent) = (&view.revision.policy, &view.parent);
        let writer = ParentWriter { policy, parent, users, fields, summary: None, now: "", verbose: true };
        for part in [Part::Main, Part::Status].into_iter().filter(|_| fields.is_some()) {
            let plan = writer.plan(part, &parent.object, None);
            self.summary.add_drift(&parent.id.to_string(), &plan.findings);
            self.summary.problems.extend(plan.problem);
            self.parent.findings.extend(plan.findings.into_iter().filter(|finding| !finding.is_condition()));
        }
        if self.parent.findings.iter().any(|finding| finding.verdict.writes()) {
            self.parent.intent = Intent::Update;
        }
    }

    async fn plan_dependents(&mut self, view: &View, users: &UserRules, desired: &[Desired]) {
        let (policy, parent) = (&view.revision.policy, &view.parent);
        let mut pass = Pass::new(desired);
        for index in pass.waves().into_iter().flatten() {
            let planned = plan_one(view, users, &desired[index], pass.wait(index)).await;
            let blocked = |problem: Problem| {
                (
                    PreviewedObject::new(desired[index].id.clone(), Intent::Blocked(problem.clone())),
                    Outcome::unwritten(problem),
                )
            };
            let (object, outcome) = planned.unwrap_or_else(blocked);
            self.dependents.push(object);
            pass.record(index, outcome);
        }
        let pruning = pass.pruning(policy, parent, view.live.values());
        pass.summarize(parent, &pruning, &mut self.summary);

        let wanted: std::collections::HashSet<&ObjectId> = desired.iter().map(|desired| &desired.id).collect();
        let due: std::collections::HashSet<&str> = pruning.due.iter().map(|object| object.uid()).collect();
        for (id, object) in view.live.iter().filter(|(id, _)| !wanted.contains(id)) {
            let intent = match is_removable(policy, parent, object) {
                _ if due.contains(object.uid()) => Intent::Delete,
                None => Intent::Keep(
                    "it has the marks, but this Reconciler did not write it or no longer controls it".into(),
                ),
                Some(_) if object.is_terminating() => Intent::Keep("it is being deleted".into()),
                Some(_) if is_orphaned(policy, parent, object) => Intent::Keep(ORPHANED.into()),
                Some(trimtab_plan::DeletionPolicy::Delete) => {
                    Intent::Keep("its pruning is held up by a failure or a wait".into())
                }
                Some(policy) => Intent::Keep(format!("it has left the output, and its deletion policy is {policy:?}")),
            };
            self.dependents.push(PreviewedObject::new(id.clone(), intent));
        }
    }
}

async fn plan_one(
    view: &View,
    users: &UserRules,
    desired: &Desired,
    wait: Option<Problem>,
) -> Result<(PreviewedObject, Outcome), Problem> {
    let mut live = view.known(desired, |_| false).await?;
    if let (None, Some(info)) = (&live, &desired.kind.info) {
        // A run learns of an object in the way from the conflict that its write gets.
        live = view.fetch(info, &desired.id).await?;
    }
    if desired.hold {
        return Ok((
            PreviewedObject::new(desired.id.clone(), Intent::Keep("the plugin holds it".into())),
            Outcome::settled(desired, live.as_ref()),
        ));
    }
    let plan = |live: Option<&Value>| {
        plan_dependent(
            &view.revision.policy,
            &view.parent,
            users,
            desired,
            Observed { live, verbose: true, ..Observed::default() },
        )
    };
    let mut planned = plan(live.as_ref());
    if let (Action::Supersede(patch), Some(live)) = (&planned.action, &mut live) {
        live["metadata"]["managedFields"] = patch.metadata()["managedFields"].clone();
        planned = plan(Some(live));
    }
    let assumed =
        live.iter().flat_map(|live| live.metadata()["managedFields"].items()).any(|entry| entry[ASSUMED] == true);
    if assumed {
        // A field that has its declared value is taken to be ours already.
        planned.findings.retain(|finding| finding.verdict != Verdict::Claim);
        let is_settled = planned.repairs && !planned.findings.iter().any(|finding| finding.verdict.writes());
        planned.action = match planned.action {
            Action::Update(write) if is_settled => Action::Rest(write),
            action => action,
        };
    }
    let body = match &planned.action {
        Action::Rest(write) | Action::Create(write) | Action::Update(write) => Some(write.unconditional().body),
        _ => None,
    };
    let (intent, outcome) = match (wait, planned.action) {
        (Some(problem), _) | (_, Action::Blocked(problem)) => {
            (Intent::Blocked(problem.clone()), Outcome::unwritten(problem))
        }
        (_, Action::Rest(_) | Action::Supersede(_)) => (Intent::Nothing, Outcome::settled(desired, live.as_ref())),
        // The body has no status, so it is ready only if its kind needs none.
        (_, Action::Create(write)) => (Intent::Create, Outcome::settled(desired, Some(&write.body))),
        (_, Action::Update(write)) => (Intent::Update, Outcome::settled(desired, Some(&write.body))),
    };
    let object = PreviewedObject { id: desired.id.clone(), intent, findings: planned.findings.clone(), body, assumed };
    Ok((object, Outcome { findings: planned.findings, not_allowed: planned.not_allowed, ..outcome }))
}
