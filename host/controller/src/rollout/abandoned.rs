//! Finds what a narrower spec would leave behind with no one to manage it.

use std::collections::BTreeSet;

use serde_json::Value;
use trimtab_cluster::{ApiError, Cached, Key, Url, WatchSet};
use trimtab_plan::external::retains;
use trimtab_plan::{DeletionPolicy, Keeping, Object, ObjectId, Parent, is_removable, marks, retention_patch, text};

use crate::bound_spec::BoundSpec;
use crate::census::parent_of;
use crate::reconcile::resource_id;

/// Retained objects do not count once their owner reference is off. Nor do those whose parent's namespace
/// `is_anothers`.
pub fn abandoned(old: &BoundSpec, new: &BoundSpec, is_anothers: impl Fn(&str) -> bool) -> BTreeSet<ObjectId> {
    let mut found = BTreeSet::new();
    let keeps_kind = old.parents.info.kind == new.parents.info.kind;
    let keeps_parents = keeps_kind && old.spec().resource.namespaces == new.spec().resource.namespaces;
    let is_ours = |object: &Cached| parent_of(object).is_some_and(|parent| !is_anothers(&parent.namespace));
    for watches in &old.dependents {
        let globs = |bound: &BoundSpec| Some(bound.policy.dependent(&watches.info.kind)?.options.namespaces.clone());
        if !(keeps_parents && globs(old) == globs(new)) {
            let mut objects = watches.list(None);
            objects.retain(|object| is_ours(object) && is_abandoned(old, new, watches, object));
            found.extend(objects.iter().map(|object| object.key.id(&watches.info)));
        }
    }
    if old.policy.external.is_some() {
        let is_kept = |namespace: &str| {
            is_anothers(namespace)
                || (keeps_kind && new.policy.external.is_some() && new.spec().resource.watches(namespace))
        };
        let dropped = old.parents.list(None).into_iter().filter(|parent| !is_kept(&parent.key.namespace));
        let claiming =
            dropped.filter(|parent| parent.claim.is_some() && parent.value_or_cut().is_some_and(|one| !retains(&one)));
        found.extend(claiming.map(|parent| resource_id(&parent.key.id(&old.parents.info))));
    }
    let parents = old.parents.list(None);
    let parents = parents.iter().filter(|parent| !is_anothers(&parent.key.namespace));
    for parent in parents.map(|parent| parent.key.id(&old.parents.info)) {
        let stays = keeps_kind && new.spec().resource.watches(&parent.namespace);
        let (patching, sharing) =
            (marks::parents_manager(old.name(), &parent), marks::sharing_manager(old.name(), &parent));
        found.extend(held_beyond(&patching, writable(old), writable(new).filter(|_| stays)));
        found.extend(held_beyond(&sharing, &old.dependents, new.dependents.iter().filter(|_| stays)));
    }
    found
}

/// The objects in which a parent's manager has a patch or a share, and that only the old watches reach.
fn held_beyond<'w>(
    manager: &str,
    old: impl IntoIterator<Item = &'w WatchSet>,
    new: impl Iterator<Item = &'w WatchSet>,
) -> Vec<ObjectId> {
    let held = |watches: &'w WatchSet| watches.of_parent(manager).into_iter().map(|one| one.key.id(&watches.info));
    let mut left = Vec::from_iter(old.into_iter().flat_map(held));
    for kept in new {
        left.retain(|id| kept.info.kind != id.kind || kept.parts(Some(&id.namespace)).next().is_none());
    }
    left
}

fn writable(bound: &BoundSpec) -> impl Iterator<Item = &WatchSet> {
    let kinds = bound.policy.references.iter().filter(|kind| kind.is_writable() && !bound.policy.observe);
    kinds.filter_map(|kind| bound.references.get(kind.index)?.as_ref())
}

/// Why a change that leaves these behind is held.
pub fn abandonment(left: &BTreeSet<ObjectId>) -> Option<String> {
    let shown =
        |id: &ObjectId| if id.namespace.is_empty() { id.to_string() } else { format!("{id} in {}", id.namespace) };
    let named = text::first_few(left.iter().map(shown), ", ");
    (!left.is_empty())
        .then(|| format!("it would abandon {} objects of a kind or namespace that it drops: {named}", left.len()))
}

fn is_abandoned(old: &BoundSpec, new: &BoundSpec, watches: &WatchSet, object: &Cached) -> bool {
    let Some((parent, live)) = with_parent(old, object) else { return false };
    let namespace = &*object.key.namespace;
    let is_reached = |bound: &BoundSpec| {
        bound.parents.info.kind == parent.id.kind
            && bound.spec().resource.watches(&parent.id.namespace)
            && bound.policy.dependent(&watches.info.kind).is_some_and(|kind| {
                namespace.is_empty() || parent.reaches(kind.options.namespaces.as_deref(), namespace)
            })
    };
    is_reached(old)
        && !is_reached(new)
        && !live.is_terminating()
        && (is_removable(&old.policy, &parent, &live).is_some_and(|policy| policy != DeletionPolicy::Retain)
            || retention_patch(&old.policy, &parent, &live, Keeping::default()).is_some())
}

fn with_parent(bound: &BoundSpec, object: &Cached) -> Option<(Parent, Value)> {
    let parent = parent_of(object).filter(|_| object.reconciler() == Some(bound.name()))?;
    Some((Parent::new(bound.parents.get(&parent)?.value_or_cut()?), object.value_or_cut()?))
}

/// Those of the objects that are to be retained, and still have their owner reference.
pub(super) fn unretained<'o>(
    old: &'o BoundSpec,
    left: &'o BTreeSet<ObjectId>,
) -> impl Iterator<Item = (Url, Parent, Value)> + 'o {
    left.iter().filter_map(|id| {
        let watches = old.dependents_of(&id.kind)?;
        let (parent, live) = with_parent(old, &*watches.get(&Key::of(id))?)?;
        retention_patch(&old.policy, &parent, &live, Keeping::default())?;
        Some((Url::object(&watches.info, &id.namespace, &id.name), parent, live))
    })
}

/// Retains those, under a spec that no longer runs and so would never get to it.
pub async fn retain_left(old: &BoundSpec, left: &BTreeSet<ObjectId>) -> Result<(), ApiError> {
    for (url, parent, live) in Vec::from_iter(unretained(old, left)) {
        let patch = |live: &Value| retention_patch(&old.policy, &parent, live, Keeping::default());
        old.cluster.api.patch_latest(&url, "", &old.policy.manager, Some(live), patch).await?;
    }
    Ok(())
}
