//! What a parent needs now. Runs and dry runs both follow this.

use serde_json::Value;
use trimtab_contract::{Cause, Hook};

use crate::{DeletionPolicy, Desired, Object, ObjectId, OnUnmatch, Parent, Policy, annotations, is_removable, marks};

/// What the lifecycle must know of a plugin, whatever its form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities {
    /// False if the plugin cannot be called to reconcile. Deleted parents are still finalized.
    pub reconciles: bool,
    /// It has work to do before a parent is deleted.
    pub finalizes: bool,
    /// A call may have side effects, so a trial never calls it.
    pub has_effects: bool,
    /// It may keep a finalizer of its own, and needs calls to take that off.
    pub called_while_terminating: bool,
    /// It may take one step in each call, and rely on its edit of the parent to cause the next call.
    pub sees_own_edits: bool,
    /// A parent gets the finalizer even if the plugin has only ever failed for it.
    pub finalizes_after_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// It is not this Reconciler's parent, or no longer.
    Nothing,
    Paused,
    /// Call the plugin, and write nothing.
    Observe(Cause),
    Sync,
    /// Call the hook if there is one, then remove the dependents and the finalizer.
    Finalize {
        cause: Cause,
        call: Option<Hook>,
    },
}

/// `was_selected` says whether the selectors matched at the last reconcile. An observer has no finalizer to show that.
pub fn need(policy: &Policy, parent: &Value, abilities: Abilities, was_selected: bool) -> Need {
    let (selected, deleted) = (policy.selection.selects(parent), parent.is_terminating());
    let unmatched = !selected && policy.selection.on_unmatch == OnUnmatch::Finalize;
    if policy.observe {
        return match selected {
            true if annotations::is_paused(parent) => Need::Paused,
            true => Need::Observe(Cause::Changed),
            false if unmatched && was_selected => Need::Observe(Cause::Unmatched),
            false => Need::Nothing,
        };
    }
    // A spec that may not run yet, such as one that is held, must not delete through its selector either.
    if deleted || (unmatched && abilities.reconciles) {
        let cleans_up_itself = deleted && abilities.called_while_terminating;
        if !(policy.holds(parent) || (selected && cleans_up_itself)) {
            return Need::Nothing;
        }
        let call = match abilities.finalizes {
            _ if parent.flag(marks::SKIP_FINALIZE) => None,
            true => Some(Hook::Finalize),
            false => cleans_up_itself.then_some(Hook::Reconcile),
        };
        return Need::Finalize { cause: if deleted { Cause::Deleted } else { Cause::Unmatched }, call };
    }
    match selected && abilities.reconciles {
        false => Need::Nothing,
        true if annotations::is_paused(parent) => Need::Paused,
        true => Need::Sync,
    }
}

/// Whether every parent needs the finalizer, whatever its dependents.
pub fn always_needs_finalizer(policy: &Policy, abilities: Abilities) -> bool {
    abilities.finalizes || policy.selection.on_unmatch == OnUnmatch::Finalize
}

/// Whether the parent has or gets a dependent that the garbage collector would not delete with it.
pub fn dependents_need_finalizer<'v>(
    policy: &Policy,
    parent: &Parent,
    desired: &[Desired],
    mut live: impl Iterator<Item = (&'v ObjectId, &'v Value)>,
) -> bool {
    // An object that has left the output is pruned now, unless it must wait for the parent.
    desired.iter().any(|object| object.needs_finalizer(parent))
        || live.any(|(id, live)| {
            !parent.can_own(id) && is_removable(policy, parent, live) == Some(DeletionPolicy::WithParent)
        })
}

/// Whether some dependents must be gone before others, which the garbage collector would not wait for.
pub fn orders_teardown(desired: &[Desired]) -> bool {
    let goes = |object: &Desired| object.deletion_policy != DeletionPolicy::Retain;
    let mut later = Vec::from_iter((0..desired.len()).filter(|index| !desired[*index].after.is_empty()));
    later.sort_by_key(|index| desired[*index].wave);
    // The order holds across objects that stay.
    let mut follows_one_that_goes = vec![false; desired.len()];
    later.into_iter().any(|index| {
        follows_one_that_goes[index] =
            desired[index].after.iter().any(|earlier| goes(&desired[*earlier]) || follows_one_that_goes[*earlier]);
        goes(&desired[index]) && follows_one_that_goes[index]
    })
}
