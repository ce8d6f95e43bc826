//! What a dry run has recorded, sorted by object.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use trimtab_contract::{Cause, Event, Level};
use trimtab_plan::text::Redactor;
use trimtab_plan::{
    DeletionPolicy, FieldAction, Finding, Gauges, GroupKind, Need, Object, ObjectId, Patch, Problem, Reason,
    ReferenceKind, Summary, has_drawn_on_secrets, is_orphaned, is_removable, is_run, is_shared_by, marks,
};

use crate::context::{Action, Context};
use crate::plugin::ParentChange;
use crate::reconcile::ORPHANED;
use crate::report::{OutputObject, Planned, Report};
use crate::writer::{RecordedWrite, Verb};

/// Marks an entry of `managedFields` that stands in for one that a file lacks.
pub const ASSUMED: &str = "assumed";
/// The kind under which an action is listed.
const ENDPOINT: &str = "endpoint";

#[derive(Clone, Debug, PartialEq)]
pub enum Intent {
    Nothing,
    Create,
    Update,
    /// A patch takes its owner reference off, or notes on it that it is to be kept.
    Retain,
    /// With why.
    Delete(&'static str),
    /// Of an object that the parent does not own, with why unless the plugin asks for it.
    Patch(&'static str),
    Evict,
    /// Left as it is on purpose, with why.
    Keep(String),
    /// It is to be deleted, once a failure or a wait has passed.
    DeleteLater,
    Blocked(Problem),
    /// An action on an endpoint, with what it would send.
    Act(String),
}

pub struct PreviewedObject {
    pub id: ObjectId,
    pub intent: Intent,
    pub findings: Vec<Finding>,
    /// What an apply would send.
    pub body: Option<Value>,
    /// Its `managedFields` were made up, so what the write would remove is unknown.
    pub assumed: bool,
    /// Only the server knows whether a change is immutable, so any may be where `Recreate` applies.
    pub may_be_replaced: bool,
    /// An earlier call may have put a Secret's value into it, whatever the plugin reads now.
    pub may_hold_secret: bool,
    /// It is updated because the output differs from the one that it was last written for.
    pub is_redeclared: bool,
    pub is_shared: bool,
    /// The live object stands for one run.
    pub is_run: bool,
    /// For a patch, its field manager and its entry in `references`.
    pub patched_as: Option<(String, Arc<ReferenceKind>)>,
}

pub struct Preview {
    /// Conditions and finalizers alone do not count as an update of it.
    pub parent: PreviewedObject,
    /// What the output does to each dependent, or to the resource outside the cluster.
    pub dependents: Vec<PreviewedObject>,
    /// What the host does whatever the output: it retains objects, and deletes those of a parent that goes. Also
    /// the action that the call ended at.
    pub upkeep: Vec<PreviewedObject>,
    /// Patches and evictions, in their order.
    pub references: Vec<PreviewedObject>,
    pub summary: Summary,
    /// Why there was no output to plan.
    pub stopped_by: Option<Problem>,
    /// What the plugin would do after that action is not known.
    pub ends_at_action: bool,
    pub has_sent_requests: bool,
    /// Why a read of the plugin's failed, if that may pass.
    pub failed_read: Option<String>,
    pub secrets: Redactor,
    /// An earlier call may have put values into dependents that came from a Secret, and that it no longer has.
    pub draws_on_secrets: bool,
    /// Those that the plugin asks to take off the parent.
    pub removed_annotations: BTreeSet<String>,
    pub gauges: Gauges,
    pub events: Vec<Event>,
    pub logs: Vec<(Level, String)>,
    pub requeue_after: Option<Duration>,
    /// The reason that the plugin gave for its failure.
    pub failure_reason: Option<String>,
}

impl Preview {
    /// Each dependent once, with the last thing that would happen to it.
    pub fn objects(&self) -> impl Iterator<Item = &PreviewedObject> {
        let in_upkeep = HashSet::<_>::from_iter(self.upkeep.iter().map(|object| &object.id));
        self.dependents.iter().filter(move |object| !in_upkeep.contains(&object.id)).chain(&self.upkeep)
    }

    /// For a wave. A value that parents hold together changes only when the last of them has the new revision.
    pub(crate) fn excuse_conflicts_among_parents(&mut self) {
        for object in self.dependents.iter().chain(&self.references) {
            let conflicts = object.findings.iter().filter(|finding| finding.action == FieldAction::Conflict);
            let mut rivals = conflicts.flat_map(|finding| &finding.others).peekable();
            if let Intent::Blocked(problem) = &object.intent
                && rivals.peek().is_some()
                && rivals.all(|rival| marks::is_parents_manager(rival))
                && (object.patched_as.is_some() || object.is_shared)
            {
                self.summary.excuse(&object.id.shown_to(&self.parent.id), problem);
            }
        }
    }

    pub(crate) fn new(
        Report { reason, context, mut progress, details, .. }: Report,
        need: &Need,
        writes: &[RecordedWrite],
    ) -> Self {
        match need {
            Need::Nothing | Need::Finalize { call: None, .. } if context.parent.object.is_terminating() => {
                progress.stop(Reason::Waiting.because("the parent is being deleted"));
            }
            Need::Finalize { cause: Cause::Unmatched, .. } if reason.is_none() => {
                progress
                    .summary
                    .problems
                    .push(Reason::Waiting.because("the parent no longer matches, and is finalized"));
            }
            _ => {}
        }
        // A run has no use for the summary of a parent that it releases.
        let untold = progress.stopped_by.clone().filter(|problem| !progress.summary.problems.contains(problem));
        progress.summary.problems.extend(untold);

        let mut unlisted = Unlisted::new(writes);
        let is_owned = |live: &Value| !is_shared_by(context.policy(), &context.parent, live);
        let patched = details.references.iter().map(|one| &one.id);
        let patched = HashSet::<_>::from_iter(patched.filter(|id| !context.live.get(id).is_some_and(is_owned)));
        unlisted.changes.retain(|id, _| !patched.contains(id));
        let (id, findings) = (&context.parent.id, &details.parent_findings);
        let mut conflicts = progress.summary.problems.iter().filter(|problem| problem.reason == Reason::FieldConflict);
        let conflict = conflicts.find(|problem| problem.message.starts_with(&format!("{id}:")));
        let intent = match (unlisted.deletions.remove(id), unlisted.changes.remove(id), &progress.parent) {
            (true, _, ParentChange::Delete { why }) => Intent::Delete(why),
            (_, Some(_), _) if findings.iter().any(|finding| finding.action.writes()) => Intent::Update,
            _ => conflict.map_or(Intent::Nothing, |problem| Intent::Blocked(problem.clone())),
        };
        let (findings, body) = (details.parent_findings, details.parent_fields);
        let may_hold_secret = context.live.values().any(has_drawn_on_secrets);
        let parent =
            PreviewedObject { findings, body, may_hold_secret, ..PreviewedObject::new(&context.parent.id, intent) };

        let mut dependents = match (&progress.stopped_by, details.output) {
            (Some(problem), _) => {
                context.live.keys().map(|id| PreviewedObject::new(id, Intent::Blocked(problem.clone()))).collect()
            }
            (_, Some(output)) => unlisted.of_output(&context, &output, details.plans),
            _ => Vec::new(),
        };
        dependents.retain(|object| !patched.contains(&object.id));
        let mut references = details.references;
        for blocked in dependents.iter().filter(|one| one.is_shared && unlisted.changes.remove(&one.id).is_some()) {
            let intent = Intent::Patch("the parent takes its share, or lets go of a value that others hold too");
            references.push(PreviewedObject::new(&blocked.id, intent));
        }
        let mut upkeep = unlisted.into_upkeep(&context, need, reason.is_none());
        let ends_at_action = details.action.is_some();
        upkeep.extend(details.action.map(|Action { endpoint, shown }| {
            let id = ObjectId { kind: GroupKind::new("", ENDPOINT), namespace: String::new(), name: endpoint };
            PreviewedObject::new(&id, Intent::Act(shown))
        }));

        Self {
            parent,
            dependents,
            upkeep,
            references,
            summary: progress.summary,
            stopped_by: progress.stopped_by,
            ends_at_action,
            has_sent_requests: context.requests.sent().is_some(),
            failed_read: context.reads.passing_error().map(|error| error.to_string()),
            draws_on_secrets: context.draws_on_secrets(),
            removed_annotations: progress.followup.removed_annotations,
            gauges: progress.followup.gauges,
            events: details.events,
            logs: details.logs,
            requeue_after: details.requeue_after,
            failure_reason: progress.followup.failure_reason,
            secrets: std::mem::take(&mut context.secrets.lock()),
        }
    }
}

/// The recorded writes that no object of the preview stands for yet.
#[derive(Default)]
struct Unlisted<'w> {
    deletions: BTreeSet<&'w ObjectId>,
    /// The weightiest of each object's other writes.
    changes: BTreeMap<&'w ObjectId, Verb>,
}

impl<'w> Unlisted<'w> {
    fn new(writes: &'w [RecordedWrite]) -> Self {
        let mut unlisted = Self::default();
        for RecordedWrite { id, verb, .. } in writes {
            if *verb == Verb::Delete {
                unlisted.deletions.insert(id);
            } else {
                unlisted.changes.entry(id).and_modify(|known| *known = (*known).max(*verb)).or_insert(*verb);
            }
        }
        unlisted
    }

