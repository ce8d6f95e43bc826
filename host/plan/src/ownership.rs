//! Decides whether a live object belongs to a parent, may be adopted, or may be deleted.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::field_set::has_apply_entry;
use crate::marks::{self, MANAGER_PREFIX};
use crate::state::State;
use crate::{
    AdoptionPolicy, DeletionPolicy, DependentKind, GroupKind, Object, ObjectId, Parent, Policy, Propagation,
    annotations, is_shared_by, text,
};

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
    if policy.options.adopts_unmarked && is_left_by_predecessor(policy, kind, parent, live) {
        return Ownership::Adoptable;
    }
    by_adoption_policy(kind, live)
}

fn by_adoption_policy(kind: &DependentKind, live: &Value) -> Ownership {
    match kind.options.adoption_policy {
        AdoptionPolicy::IfUnowned => Ownership::Adoptable,
        AdoptionPolicy::IfAnnotated if live.flag(marks::ADOPT) => Ownership::Adoptable,
        AdoptionPolicy::IfAnnotated => {
            Ownership::Foreign(format!("exists already, without {}: \"true\"", marks::ADOPT))
        }
        AdoptionPolicy::Never => Ownership::Foreign("exists already, and adoptionPolicy is Never".into()),
    }
}

/// Whether marks alone speak for it, as after a restore or a wipe of `managedFields`. A copy looks the same, so this
/// counts only for an object that the plugin names.
pub fn is_restored(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    is_marked_for(policy, parent, live)
        && !has_apply_entry(live, &policy.manager)
        && policy.dependent(&GroupKind::of(live)).is_some_and(|kind| other_owner(policy, kind, parent, live).is_none())
}

/// Whether it would be deleted, but nothing tells it from a copy.
pub fn is_unproven(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    let would_go = |kind: &Arc<DependentKind>| asked_policy(kind, parent, live) != DeletionPolicy::Retain;
    is_restored(policy, parent, live)
        && !live.is_terminating()
        && policy.dependent(&GroupKind::of(live)).is_some_and(would_go)
}

/// The other parent that the object names, if nothing but the existence of that one forbids its adoption.
pub fn former_parent(kind: &DependentKind, parent: &Parent, live: &Value) -> Option<ObjectId> {
    let named = ObjectId::from_mark(live.annotation(marks::PARENT)?).filter(|named| *named != parent.id)?;
    let can_exist = ObjectId::is_valid_segment(&named.name)
        && (named.namespace.is_empty() || ObjectId::is_valid_segment(&named.namespace));
    (can_exist && controller(live).is_none() && matches!(by_adoption_policy(kind, live), Ownership::Adoptable))
        .then_some(named)
}

/// The earlier controller marked a dependent by its owner reference alone, and an orphan only by having written it.
fn is_left_by_predecessor(policy: &Policy, kind: &DependentKind, parent: &Parent, live: &Value) -> bool {
    let superseded = |entry: &Value| kind.options.supersedes.iter().any(|name| entry["manager"] == *name);
    match controller(live) {
        Some(controller) => controller["uid"] == parent.object.uid(),
        None if kind.deletion_policy != DeletionPolicy::Retain => false,
        None => {
            live.metadata()["managedFields"].items().iter().any(superseded) || has_apply_entry(live, &policy.manager)
        }
    }
}

/// Whether the parent controls the object, or an earlier controller left it, and it has yet to be adopted.
pub fn is_inherited(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    let Some(kind) = policy.dependent(&GroupKind::of(live)) else { return false };
    let is_controlled = controller(live).is_some_and(|controller| controller["uid"] == parent.object.uid());
    (is_controlled || (policy.options.adopts_unmarked && is_left_by_predecessor(policy, kind, parent, live)))
        && matches!(ownership(policy, kind, parent, live), Ownership::Adoptable)
}

/// Whether the object is a dependent of this parent, and not a copy of one.
pub fn is_ours(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    policy
        .dependent(&GroupKind::of(live))
        .is_some_and(|kind| matches!(ownership(policy, kind, parent, live), Ownership::Ours))
}

/// Enough to keep the object, though not to write or delete it: the label and the owner reference also do.
pub(crate) fn may_be_ours(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    let is_unclaimed = |kind: &Arc<DependentKind>| other_owner(policy, kind, parent, live).is_none();
    is_ours(policy, parent, live)
        || (live.label(marks::RECONCILER) == Some(&policy.reconciler)
            && controller(live).is_some_and(|controller| controller["uid"] == parent.object.uid())
            && policy.dependent(&GroupKind::of(live)).is_some_and(is_unclaimed))
}

