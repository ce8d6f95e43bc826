//! Tells which parents a change concerns.

use std::sync::Arc;

use trimtab_plan::ObjectId;

use super::queue::Trigger;
use super::{Revision, Shared};
use crate::cluster::{Change, Key, Listener, WatchSet};

/// The listeners work for as long as they are kept.
pub(super) fn listen(shared: &Arc<Shared>, revision: &Revision) -> Vec<Arc<Listener>> {
    let mut listeners = Vec::new();
    let mut route = |watches: &WatchSet, handle: fn(&Route, &Change)| {
        let route =
            Route { shared: shared.clone(), reconciler: revision.reconciler.clone(), info: watches.info.clone() };
        let listener: Arc<Listener> = Arc::new(move |change| handle(&route, change));
        watches.listen(&listener);
        listeners.push(listener);
    };
    route(&revision.parents, Route::parent);
    revision.dependents.iter().for_each(|watches| route(watches, Route::dependent));
    revision.references.iter().flatten().for_each(|watches| route(watches, Route::reference));
    listeners
}

struct Route {
    shared: Arc<Shared>,
    reconciler: Arc<crate::spec::Reconciler>,
    info: Arc<trimtab_plan::KindInfo>,
}

impl Route {
    fn parent(&self, change: &Change) {
        let Some(parent) = change.versions().last() else { return };
        if change.after.is_none() && self.reconciler.spec.observe {
            self.shared.sightings.lock().entry(parent.key.clone()).or_default().deleted = Some(parent.clone());
        }
        self.shared.trigger(&parent.key, Trigger::Change { stamp: change.stamp, read: false });
    }

    fn dependent(&self, change: &Change) {
        let resource = &self.reconciler.spec.resource;
        for object in change.versions().filter(|object| object.reconciler() == Some(self.reconciler.name())) {
            let parent = object.parent.as_deref().and_then(ObjectId::from_mark);
            let Some(parent) = parent.filter(|parent| parent.kind == resource.group_kind()) else { continue };
            let parent = Key::of(&parent);
            if change.after.is_none() && change.from_watch {
                self.shared
                    .sightings
                    .lock()
                    .entry(parent.clone())
                    .or_default()
                    .vanished
                    .insert(object.key.id(&self.info));
            }
            self.shared.trigger(&parent, Trigger::Change { stamp: change.stamp, read: false });
        }
    }

    fn reference(&self, change: &Change) {
        for object in change.versions() {
            let readers = self.shared.interests.lock().readers(&object.key.id(&self.info), object);
            readers
                .iter()
                .for_each(|parent| self.shared.trigger(parent, Trigger::Change { stamp: change.stamp, read: true }));
        }
    }
}
