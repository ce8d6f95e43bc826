//! One resource has one parent.

use trimtab_cluster::Key;
use trimtab_plan::external::{Contender, Overlap, OwnershipRecord};
use trimtab_plan::{Object, Problem};

use super::claimants::{Search, claimants};
use super::hooks::Hooks;

/// Says which other parent the resource that was last observed must be left to, as in "it belongs to …".
pub async fn rival(
    hooks: &Hooks<'_>,
    contender: Contender<'_>,
    exists: bool,
    search: Search,
) -> Result<Option<String>, Problem> {
    let (bound, wanted) = (&hooks.context.bound, hooks.located(contender.wanted.clone()));
    let Some(key) = wanted.key() else { return Ok(None) };
    let here = hooks.address.lock().clone();
    for (id, other) in claimants(bound, key, contender.parent.uid(), search).await? {
        let theirs = OwnershipRecord::of(&other, None).filter(|_| other.uid() != contender.parent.uid());
        let Some(theirs) = theirs.filter(|theirs| contender.yields_to(&other, theirs, Overlap::Certain)) else {
            continue;
        };
        let is_watched = id.kind == bound.parents.info.kind && bound.spec().resource.watches(&id.namespace);
        let overlap = if is_watched && bound.policy.holds(&other) {
            let Some(live) = bound.fetch(&bound.parents.info, &id).await? else { continue };
            // A plugin may put the parent's namespace into the address, and a service may ignore case.
            let observed = hooks.observe(&live, Some(&theirs), None).await?;
            let there = std::mem::replace(&mut *hooks.address.lock(), here.clone());
            let ignores_case = exists && observed.is_some() && contender.held.is_none();
            let is_same = here == there || (ignores_case && here.eq_ignore_ascii_case(&there));
            if is_same { Overlap::Certain } else { Overlap::None }
        } else {
            wanted.overlap(&theirs)
        };
        if contender.yields_to(&other, &theirs, overlap) {
            let shown = format!("{} {}", id.kind.kind, Key::of(&id));
            return Ok(Some(match overlap {
                Overlap::Certain => format!("belongs to {shown}"),
                _ => format!("may belong to {shown}, whose claim the host cannot tell from this one"),
            }));
        }
    }
    Ok(None)
}