/// Names another controller or Reconciler that owns the object. That overrides any of our marks.
fn other_owner(policy: &Policy, kind: &DependentKind, parent: &Parent, live: &Value) -> Option<String> {
    if let Some(other) = controller(live).filter(|owner| !names_parent(owner, parent, live)) {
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

/// The UID is not compared, so that a parent restored from a backup finds its dependents.
pub(crate) fn names_parent(owner: &Value, parent: &Parent, live: &Value) -> bool {
    GroupKind::of(owner) == parent.id.kind && owner["name"] == parent.id.name && parent.can_own(&ObjectId::of(live))
}

fn controller(live: &Value) -> Option<&Value> {
    live.metadata()["ownerReferences"].items().iter().find(|owner| owner["controller"] == true)
}

/// Whether both marks name this Reconciler and parent, so that a watch reports changes to it.
pub fn is_marked_for(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    live.label(marks::RECONCILER) == Some(&policy.reconciler)
        && (live.annotation(marks::PARENT) == Some(&parent.id.mark()) || is_shared_by(policy, parent, live))
}

/// The parents whose dependent it may be, although its marks do not say so.
pub fn parents_of_stray(policy: &Policy, live: &Value) -> Vec<ObjectId> {
    owner_of_stray(policy, live).into_iter().chain(crate::patch::parents_of_unlabelled(policy, live)).collect()
}

/// The parent with which the garbage collector would take the object, if that may be ours and its marks do not say so.
/// Someone has changed them, or an earlier controller has set none.
fn owner_of_stray(policy: &Policy, live: &Value) -> Option<ObjectId> {
    let info = &policy.parent.info;
    let owner = controller(live).filter(|owner| GroupKind::of(owner) == info.kind)?;
    let namespace = if info.namespaced { live.metadata()["namespace"].text() } else { "" };
    let metadata = json!({"namespace": namespace, "name": owner["name"], "uid": owner["uid"]});
    let parent = Parent::new(json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "metadata": metadata}));
    let is_left = policy.options.adopts_unmarked && live.label(marks::RECONCILER).is_none();
    (!is_marked_for(policy, &parent, live) && (is_left || may_be_ours(policy, &parent, live))).then_some(parent.id)
}

/// The deletion policy of an object that is provably this parent's. Marks alone prove nothing: they get copied.
pub fn is_removable(policy: &Policy, parent: &Parent, live: &Value) -> Option<DeletionPolicy> {
    if is_shared_by(policy, parent, live) {
        return crate::patch::policy_of_last(policy, parent, live);
    }
    let asked = proven_policy(policy, parent, live)?;
    Some(if is_cut_loose(parent, live) { DeletionPolicy::Retain } else { asked })
}

/// Whether it would be deleted but for an orphan deletion, of this parent or an earlier one of its name.
pub fn is_orphaned(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    is_cut_loose(parent, live)
        && proven_policy(policy, parent, live).is_some_and(|asked| asked != DeletionPolicy::Retain)
}

/// What the owner references of a terminating parent's dependents show of its deletion.
pub fn propagation_shown_by<'v>(
    policy: &Policy,
    parent: &Parent,
    live: impl Iterator<Item = &'v Value>,
) -> Propagation {
    let has_had_reference = |live: &&Value| {
        parent.can_own(&ObjectId::of(live))
            && proven_policy(policy, parent, live).is_some_and(|asked| asked != DeletionPolicy::Retain)
    };
    let is_owned = |live| controller(live).is_some_and(|owner| owner["uid"] == parent.object.uid());
    match live.filter(has_had_reference).map(is_owned).min() {
        Some(true) => Propagation::Cascade,
        Some(false) => Propagation::Orphan,
        None => Propagation::Unknown,
    }
}

/// The parent's UID, from the controller reference or else from the state annotation.
pub fn parent_uid_on(live: &Value) -> Option<String> {
    let recorded = || Some(State::of(live)?.parent_uid).filter(|uid| !uid.is_empty());
    controller(live).map(|owner| owner["uid"].text().to_owned()).or_else(recorded)
}

fn proven_policy(policy: &Policy, parent: &Parent, live: &Value) -> Option<DeletionPolicy> {
    let kind = policy.dependent(&GroupKind::of(live))?;
    let proven = is_marked_for(policy, parent, live)
        && has_apply_entry(live, &policy.manager)
        && other_owner(policy, kind, parent, live).is_none();
    proven.then(|| asked_policy(kind, parent, live))
}

/// The most careful of the option, the stored instruction, and the annotations on the object and on its parent.
pub(crate) fn asked_policy(kind: &DependentKind, parent: &Parent, live: &Value) -> DeletionPolicy {
    if annotations::retains(live) || annotations::retains(&parent.object) {
        return DeletionPolicy::Retain;
    }
    let instructed = State::of(live).and_then(|state| state.deletion_policy);
    kind.deletion_policy.max(instructed.unwrap_or(DeletionPolicy::Delete))
}

/// Whether it has lost its owner reference. Where it can have none: whether its state is gone or has another UID.
fn is_cut_loose(parent: &Parent, live: &Value) -> bool {
    if parent.can_own(&ObjectId::of(live)) {
        return controller(live).is_none();
    }
    State::of(live).is_none_or(|state| state.has_other_parent_uid(parent))
}
