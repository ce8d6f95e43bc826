//! Turns changes in the caches into work for the parents that they concern.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use trimtab_cluster::{Cached, Change, Key, Listener, WatchSet};
use trimtab_plan::{KindInfo, ObjectId};
use trimtab_spec::Reconciler;

use crate::bound_spec::BoundSpec;
use crate::context::Interests;
use crate::queue::{Queue, Trigger};

#[derive(Default)]
pub struct Router {
    pub queue: Mutex<Queue>,
    /// Fires when the queue has grown.
    pub wake: Notify,
    pub interests: Arc<Mutex<Interests>>,
    pub missed: Mutex<HashMap<Key, MissedEvents>>,
}

/// What the watches saw that the caches no longer show.
#[derive(Default)]
pub struct MissedEvents {
    /// Dependents that left a filtered watch, which does not prove that they are gone.
    pub vanished: HashSet<ObjectId>,
    /// The last state of a deleted parent, for an observer.
    pub deleted: Option<Arc<Cached>>,
}

type Route = fn(&Router, &Reconciler, &KindInfo, &Change);

impl Router {
    /// The listeners work for as long as they are kept.
    pub fn listen(self: &Arc<Self>, bound: &BoundSpec) -> Vec<Arc<Listener>> {
        let mut listeners = Vec::new();
        let mut route = |watches: &WatchSet, handle: Route| {
            let (router, reconciler, info) = (self.clone(), bound.reconciler.clone(), watches.info.clone());
            let listener: Arc<Listener> = Arc::new(move |change| handle(&router, &reconciler, &info, change));
            watches.listen(&listener);
            listeners.push(listener);
        };
        route(&bound.parents, Self::parent_changed);
        bound.dependents.iter().for_each(|watches| route(watches, Self::dependent_changed));
        bound.references.iter().flatten().for_each(|watches| route(watches, Self::reference_changed));
        listeners
    }

    pub fn trigger(&self, key: &Key, trigger: Trigger) {
        self.queue.lock().trigger(key, trigger);
        self.wake.notify_one();
    }

    fn parent_changed(&self, reconciler: &Reconciler, _: &KindInfo, change: &Change) {
        let Some(parent) = change.versions().last() else { return };
        if change.after.is_none() && reconciler.spec.observe {
            self.missed.lock().entry(parent.key.clone()).or_default().deleted = Some(parent.clone());
        }
        self.trigger(&parent.key, Trigger::Change { stamp: change.stamp, read: false });
    }

    fn dependent_changed(&self, reconciler: &Reconciler, info: &KindInfo, change: &Change) {
        for object in change.versions().filter(|object| object.reconciler() == Some(reconciler.name())) {
            let parent = object.parent.as_deref().and_then(ObjectId::from_mark);
            let Some(parent) = parent.filter(|parent| parent.kind == reconciler.spec.resource.group_kind()) else {
                continue;
            };
            let parent = Key::of(&parent);
            if change.after.is_none() && change.from_watch {
                self.missed.lock().entry(parent.clone()).or_default().vanished.insert(object.key.id(info));
            }
            let trigger = match change.after {
                Some(_) => Trigger::Dependent(change.stamp),
                None => Trigger::Change { stamp: change.stamp, read: false },
            };
            self.trigger(&parent, trigger);
        }
    }

    fn reference_changed(&self, _: &Reconciler, info: &KindInfo, change: &Change) {
        for object in change.versions() {
            let readers = self.interests.lock().readers(&object.key.id(info), object);
            readers.iter().for_each(|parent| self.trigger(parent, Trigger::Change { stamp: change.stamp, read: true }));
        }
    }
}
