//! Turns changes in the caches into work for the parents that they concern.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use trimtab_cluster::{Cached, Change, Key, Listener, Origin, WatchSet};
use trimtab_plan::{KindInfo, ObjectId, annotations};

use crate::bound_spec::BoundSpec;
use crate::context::Interests;
use crate::departed::Unfinalized;
use crate::queue::{Queue, Trigger};
use crate::resting::RestingParents;
use crate::strays;

#[derive(Default)]
pub struct Router {
    pub queue: Mutex<Queue>,
    /// Fires when the queue has grown.
    pub wake: Notify,
    pub interests: Arc<Mutex<Interests>>,
    pub resting: Mutex<RestingParents>,
    pub missed: Mutex<HashMap<Key, MissedEvents>>,
}

/// What the watches saw that the caches no longer show.
#[derive(Default)]
pub struct MissedEvents {
    /// Dependents that left a filtered watch or lost the parent's marks, which does not prove that they are gone.
    pub vanished: HashSet<ObjectId>,
    /// The last state of a deleted parent, for an observer.
    pub deleted: Option<Arc<Cached>>,
    pub unfinalized: Option<Unfinalized>,
    /// There may be dependents that still name a parent that is gone.
    pub has_no_parent: bool,
}

type Route = fn(&Router, &BoundSpec, &KindInfo, &Change);

impl Router {
    /// The listeners work for as long as they are kept.
    pub fn listen(self: &Arc<Self>, bound: &Arc<BoundSpec>) -> Vec<Arc<Listener>> {
        let mut listeners = Vec::new();
        let mut route = |watches: &WatchSet, handle: Route| {
            let (router, bound, info) = (self.clone(), bound.clone(), watches.info.clone());
            let listener: Arc<Listener> = Arc::new(move |change| handle(&router, &bound, &info, change));
            watches.listen(&listener);
            listeners.push(listener);
        };
        route(&bound.parents, Self::parent_changed);
        bound.dependents.iter().for_each(|watches| route(watches, Self::dependent_changed));
        bound.references.iter().flatten().for_each(|watches| route(watches, Self::reference_changed));
        bound.strays.forget_search();
        // Parents may have gone while nothing listened.
        for dependent in bound.dependents.iter().flat_map(|watches| watches.list(None)) {
            parent_of(bound, &dependent).inspect(|parent| self.visit_if_gone(bound, parent));
        }
        strays::report_unshared(bound);
        listeners
    }

    /// The same for the parents that have asked what the server serves.
    pub fn follow_catalog(self: &Arc<Self>, bound: &BoundSpec) -> AbortOnDropHandle<()> {
        let (router, mut changes) = (self.clone(), bound.cluster.discovery.catalog.changes());
        AbortOnDropHandle::new(tokio::spawn(async move {
            while changes.changed().await.is_ok() {
                let readers = router.interests.lock().served.clone();
                readers.iter().for_each(|parent| router.trigger(parent, Trigger::Routine));
            }
        }))
    }

    pub fn trigger(&self, key: &Key, trigger: Trigger) {
        self.queue.lock().trigger(key, trigger);
        self.wake.notify_one();
    }

    pub fn take_vanished(&self, parent: &Key) -> HashSet<ObjectId> {
        self.missed.lock().get_mut(parent).map(|missed| std::mem::take(&mut missed.vanished)).unwrap_or_default()
    }

    pub fn visit_if_gone(&self, bound: &BoundSpec, parent: &Key) {
        if self.note_if_gone(bound, parent) {
            self.trigger(parent, Trigger::Routine);
        }
    }

    fn note_if_gone(&self, bound: &BoundSpec, parent: &Key) -> bool {
        let is_gone = !bound.policy.observe && bound.parents.get(parent).is_none();
        if is_gone {
            self.missed.lock().entry(parent.clone()).or_default().has_no_parent = true;
        }
        is_gone
    }

    fn note_vanished(&self, bound: &BoundSpec, parent: &Key, dependent: &Cached, info: &KindInfo) {
        // Each costs a read, and once the parent has gone the garbage collector takes all that are not retained.
        let is_retained = || dependent.value_or_cut().is_some_and(|last| annotations::retains(&last));
        if bound.parents.get(parent).is_some() || (is_retained() && self.note_if_gone(bound, parent)) {
            self.missed.lock().entry(parent.clone()).or_default().vanished.insert(dependent.key.id(info));
        }
    }

