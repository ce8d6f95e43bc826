//! Compares dry runs of a new module or spec over all live parents with those of the old, to see whether it may take over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use trimtab_cluster::Key;
use trimtab_contract::Cause;
use trimtab_plan::external::{OwnershipRecord, retains};
use trimtab_plan::{AdoptionPolicy, ImmutablePolicy, Need, Object, ObjectId, Problem, need, stash, text};

use crate::bound_spec::BoundSpec;
use crate::plugin::Plugin;
use crate::preview::{Intent, PreviewedObject, dry_run};
use crate::reconcile::resource_id;
use crate::stand_ins::SkipFinalize;

const PARALLEL_CALLS: usize = 8;
const ALWAYS_ALLOWED_DELETIONS: usize = 10;

type Subject<'a> = (&'a Arc<BoundSpec>, &'a dyn Plugin);

/// What would be deleted for one parent, or the plugin's failure.
type TrialResult = Result<BTreeMap<ObjectId, Deletion>, Problem>;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Deletion {
    /// Once a failure or a wait has passed.
    Later,
    Now,
}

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
        // Objects that it would adopt are in no cache yet.
        let replaces_adopted = bound.spec().dependents.iter().any(|kind| {
            kind.on_immutable == ImmutablePolicy::Recreate && kind.adoption_policy != AdoptionPolicy::Never
        });
        if matches!(baseline, Baseline::None | Baseline::SameModule(_)) && total <= allowed && !replaces_adopted {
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
        let total = total.max(count);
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
        (Baseline::Conditions, _) if is_synced(new.0, &key) => Some(Ok(BTreeMap::new())),
        _ => None,
    };
    match (result, before) {
        (Err(Problem { reason, message, .. }), Some(Ok(_))) => {
            let kind = &new.0.spec().resource.kind;
            Err(format!("it fails on {kind} {key}, where the running one does not: {reason}: {message}"))
        }
        (Err(_), _) => Ok(BTreeSet::new()),
        (Ok(deleted), before) => {
            let before = before.and_then(Result::ok).unwrap_or_default();
            Ok(deleted.into_iter().filter(|(id, when)| before.get(id) < Some(when)).map(|(id, _)| id).collect())
        }
    }
}

fn is_synced(bound: &BoundSpec, key: &Key) -> bool {
    let parent = bound.parents.get(key).and_then(|parent| parent.value()).unwrap_or_default();
    parent["status"]["conditions"].items().iter().any(|condition| condition["reason"] == "Synced")
}

async fn try_on((bound, plugin): Subject<'_>, key: &Key) -> TrialResult {
    // The deletions of a terminating parent are the user's own wish.
    let parent = bound.parents.get(key).and_then(|parent| parent.value()).filter(|parent| !parent.is_terminating());
    let Some(parent) = parent else { return Ok(BTreeMap::new()) };
    let need = match need(&bound.policy, &parent, plugin.abilities(), false) {
        Need::Nothing => return Ok(BTreeMap::new()),
        // Nothing would try the module again when the parent resumes.
        Need::Paused if bound.policy.observe => Need::Observe(Cause::Changed),
        Need::Paused => Need::Sync,
        need => need,
    };
    let has_resource = plugin.external().is_some() && OwnershipRecord::of(&parent, None).is_some() && !retains(&parent);
    let finalizes = matches!(need, Need::Finalize { .. });
    let preview =
        dry_run(bound, &SkipFinalize { plugin, calls_reconcile: !plugin.abilities().has_effects }, parent, need, false)
            .await;
    let deletion = |object: &PreviewedObject| match object.intent {
        _ if stash::is_named(&object.id.name) => None,
        Intent::Delete(_) => Some(Deletion::Now),
        Intent::DeleteLater => Some(Deletion::Later),
        Intent::Blocked(_) => object.may_be_replaced.then_some(Deletion::Later),
        _ => object.may_be_replaced.then_some(Deletion::Now),
    };
    let mut deleted =
        BTreeMap::from_iter(preview.objects().filter_map(|object| Some((object.id.clone(), deletion(object)?))));
    match preview.stopped_by {
        // The service does not answer now, and the resource would be deleted once it does.
        Some(_) if finalizes => {
            deleted.extend(has_resource.then(|| (resource_id(&preview.parent.id), Deletion::Later)))
        }
        Some(problem) if problem.reason.is_failure() => return Err(problem),
        _ => {}
    }
    Ok(deleted)
}
