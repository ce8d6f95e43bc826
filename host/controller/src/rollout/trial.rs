//! Compares dry runs of a new module or spec over all live parents with those of the old, to see how it may take over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use serde_json::Value;
use trimtab_cluster::Cached;
use trimtab_plan::{
    AdoptionPolicy, Bound, FEW_DELETIONS, GroupKind, ImmutablePolicy, Loss, Need, ObjectId, Problem, need, text,
};
use trimtab_spec::{MAX_WAVE, Progress, TrialResult};

use super::abandoned::{abandoned, abandonment, unretained};
use super::forecast::{Change, Deletion, Forecast, Revision, change};
use crate::census::census;
use crate::conditions::condition;

pub const PARALLEL_CALLS: usize = 8;

/// What a revision is compared with. Only what is new counts against it.
#[derive(Clone, Copy, Default)]
pub struct Baseline<'a> {
    /// Its plugin may be one that cannot be called.
    pub old: Option<&'a Revision>,
    /// The module or its settings are new. A spec alone may make the plugin fail, as when it takes a grant away.
    pub is_new_module: bool,
    /// For a plugin that may not be called: it, or the rules for its dependents, are known to have changed.
    pub is_known_to_differ: bool,
}

/// What only the new revision does for one parent.
#[derive(Default)]
struct Difference {
    deletions: BTreeMap<ObjectId, Deletion>,
    creations: BTreeSet<ObjectId>,
    change: Option<Change>,
    is_finalized: bool,
    is_telling: bool,
}

pub fn trial<'a>(new: &'a Revision, baseline: Baseline<'a>) -> BoxFuture<'a, TrialResult> {
    Box::pin(async move {
        let (bound, counts) = (&new.bound, census(&new.bound));
        // Objects that it would adopt are in no cache yet.
        let replaces_adopted = bound.spec().dependents.iter().any(|kind| {
            kind.on_immutable == ImmutablePolicy::Recreate && kind.adoption_policy != AdoptionPolicy::Never
        });
        if baseline.old.is_none() && counts.values().all(|count| *count == 0) && !replaces_adopted {
            return TrialResult::AtOnce;
        }

        let compared = |parent: Arc<Cached>| async move { Ok((confirmed(new, baseline, &parent).await?, parent)) };
        let mut results = stream::iter(bound.parents.list(None)).map(compared).buffer_unordered(PARALLEL_CALLS);
        let (mut differences, mut changed, mut is_blind) = (Vec::new(), Vec::new(), baseline.is_new_module);
        while let Some(result) = results.next().await {
            // One is enough, and a module that spins would take its whole timeout on each.
            let (difference, parent) = match result {
                Ok(compared) => compared,
                Err(held) => return held,
            };
            is_blind &= !difference.is_telling;
            let change = difference.change.filter(|_| baseline.is_known_to_differ || !new.has_effects());
            changed.extend(change.map(|change| (parent, change)));
            differences.extend(Some(difference).filter(|one| one.deletions.len() + one.creations.len() > 0));
        }
        let waves = plan_waves(new, baseline, &changed, is_blind);
        // With no old revision and no sign of a change, the cause may be outside. That is for the brake.
        let is_change = baseline.old.is_some() || waves.is_some();
        let deleted = BTreeSet::from_iter(differences.iter().flat_map(|one| one.deletions.keys()));
        let mut left = baseline.old.map(|old| abandoned(&old.bound, bound, |_| false)).unwrap_or_default();
        left.retain(|id| !deleted.contains(id));
        // The old revision is about to retain them.
        let may_pass = baseline.old.is_some_and(|old| unretained(&old.bound, &left).next().is_some());
        match too_many(&differences, &counts, bound.spec().rollout.max_deletions, is_change).or(abandonment(&left)) {
            Some(why) => TrialResult::Held { why, may_pass },
            None => waves.map_or(TrialResult::AtOnce, |progress| TrialResult::InWaves(progress.into())),
        }
    })
}

fn too_many(
    differences: &[Difference],
    counts: &BTreeMap<GroupKind, usize>,
    max_deletions: Option<usize>,
    is_change: bool,
) -> Option<String> {
    let counted = |difference: &Difference, deletion: Deletion| {
        is_change || difference.is_finalized || deletion == Deletion::Replacement
    };
    let deletions = differences.iter().flat_map(|one| one.deletions.iter().filter(|(_, how)| counted(one, **how)));
    let deletions = BTreeMap::from_iter(deletions);
    let [mut net, mut replaced] = [(); 2].map(|()| BTreeMap::<GroupKind, Loss>::new());
    for (id, how) in &deletions {
        let losses = if **how == Deletion::Replacement && max_deletions.is_none() { &mut replaced } else { &mut net };
        let of = counts.get(&id.kind).copied().unwrap_or(0);
        losses.entry(id.kind.clone()).or_insert(Loss { of, ..Loss::default() }).deleted += 1;
    }
    // A bound that a user has set counts every deletion.
    for id in differences.iter().flat_map(|one| &one.creations).filter(|_| max_deletions.is_none()) {
        net.entry(id.kind.clone()).and_modify(|loss| loss.created += 1);
    }
    let few = Bound::new(max_deletions, FEW_DELETIONS);
    let bounds =
        [(if is_change { Bound::new(max_deletions, 0) } else { few }, &net, "delete"), (few, &replaced, "replace")];
    bounds.into_iter().find_map(|(bound, losses, verb)| {
        let excess = Some(bound.exceeded_by(losses)).filter(|excess| !excess.is_empty())?;
        let named = deletions.keys().filter(|id| excess.iter().any(|(kind, _)| **kind == id.kind));
        Some(format!(
            "it would {verb} {}: {}",
            bound.describe(&excess),
            text::first_few(named.map(ToString::to_string), ", ")
        ))
    })
}

