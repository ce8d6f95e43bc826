//! Counts what a Reconciler manages.

use std::collections::BTreeMap;
use std::sync::Arc;

use trimtab_cluster::{Cached, Key};
use trimtab_plan::{GroupKind, ObjectId, marks, stash};

use crate::bound_spec::BoundSpec;
use crate::reconcile::resource_id;

/// By kind. What parents that are gone have left behind does not count.
pub fn census(bound: &BoundSpec) -> BTreeMap<GroupKind, usize> {
    let is_share =
        |name: &Arc<str>| marks::sharing_reconciler(name) == Some(bound.name()) && !marks::is_left_manager(name);
    let is_managed = |object: &Cached| {
        object.reconciler() == Some(bound.name())
            && !stash::is_named(&object.key.name)
            && (parent_of(object).is_some_and(|parent| bound.parents.get(&parent).is_some())
                || object.parents_managers.iter().any(is_share))
    };
    let mut counts = BTreeMap::from_iter(bound.dependents.iter().map(|watches| {
        (watches.info.kind.clone(), watches.list(None).iter().filter(|object| is_managed(object)).count())
    }));
    if bound.policy.external.is_some() {
        for parent in bound.parents.list(None).iter().filter(|parent| parent.claim.is_some()) {
            *counts.entry(resource_id(&parent.key.id(&bound.parents.info)).kind).or_default() += 1;
        }
    }
    if let Some(pods) = bound.policy.references.iter().find(|kind| kind.evictable) {
        let mut read = bound.evictable.lock();
        read.retain(|parent, _| bound.parents.get(parent).is_some());
        // Several parents may read the same pods.
        let watches = bound.references.iter().flatten().filter(|watches| watches.info.kind == pods.rules.kind);
        let all: usize = watches.map(|watches| watches.count()).sum();
        *counts.entry(pods.rules.kind.clone()).or_default() += all.min(read.values().sum());
    }
    counts
}

pub fn parent_of(dependent: &Cached) -> Option<Key> {
    dependent.parent.as_deref().and_then(ObjectId::from_mark).map(|id| Key::of(&id))
}
