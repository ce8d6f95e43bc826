//! One resource has one parent.

use trimtab_cluster::{Key, Lookup, Shard};
use trimtab_plan::Problem;
use trimtab_plan::external::OwnershipRecord;

use super::hooks::Hooks;
use crate::problems::unavailable;

/// Another parent of this Reconciler that has the better claim on the resource that was last observed.
/// `held` is the claim that this parent has so far.
pub async fn rival(
    hooks: &Hooks<'_>,
    wanted: &OwnershipRecord,
    held: Option<&OwnershipRecord>,
    exists: bool,
) -> Result<Option<String>, Problem> {
    let (bound, parent) = (&hooks.context.bound, &hooks.context.parent);
    let (parents, cluster, Some(key)) = (&bound.parents, &bound.cluster, wanted.key()) else {
        return Ok(None);
    };
    // This host has written every claim, so its cache has them all, unless other shards write some.
    let listed = match cluster.shard == Shard::WHOLE && !parents.is_cut_off() {
        true => Ok(parents.find(&Lookup::default())),
        false => parents.fetch(&cluster.api, &Lookup::default(), false).await,
    };
    let listed = listed.map_err(|error| unavailable("look for another parent of the resource", &error))?;
    let here = hooks.address.lock().clone();
    for other in listed.objects.iter().filter(|other| other.claim == Some(key) && other.key != Key::of(&parent.id)) {
        let live = bound.fetch(&parents.info, &other.key.id(&parents.info)).await?.unwrap_or_default();
        let is_better =
            |theirs: &OwnershipRecord| held.is_none_or(|ours| theirs.rank(&live) < ours.rank(&parent.object));
        let Some(theirs) =
            OwnershipRecord::of(&live, None).filter(|theirs| bound.policy.holds(&live) && is_better(theirs))
        else {
            continue;
        };
        // A plugin may put the parent's namespace into the address, and a service may ignore case.
        let observed = hooks.observe(&live, Some(&theirs), None).await?;
        let there = std::mem::replace(&mut *hooks.address.lock(), here.clone());
        if here == there || (exists && observed.is_some() && held.is_none() && here.eq_ignore_ascii_case(&there)) {
            return Ok(Some(format!("{} {}", parent.id.kind.kind, other.key)));
        }
    }
    Ok(None)
}
