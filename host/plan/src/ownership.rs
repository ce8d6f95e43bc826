//! Whose object it is.

use serde_json::Value;

use crate::field_set::has_apply_entry;
use crate::marks::{self, MANAGER_PREFIX};
use crate::state::State;
use crate::{AdoptionPolicy, DeletionPolicy, DependentKind, GroupKind, Object, ObjectId, Parent, Policy, text};

pub(crate) enum Ownership {
    Ours,
    Adoptable,
    /// With the reason.
    Foreign(String),
}

pub(crate) fn ownership(policy: &Policy, kind: &DependentKind, parent: &Parent, live: &Value) -> Ownership {
    if let Some(owner) = other_owner(policy, kind, parent, live) {
        return Ownership::Foreign(owner);
    }
    let mut managers =
        kind.options.supersedes.iter().filter(|name| name.starts_with(MANAGER_PREFIX)).chain([&policy.manager]);
    let named_parent = live.annotation(marks::PARENT);
    let proofs = [
        managers.any(|manager| has_apply_entry(live, manager)),
        named_parent == Some(&parent.id.mark()),
        controller(live).is_some_and(|controller| controller["uid"] == parent.object.uid()),
    ];
    if proofs.into_iter().filter(|proof| *proof).count() >= 2 {
        return Ownership::Ours;
    }
    if let Some(other) = named_parent.filter(|named| *named != parent.id.mark()) {
        return Ownership::Foreign(format!("belongs to {}", text::line(other, 400)));
    }
    if policy.succeeds_whitebox && is_left_by_whitebox(policy, kind, parent, live) {
        return Ownership::Adoptable;
    }
    match kind.options.adoption_policy {
        AdoptionPolicy::IfUnowned => Ownership::Adoptable,
        AdoptionPolicy::IfAnnotated if live.flag(marks::ADOPT) => Ownership::Adoptable,
        AdoptionPolicy::IfAnnotated => {
            Ownership::Foreign(format!("exists already, without {}: \"true\"", marks::ADOPT))
        }
        AdoptionPolicy::Never => Ownership::Foreign("exists already, and adoptionPolicy is Never".into()),
    }
}

/// Whitebox marks a dependent by its owner reference alone, and an orphan only by having written it.
fn is_left_by_whitebox(policy: &Policy, kind: &DependentKind, parent: &Parent, live: &Value) -> bool {
    let superseded = |entry: &Value| kind.options.supersedes.iter().any(|name| entry["manager"] == *name);
    match controller(live) {
        Some(controller) => controller["uid"] == parent.object.uid(),
        None if kind.deletion_policy != DeletionPolicy::Retain => false,
        None => {
            live.metadata()["managedFields"].items().iter().any(superseded) || has_apply_entry(live, &policy.manager)
        }
    }
}

/// Whether the object is as good as this parent's, and has yet to be taken over.
pub fn is_inherited(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    let Some(kind) = policy.dependent(&GroupKind::of(live)) else { return false };
    let is_controlled = controller(live).is_some_and(|controller| controller["uid"] == parent.object.uid());
    (is_controlled || (policy.succeeds_whitebox && is_left_by_whitebox(policy, kind, parent, live)))
        && matches!(ownership(policy, kind, parent, live), Ownership::Adoptable)
}

/// Whether the object is a dependent of this parent, and not a copy of one.
pub fn is_ours(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    policy
        .dependent(&GroupKind::of(live))
        .is_some_and(|kind| matches!(ownership(policy, kind, parent, live), Ownership::Ours))
}

/// A controller or Reconciler whose claim no mark of ours outweighs.
fn other_owner(policy: &Policy, kind: &DependentKind, parent: &Parent, live: &Value) -> Option<String> {
    // The UID is not compared, so that a parent restored from a backup finds its dependents.
    let is_parent = |owner: &Value| {
        GroupKind::of(owner) == parent.id.kind && owner["name"] == parent.id.name && parent.can_own(&ObjectId::of(live))
    };
    if let Some(other) = controller(live).filter(|owner| !is_parent(owner)) {
        return Some(format!("is controlled by {}/{}", other["kind"].text(), other["name"].text()));
    }
    let holds_label =
        |entry: &&Value| entry["fieldsV1"]["f:metadata"]["f:labels"].get("f:trimtab.dev/reconciler").is_some();
    let mut holders =
        live.metadata()["managedFields"].items().iter().filter(holds_label).map(|entry| entry["manager"].text());
    let is_peer = |name: &&str| {
        name.starts_with(MANAGER_PREFIX)
            && *name != policy.manager
            && !kind.options.supersedes.iter().any(|old| old == name)
    };
    holders.find(is_peer).map(|peer| format!("belongs to another Reconciler, {peer}"))
}

fn controller(live: &Value) -> Option<&Value> {
    live.metadata()["ownerReferences"].items().iter().find(|owner| owner["controller"] == true)
}

/// Whether both marks name this Reconciler and parent, so that a watch reports changes to it.
pub fn is_marked_for(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    live.label(marks::RECONCILER) == Some(&policy.reconciler)
        && live.annotation(marks::PARENT) == Some(&parent.id.mark())
}

/// The deletion policy of an object that is provably this parent's. Marks alone prove nothing: they get copied.
pub fn is_removable(policy: &Policy, parent: &Parent, live: &Value) -> Option<DeletionPolicy> {
    let kind = policy.dependent(&GroupKind::of(live))?;
    let proven = is_marked_for(policy, parent, live)
        && has_apply_entry(live, &policy.manager)
        && other_owner(policy, kind, parent, live).is_none();
    let instructed = match State::of(live) {
        Some(state) => state.deletion_policy,
        // With the state lost, the missing owner reference is the one sign of an instruction to retain.
        None => (parent.can_own(&ObjectId::of(live)) && controller(live).is_none()).then_some(DeletionPolicy::Retain),
    };
    proven.then(|| kind.deletion_policy.max(instructed.unwrap_or(DeletionPolicy::Delete)))
}

/// Whether the garbage collector has cut this dependent loose, as it does in an orphan deletion.
pub fn is_orphaned(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    is_removable(policy, parent, live).is_some_and(|policy| policy != DeletionPolicy::Retain)
        && parent.can_own(&ObjectId::of(live))
        && controller(live).is_none()
}
