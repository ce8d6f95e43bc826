//! Compares dry runs of a new module or spec over all live parents with those of the old, to see whether it may take over.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use trimtab_cluster::Key;
use trimtab_contract::Cause;
use trimtab_plan::external::{OwnershipRecord, retains};
use trimtab_plan::{Need, Object, ObjectId, Problem, need, stash, text};

use crate::bound_spec::BoundSpec;
use crate::plugin::Plugin;
use crate::preview::{Intent, PreviewedObject, dry_run};
use crate::reconcile::resource_id;
use crate::stand_ins::SkipFinalize;

const PARALLEL_CALLS: usize = 8;
const ALWAYS_ALLOWED_DELETIONS: usize = 10;

type Subject<'a> = (&'a Arc<BoundSpec>, &'a dyn Plugin);

/// What would be deleted for one parent, or the plugin's failure.
type TrialResult = Result<BTreeSet<ObjectId>, Problem>;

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
pub fn trial<'a>(new: Subject<'a>, baseline: Baseline<'a>) -> BoxFuture<'a, Option<String>> {
    Box::pin(async move {
        let (bound, _) = new;
        let parents = bound.parents.list(None);
        let dependents = bound.dependents.iter().flat_map(|watches| watches.list(None));
        let resources = parents.iter().filter(|parent| bound.policy.external.is_some() && parent.claim.is_some());
        let total = dependents.filter(|object| object.reconciler() == Some(bound.name())).count() + resources.count();
        let allowed = bound.spec().rollout.max_deletions.unwrap_or(ALWAYS_ALLOWED_DELETIONS.max(total / 2));
        if matches!(baseline, Baseline::None | Baseline::SameModule(_)) && total <= allowed {
            return None;
        }

        let keys = Vec::from_iter(parents.into_iter().map(|parent| parent.key.clone()));
        let mut results = stream::iter(keys).map(|key| compare(new, baseline, key)).buffer_unordered(PARALLEL_CALLS);
        let mut deletions = BTreeSet::new();
        while let Some(result) = results.next().await {
            match result {
                Ok(deleted) => deletions.extend(deleted),
                // One is enough, and a module that spins would take its whole timeout on each.
                Err(regression) => return Some(regression),
            }
        }
        let (count, named) = (deletions.len(), text::first_few(deletions.iter().map(ToString::to_string), ", "));
        (count > allowed)
            .then(|| format!("it would delete {count} of {total} dependents, and maxDeletions is {allowed}: {named}"))
    })
}

/// What only `new` would delete for one parent, or how only it fails.
async fn compare(new: Subject<'_>, baseline: Baseline<'_>, key: Key) -> Result<BTreeSet<ObjectId>, String> {
    // A brief call never waits, and other tasks share this thread.
    tokio::task::yield_now().await;
    let result = try_on(new, &key).await;
    let before = match (baseline, &result) {
        (_, Ok(deleted)) if deleted.is_empty() => None,
        (Baseline::Running(old), _) | (Baseline::SameModule(old), Ok(_)) => Some(try_on(old, &key).await),
        (Baseline::Conditions, _) if is_synced(new.0, &key) => Some(Ok(BTreeSet::new())),
        _ => None,
    };
    match (result, before) {
        (Err(Problem { reason, message, .. }), Some(Ok(_))) => {
            let kind = &new.0.spec().resource.kind;
            Err(format!("it fails on {kind} {key}, where the running one does not: {reason}: {message}"))
        }
        (Err(_), _) => Ok(BTreeSet::new()),
        (Ok(deleted), before) => Ok(&deleted - &before.and_then(Result::ok).unwrap_or_default()),
    }
}

fn is_synced(bound: &BoundSpec, key: &Key) -> bool {
    let parent = bound.parents.get(key).and_then(|parent| parent.value()).unwrap_or_default();
    parent["status"]["conditions"].items().iter().any(|condition| condition["reason"] == "Synced")
}

async fn try_on((bound, plugin): Subject<'_>, key: &Key) -> TrialResult {
    // The deletions of a terminating parent are the user's own wish.
    let parent = bound.parents.get(key).and_then(|parent| parent.value()).filter(|parent| !parent.is_terminating());
    let Some(parent) = parent else { return Ok(BTreeSet::new()) };
    let need = match need(&bound.policy, &parent, plugin.abilities(), false) {
        Need::Nothing => return Ok(BTreeSet::new()),
        // Nothing would try the module again when the parent resumes.
        Need::Paused if bound.policy.observe => Need::Observe(Cause::Changed),
        Need::Paused => Need::Sync,
        need => need,
    };
    let has_resource = plugin.external().is_some() && OwnershipRecord::of(&parent, None).is_some() && !retains(&parent);
    let finalizes = matches!(need, Need::Finalize { .. });
    let preview = dry_run(bound, &SkipFinalize { plugin, allows_effects: false }, parent, need, false).await;
    let goes = |object: &&PreviewedObject| {
        (object.may_be_replaced || matches!(object.intent, Intent::Delete(_) | Intent::DeleteLater))
            && !stash::is_named(&object.id.name)
    };
    let mut deleted = BTreeSet::from_iter(preview.objects().filter(goes).map(|object| object.id.clone()));
    match preview.stopped_by {
        // The service does not answer now, and the resource would be deleted once it does.
        Some(_) if finalizes => deleted.extend(has_resource.then(|| resource_id(&preview.parent.id))),
        Some(problem) if problem.reason.is_failure() => return Err(problem),
        _ => {}
    }
    Ok(deleted)
}
