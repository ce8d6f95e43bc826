//! Runs a new module over all live parents, with no write, to see whether it may take over.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use trimtab_plan::{
    Action, DeletionPolicy, Desired, Finding, Object, ObjectId, Observed, Problem, is_removable, plan_dependent, text,
};
use trimtab_sandbox::Hook;

use super::evaluate::Output;
use super::external::Hooks;
use super::reads::View;
use super::{Module, Revision};
use crate::cluster::Key;

const PARALLEL_CALLS: usize = 8;
const ALWAYS_ALLOWED_DELETIONS: usize = 10;

type Subject<'a> = (&'a Arc<Revision>, &'a Module);

/// The dependents that a module would delete, or its failure.
type Verdict = Result<BTreeSet<ObjectId>, Problem>;

/// What a module is compared with. Only what is new counts against it.
#[derive(Clone, Copy)]
pub enum Baseline<'a> {
    Running(Subject<'a>),
    /// Only the spec is new, so only deletions count.
    SameModule(Subject<'a>),
    /// The old module is lost, but the parents still show how it did.
    Conditions,
    None,
}

/// Returns why `new` must be held.
pub async fn trial(new: Subject<'_>, baseline: Baseline<'_>) -> Option<String> {
    let (revision, _) = new;
    let dependents = revision.dependents.iter().flat_map(|watches| watches.list(None));
    let dependents = dependents.filter(|object| object.reconciler() == Some(revision.name())).count();
    let allowed = revision.spec().rollout.max_deletions.unwrap_or(ALWAYS_ALLOWED_DELETIONS.max(dependents / 2));
    if matches!(baseline, Baseline::None | Baseline::SameModule(_)) && dependents <= allowed {
        return None;
    }

    let compare = |key: Key| async move {
        // A brief call never waits, and others share this thread.
        tokio::task::yield_now().await;
        let verdict = judge(new, &key).await;
        let before = match (baseline, &verdict) {
            (_, Ok(deleted)) if deleted.is_empty() => None,
            (Baseline::Running(old), _) | (Baseline::SameModule(old), Ok(_)) => Some(judge(old, &key).await),
            (Baseline::Conditions, _) if is_synced(revision, &key) => Some(Ok(BTreeSet::new())),
            _ => None,
        };
        match (verdict, before) {
            (Err(problem), Some(Ok(_))) => Err(format!(
                "it fails on {} {key}, where the running one does not: {}: {}",
                revision.spec().resource.kind,
                problem.reason,
                problem.message
            )),
            (Err(_), _) => Ok(BTreeSet::new()),
            (Ok(pruned), before) => Ok(&pruned - &before.and_then(Result::ok).unwrap_or_default()),
        }
    };
    let parents: Vec<Key> = revision.parents.list(None).iter().map(|parent| parent.key.clone()).collect();
    let mut results = stream::iter(parents).map(compare).buffer_unordered(PARALLEL_CALLS).boxed();
    let mut deletions = BTreeSet::new();
    while let Some(result) = results.next().await {
        match result {
            Ok(pruned) => deletions.extend(pruned),
            // One is enough, and a module that spins would take its whole timeout on each.
            Err(regression) => return Some(regression),
        }
    }
    let named = text::first_few(deletions.iter().map(ToString::to_string), ", ");
    let count = deletions.len();
    (count > allowed)
        .then(|| format!("it would delete {count} of {dependents} dependents, and maxDeletions is {allowed}: {named}"))
}

fn is_synced(revision: &Revision, key: &Key) -> bool {
    let parent = revision.parents.get(key).and_then(|parent| parent.value()).unwrap_or_default();
    parent["status"]["conditions"].items().iter().any(|condition| condition["reason"] == "Synced")
}

/// Only the server knows whether a change is immutable, so every change counts where `Recreate` applies.
async fn may_be_replaced(view: &View, desired: &[Desired]) -> Vec<ObjectId> {
    let mut replaced = Vec::new();
    for desired in desired.iter().filter(|desired| desired.may_be_recreated() && !desired.hold) {
        let (users, live) =
            (view.user_rules().await.unwrap_or_default(), view.known(desired, |_| false).await.unwrap_or_default());
        let observed = Observed { live: live.as_ref(), verbose: true, ..Observed::default() };
        let plan = plan_dependent(&view.revision.policy, &view.parent, &users, desired, observed);
        if matches!(plan.action, Action::Update(_)) && plan.findings.iter().any(Finding::changes_more_than_metadata) {
            replaced.push(desired.id.clone());
        }
    }
    replaced
}

async fn judge((revision, module): Subject<'_>, key: &Key) -> Verdict {
    // A paused parent counts, since nothing would check the module again when it resumes.
    let parent = revision.parents.get(key).and_then(|parent| parent.value());
    let Some(parent) = parent.filter(|parent| revision.spec().resource.selects(parent) && !parent.is_terminating())
    else {
        return Ok(BTreeSet::new());
    };
    let view = View::new(revision.clone(), parent, Vec::new(), None);
    if let Some(hooks) = Hooks::of(&view, module, None) {
        return hooks.preview(&view, &view.user_rules().await.unwrap_or_default()).await.map(|_| BTreeSet::new());
    }
    match view.evaluate(module, Hook::Reconcile, "Changed").await.output {
        Output::Objects(desired) if !revision.spec().observe => {
            let wanted: HashSet<&ObjectId> = desired.iter().map(|desired| &desired.id).collect();
            let goes = |(id, object): &(&ObjectId, &serde_json::Value)| {
                !wanted.contains(id)
                    && is_removable(&revision.policy, &view.parent, object) == Some(DeletionPolicy::Delete)
            };
            let replaced = may_be_replaced(&view, &desired).await;
            Ok(view.live.iter().filter(goes).map(|(id, _)| id.clone()).chain(replaced).collect())
        }
        Output::Stopped(problem) if problem.reason.is_failure() => Err(problem),
        _ => Ok(BTreeSet::new()),
    }
}
