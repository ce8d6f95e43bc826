//! Finds what a narrower spec would leave behind with no one to manage it.

use std::collections::BTreeSet;

use trimtab_cluster::{Cached, WatchSet};
use trimtab_plan::external::retains;
use trimtab_plan::{DeletionPolicy, Object, ObjectId, Parent, is_removable, marks};

use crate::bound_spec::BoundSpec;
use crate::census::parent_of;
use crate::reconcile::resource_id;

/// Retained objects do not count, since they are meant to stay.
pub fn abandoned(old: &BoundSpec, new: &BoundSpec) -> BTreeSet<ObjectId> {
    let mut found = BTreeSet::new();
    let keeps_parents = old.spec().resource.namespaces == new.spec().resource.namespaces;
    for watches in &old.dependents {
        let globs = |bound: &BoundSpec| Some(bound.policy.dependent(&watches.info.kind)?.options.namespaces.clone());
        if !(keeps_parents && globs(old) == globs(new)) {
            let objects = watches.list(None).into_iter().filter(|object| is_abandoned(old, new, watches, object));
            found.extend(objects.map(|object| object.key.id(&watches.info)));
        }
    }
    if old.policy.external.is_some() {
        let dropped =
            old.parents.list(None).into_iter().filter(|parent| !new.spec().resource.watches(&parent.key.namespace));
        let claiming =
            dropped.filter(|parent| parent.claim.is_some() && parent.value_or_cut().is_some_and(|one| !retains(&one)));
        found.extend(claiming.map(|parent| resource_id(&parent.key.id(&old.parents.info))));
    }
    found.extend(patched_beyond(old, new));
    found
}

/// The objects with a patch that the new spec could not withdraw.
fn patched_beyond(old: &BoundSpec, new: &BoundSpec) -> Vec<ObjectId> {
    let mut found = Vec::new();
    for watches in writable(old) {
        for parent in old.parents.list(None).iter().map(|parent| parent.key.id(&old.parents.info)) {
            let is_reached = |id: &ObjectId| {
                let covers = |kept: &WatchSet| kept.parts(Some(&id.namespace)).next().is_some();
                new.spec().resource.watches(&parent.namespace)
                    && writable(new).any(|kept| kept.info.kind == id.kind && covers(kept))
            };
            let patched = watches.of_parent(&marks::parents_manager(old.name(), &parent));
            found.extend(patched.iter().map(|object| object.key.id(&watches.info)).filter(|id| !is_reached(id)));
        }
    }
    found
}

fn writable(bound: &BoundSpec) -> impl Iterator<Item = &WatchSet> {
    let kinds = bound.policy.references.iter().filter(|kind| kind.is_writable() && !bound.policy.observe);
    kinds.filter_map(|kind| bound.references.get(kind.index)?.as_ref())
}

fn is_abandoned(old: &BoundSpec, new: &BoundSpec, watches: &WatchSet, object: &Cached) -> bool {
    let parent = parent_of(object).filter(|_| object.reconciler() == Some(old.name()));
    let parent = parent.and_then(|parent| old.parents.get(&parent)?.value_or_cut()).map(Parent::new);
    let Some((parent, live)) = parent.zip(object.value_or_cut()) else { return false };
    let namespace = &*object.key.namespace;
    let is_reached = |bound: &BoundSpec| {
        bound.spec().resource.watches(&parent.id.namespace)
            && bound.policy.dependent(&watches.info.kind).is_some_and(|kind| {
                namespace.is_empty() || parent.reaches(kind.options.namespaces.as_deref(), namespace)
            })
    };
    is_reached(old)
        && !is_reached(new)
        && !live.is_terminating()
        && is_removable(&old.policy, &parent, &live).is_some_and(|policy| policy != DeletionPolicy::Retain)
}