/// `is_blind` if no parent has shown what the new module does.
fn plan_waves(
    new: &Revision,
    baseline: Baseline<'_>,
    changed: &[(Arc<Cached>, Change)],
    is_blind: bool,
) -> Option<Progress> {
    let spec = new.bound.spec();
    let mut progress = Progress::new(spec.clone(), changed.len(), jiff::Timestamp::now());
    let has_old = baseline.old.is_some_and(|old| old.plugin.abilities().reconciles);
    match spec.rollout.canary.as_ref().filter(|_| has_old && (baseline.is_new_module || changed.len() > 1)) {
        Some(canary) => {
            let first =
                changed.iter().filter(|(parent, _)| canary.covers(&parent.key.to_string(), |key| parent.label(key)));
            let ready = first.clone().filter(|(_, change)| change.was_ready).take(MAX_WAVE);
            progress.awaited = ready.map(|(parent, _)| Progress::hash(&parent.key.to_string())).collect();
            Some(Progress { wave: 1, updated: first.count(), ..progress })
        }
        None => {
            let tells = |change: &Change| change.was_ready || (is_blind && change.is_deferred);
            let tells_something = changed.len() > 1 && changed.iter().any(|(_, change)| tells(change));
            (tells_something && spec.rollout.has_waves()).then_some(progress)
        }
    }
}

/// Parents change between the two dry runs, and calls time out on a busy host. So what would count is checked twice.
async fn confirmed(new: &Revision, baseline: Baseline<'_>, parent: &Cached) -> Result<Difference, TrialResult> {
    let latest = || new.bound.parents.get(&parent.key).and_then(|parent| parent.value_or_cut());
    let Some(object) = latest() else { return Ok(Difference::default()) };
    match compare(new, baseline, &object).await {
        Ok(difference) if difference.deletions.is_empty() => Ok(difference),
        _ => compare(new, baseline, &latest().unwrap_or(object)).await,
    }
}

async fn compare(new: &Revision, baseline: Baseline<'_>, parent: &Value) -> Result<Difference, TrialResult> {
    let is_finalized = matches!(need(&new.bound.policy, parent, new.plugin.abilities(), false), Need::Finalize { .. });
    // With nothing to compare, a request for each outside resource would only use up the service's quota.
    if baseline.old.is_none() && new.plugin.external().is_some() && !is_finalized {
        return Ok(Difference::default());
    }
    let mut after = new.forecast(parent).await;
    let counts = after.failure.is_some() || after.deletions.len() + after.creations.len() > 0;
    let before = match baseline.old {
        // The old spec's selectors can be tried even if its plugin cannot.
        Some(old) if counts => old.forecast(parent).await,
        _ => Forecast::default(),
    };
    let shown = || format!("{} {}", new.bound.spec().resource.kind, trimtab_cluster::Key::of(&ObjectId::of(parent)));
    let did_well = baseline.old.is_some_and(|old| match old.can_be_tried() {
        true => before.failure.is_none(),
        false => condition(parent, "Synced")["reason"] == "Synced",
    });
    let passing_error = after.passing_error.as_ref().or(before.passing_error.as_ref());
    if let Some(error) = passing_error.filter(|_| baseline.old.is_some() && (did_well || after.failure.is_none())) {
        return Err(TrialResult::Held {
            why: format!("its trial on {} met an error: {error}", shown()),
            may_pass: true,
        });
    }
    if let Some(Problem { reason, message, .. }) = &after.failure {
        let why = format!("it fails on {}, where the running one does not: {reason}: {message}", shown());
        return match did_well && baseline.is_new_module {
            true => Err(TrialResult::Held { why, may_pass: false }),
            false => Ok(Difference { change: change(parent, &after, baseline.old).await, ..Difference::default() }),
        };
    }
    let (change, is_telling) = (change(parent, &after, baseline.old).await, after.is_telling());
    after.deletions.retain(|id, how| before.deletions.get(id) < Some(how));
    after.creations.retain(|id| !before.creations.contains(id));
    Ok(Difference { deletions: after.deletions, creations: after.creations, change, is_finalized, is_telling })
}