    /// The objects of the output, then those that have left it.
    fn of_output(
        &mut self,
        context: &Context,
        output: &[OutputObject],
        mut plans: HashMap<ObjectId, Planned>,
    ) -> Vec<PreviewedObject> {
        let mut objects = Vec::from_iter(output.iter().map(|object| {
            // The only write to an object that is held or blocked retains it.
            let is_applied = !object.is_held && object.blocked_by.is_none();
            let verb = is_applied.then(|| self.changes.remove(&object.id)).flatten();
            PreviewedObject::of_output(context, object, plans.remove(&object.id).unwrap_or_default(), verb)
        }));
        let wanted = HashSet::<_>::from_iter(output.iter().map(|object| &object.id));
        for (id, live) in context.live.iter().filter(|(id, _)| !wanted.contains(id)) {
            let intent = match if_left_out(context, live) {
                Intent::DeleteLater if self.deletions.remove(id) => Intent::Delete("it has left the output"),
                intent => intent,
            };
            objects.push(PreviewedObject { is_run: is_run(live), ..PreviewedObject::new(id, intent) });
        }
        objects
    }

    fn into_upkeep(self, context: &Context, need: &Need, is_released: bool) -> Vec<PreviewedObject> {
        let why = match need {
            Need::Finalize { cause: Cause::Unmatched, .. } => "its parent no longer matches, and onUnmatch is Finalize",
            Need::Finalize { .. } => "its parent is being deleted",
            _ => "it is the copy of an object that has been replaced",
        };
        let mut intents = BTreeMap::new();
        if matches!(need, Need::Finalize { cause: Cause::Unmatched, .. }) && !is_released {
            let is_doomed = |(_, live): &(_, &Value)| {
                is_removable(context.policy(), &context.parent, live)
                    .is_some_and(|asked| asked != DeletionPolicy::Retain)
            };
            intents.extend(context.live.iter().filter(is_doomed).map(|(id, _)| (id, Intent::DeleteLater)));
        }
        for (id, verb) in self.changes {
            intents.entry(id).or_insert(if verb == Verb::Create { Intent::Create } else { Intent::Retain });
        }
        intents.extend(self.deletions.into_iter().map(|id| (id, Intent::Delete(why))));
        intents.into_iter().map(|(id, intent)| PreviewedObject::new(id, intent)).collect()
    }
}

impl PreviewedObject {
    pub(crate) fn of_patch(patch: &Patch, manager: String, intent: Intent, findings: Vec<Finding>) -> Self {
        // No note tells whether an earlier call had Secrets within reach. A label is no place for one.
        let may_hold_secret = findings.iter().any(|finding| !finding.path.starts_with(&["metadata", "labels"]));
        let changes_own = |finding: &Finding| finding.ours && finding.action.writes();
        Self {
            is_redeclared: matches!(intent, Intent::Patch(_)) && findings.iter().any(changes_own),
            findings,
            body: Some(patch.fields.clone()).filter(|_| !patch.is_withdrawal()),
            patched_as: Some((manager, patch.kind.clone())),
            may_hold_secret,
            ..Self::new(&patch.id, intent)
        }
    }