    fn parent_changed(&self, bound: &BoundSpec, _: &KindInfo, change: &Change) {
        let Some(parent) = change.versions().last() else { return };
        if change.after.is_none() && bound.policy.observe {
            self.missed.lock().entry(parent.key.clone()).or_default().deleted = Some(parent.clone());
        }
        if let Some(gone) = Unfinalized::of(&bound.policy, change) {
            self.missed.lock().entry(parent.key.clone()).or_default().unfinalized = Some(gone);
        }
        self.note_if_gone(bound, &parent.key);
        self.trigger(&parent.key, Trigger::Change { stamp: change.stamp, read: false });
    }

    fn dependent_changed(&self, bound: &BoundSpec, info: &KindInfo, change: &Change) {
        // A shared one names no parent, so its parents follow it as they do a reference.
        if change.versions().any(|object| object.parent.is_none()) {
            self.reference_changed(bound, info, change);
        }
        if let Some((parent, trigger)) = self.status_news(bound, info, change) {
            return trigger.into_iter().for_each(|trigger| self.trigger(&parent, trigger));
        }
        for object in change.versions() {
            let Some(parent) = parent_of(bound, object) else { continue };
            let stays = change
                .after
                .as_ref()
                .is_some_and(|after| Arc::ptr_eq(object, after) || parent_of(bound, after).as_ref() == Some(&parent));
            if stays && change.origin != Origin::Response {
                self.note_if_gone(bound, &parent);
            } else if change.origin != Origin::Response {
                self.note_vanished(bound, &parent, object, info);
            }
            let trigger = match change.after {
                Some(_) => Trigger::Dependent(change.stamp),
                None => Trigger::Change { stamp: change.stamp, read: false },
            };
            self.trigger(&parent, trigger);
        }
    }

    /// For news of a status under a parent at rest, as most changes in a cluster are: that parent, and its work if any.
    fn status_news(&self, bound: &BoundSpec, info: &KindInfo, change: &Change) -> Option<(Key, Option<Trigger>)> {
        let (before, after) =
            change.before.as_ref().zip(change.after.as_ref()).filter(|_| change.origin == Origin::Watch)?;
        let parent = parent_of(bound, after)?;
        self.resting.lock().get(&parent).filter(|resting| !resting.has_read(&info.kind))?;
        let kind = bound.policy.dependent_in_version(&info.kind, &info.api_version)?;
        kind.is_status_change(&bound.policy.manager, [&mut before.reader()?, &mut after.reader()?]).then_some(())?;
        let readiness = |object: &Cached| {
            let parts = if kind.options.ready_when.is_some() { object.value() } else { object.for_readiness() };
            let readiness = kind.readiness(&parts?);
            debug_assert!(object.value().is_none_or(|whole| kind.readiness(&whole) == readiness));
            Some(readiness)
        };
        let (was, is) = (readiness(before)?, readiness(after)?);
        if was == is {
            return Some((parent, None));
        }
        let (parent_id, id) = (parent.id(&bound.parents.info), after.key.id(info));
        let trigger = self.resting.lock().get_mut(&parent)?.note(&parent_id, &id, &is, change.stamp);
        Some((parent, trigger))
    }

    fn reference_changed(&self, _: &BoundSpec, info: &KindInfo, change: &Change) {
        for object in change.versions() {
            let readers = self.interests.lock().readers(&object.key.id(info), object);
            readers.iter().for_each(|parent| _ = self.interests.lock().heard.remove(parent));
            readers.iter().for_each(|parent| self.trigger(parent, Trigger::Change { stamp: change.stamp, read: true }));
        }
    }
}

fn parent_of(bound: &BoundSpec, dependent: &Cached) -> Option<Key> {
    let mark = dependent.parent.as_deref().filter(|_| dependent.reconciler() == Some(bound.name()))?;
    ObjectId::from_mark(mark).filter(|parent| parent.kind == bound.parents.info.kind).map(|parent| Key::of(&parent))
}