    pub(crate) fn new(id: &ObjectId, intent: Intent) -> Self {
        Self {
            id: id.clone(),
            intent,
            findings: Vec::new(),
            body: None,
            assumed: false,
            may_be_replaced: false,
            may_hold_secret: false,
            is_redeclared: false,
            is_shared: false,
            is_run: false,
            patched_as: None,
        }
    }

    /// `verb` is the weightiest of its writes.
    fn of_output(context: &Context, object: &OutputObject, planned: Planned, verb: Option<Verb>) -> Self {
        let Planned { mut findings, body, repairs, is_update, may_hold_secret, .. } = planned;
        let entries = context.live.get(&object.id).map_or(&[][..], |live| live.metadata()["managedFields"].items());
        let assumed = entries.iter().any(|entry| entry[ASSUMED] == true);
        // Without the real entry, a field that has its declared value is taken to be ours already.
        findings.retain(|finding| !assumed || finding.action != FieldAction::Claim);
        let is_settled = assumed && repairs && !findings.iter().any(|finding| finding.action.writes());
        let intent = match (&object.blocked_by, verb) {
            (Some(problem), _) => Intent::Blocked(problem.clone()),
            _ if object.is_held => Intent::Keep("the plugin holds it".into()),
            (_, Some(Verb::Create)) => Intent::Create,
            (_, Some(Verb::Update)) if is_settled => Intent::Nothing,
            (_, Some(Verb::Patch)) if !is_update => Intent::Retain,
            (_, Some(_)) => Intent::Update,
            (_, None) => Intent::Nothing,
        };
        let may_be_replaced =
            object.may_be_recreated && is_update && findings.iter().any(Finding::changes_more_than_metadata);
        let is_shared = context.policy().dependent(&object.id.kind).is_some_and(|kind| kind.options.shared)
            || context.live.get(&object.id).is_some_and(|live| is_shared_by(context.policy(), &context.parent, live));
        let was_written = context.live.get(&object.id).is_some_and(|live| live.annotation(marks::STATE).is_some());
        let is_redeclared = intent == Intent::Update && !repairs && was_written;
        Self {
            findings,
            body,
            assumed,
            may_be_replaced,
            may_hold_secret,
            is_redeclared,
            is_shared,
            is_run: context.live.get(&object.id).is_some_and(is_run),
            ..Self::new(&object.id, intent)
        }
    }
}

/// What becomes of a dependent that the output does not have.
fn if_left_out(context: &Context, live: &Value) -> Intent {
    let (policy, parent) = (context.policy(), &context.parent);
    Intent::Keep(match is_removable(policy, parent, live) {
        None if is_shared_by(policy, parent, live) => "it is shared".into(),
        None => "it has the marks, but this Reconciler did not write it or no longer controls it".into(),
        Some(_) if live.is_terminating() => "it is being deleted".into(),
        Some(_) if is_orphaned(policy, parent, live) => ORPHANED.into(),
        Some(DeletionPolicy::Delete) => return Intent::DeleteLater,
        Some(policy) => format!("it has left the output, and its deletion policy is {policy:?}"),
    })
}
