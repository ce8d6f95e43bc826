//! The cache of one watch. The host's own writes enter it at once, before the watch reports them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use crate::{Cached, Key, Stamp};

pub struct Change {
    pub before: Option<Arc<Cached>>,
    pub after: Option<Arc<Cached>>,
    pub stamp: Stamp,
    pub origin: Origin,
}

/// What has shown a change. A filtered watch or list also reports an object as deleted when it only loses its label.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Response,
    /// For a deletion, `before` is the object's final state.
    Watch,
    /// Any number of changes may lie between `before` and `after`.
    List,
}

impl Change {
    pub fn versions(&self) -> impl Iterator<Item = &Arc<Cached>> {
        self.before.iter().chain(&self.after)
    }
}

pub type Listener = dyn Fn(&Change) + Send + Sync;

#[derive(Default)]
pub(crate) struct Store {
    contents: RwLock<Contents>,
    listeners: RwLock<Vec<Weak<Listener>>>,
}

#[derive(Default)]
struct Contents {
    objects: BTreeMap<Key, Arc<Cached>>,
    /// By the parent annotation, and by each parent's manager.
    by_parent: BTreeSet<(Arc<str>, Key)>,
    /// The watch has reported everything up to this version.
    watched: u64,
    /// Changes that listeners know of from responses, and that the watch has not reported yet.
    ahead: HashSet<Stamp>,
}

impl Store {
    pub fn listen(&self, listener: &Arc<Listener>) {
        let mut listeners = self.listeners.write();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(Arc::downgrade(listener));
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Cached>> {
        self.contents.read().objects.get(key).cloned()
    }

    /// With no namespace, the objects of all namespaces.
    pub fn list(&self, namespace: Option<&str>) -> Vec<Arc<Cached>> {
        let contents = self.contents.read();
        let from = contents.objects.range(Key::new(namespace.unwrap_or_default(), "")..);
        from.take_while(|(key, _)| namespace.is_none_or(|only| *key.namespace == *only))
            .map(|(_, object)| object.clone())
            .collect()
    }

    pub fn of_parent(&self, mark: &str) -> Vec<Arc<Cached>> {
        let contents = self.contents.read();
        let from = contents.by_parent.range((mark.into(), Key::new("", ""))..);
        from.take_while(|(parent, _)| **parent == *mark)
            .filter_map(|(_, key)| contents.objects.get(key).cloned())
            .collect()
    }

    /// Records an object from a response.
    pub fn learned(&self, object: Arc<Cached>) {
        self.change(|contents| {
            let known = contents.objects.get(&object.key).map_or(0, |known| known.version);
            let news =
                object.version > contents.watched.max(known) && !contents.ahead.contains(&Stamp::deleted(&object.uid));
            news.then(|| {
                contents.ahead.insert(object.stamp);
                Change {
                    stamp: object.stamp,
                    before: contents.insert(object.clone()),
                    after: Some(object),
                    origin: Origin::Response,
                }
            })
        });
    }

    /// Records a deletion that a response has shown.
    pub fn learned_gone(&self, key: &Key, uid: &str) {
        self.change(|contents| {
            contents.objects.get(key).filter(|known| *known.uid == *uid)?;
            contents.ahead.insert(Stamp::deleted(uid));
            Some(Change {
                before: contents.remove(key),
                after: None,
                stamp: Stamp::deleted(uid),
                origin: Origin::Response,
            })
        });
    }

    pub fn watched(&self, object: Arc<Cached>) {
        self.change(|contents| {
            contents.watched = contents.watched.max(object.version);
            let heard = contents.ahead.remove(&object.stamp);
            let known = contents.objects.get(&object.key);
            let outdated = known.is_some_and(|known| object.version != 0 && known.version >= object.version)
                || contents.ahead.contains(&Stamp::deleted(&object.uid));
            let before = if outdated { None } else { contents.insert(object.clone()) };
            // Report an outdated version too: it may be someone else's change, made just before a write of ours.
            (!heard).then(|| Change { before, stamp: object.stamp, after: Some(object), origin: Origin::Watch })
        });
    }

    pub fn watched_gone(&self, last: Arc<Cached>) {
        self.change(|contents| {
            contents.watched = contents.watched.max(last.version);
            contents.ahead.remove(&last.stamp);
            let stamp = Stamp::deleted(&last.uid);
            contents.ahead.remove(&stamp);
            contents.objects.get(&last.key).filter(|known| last.version == 0 || known.version <= last.version)?;
            contents.remove(&last.key);
            Some(Change { before: Some(last), after: None, stamp, origin: Origin::Watch })
        });
    }

    /// Drops an object that now belongs to another shard.
    pub fn watched_elsewhere(&self, object: &Cached) {
        self.change(|contents| {
            contents.watched = contents.watched.max(object.version);
            contents.objects.get(&object.key).filter(|known| known.version <= object.version)?;
            Some(Change {
                before: contents.remove(&object.key),
                after: None,
                stamp: object.stamp,
                origin: Origin::Watch,
            })
        });
    }

    pub fn len(&self) -> usize {
        self.contents.read().objects.len()
    }

    pub fn version(&self) -> u64 {
        self.contents.read().watched
    }

    /// Call it before requesting a list. That list overrides everything learned from responses so far,
    /// whatever the resource versions, since those go backwards when etcd is restored.
    pub fn before_list(&self) -> HashSet<Stamp> {
        self.contents.read().ahead.clone()
    }

    /// Takes a whole list, and reports what changed or vanished since the watch was lost.
    pub fn listed(&self, objects: Vec<Arc<Cached>>, version: u64, earlier: &HashSet<Stamp>) {
        let mut contents = self.contents.write();
        let ahead = &std::mem::take(&mut contents.ahead) - earlier;
        let is_newer = |known: &Arc<Cached>| known.version > version && ahead.contains(&known.stamp);
        let mut unlisted: BTreeSet<Key> = contents.objects.keys().cloned().collect();
        let mut changes = Vec::new();
        for object in objects {
            unlisted.remove(&object.key);
            let tombstone = Stamp::deleted(&object.uid);
            if ahead.contains(&tombstone) {
                contents.ahead.insert(tombstone);
            } else if !contents.objects.get(&object.key).is_some_and(is_newer) {
                // The content may differ at the same version, after a CRD gains a default.
                let before = contents.insert(object.clone());
                if before.as_ref().is_none_or(|before| before.stamp != object.stamp) {
                    changes.push(Change { before, stamp: object.stamp, after: Some(object), origin: Origin::List });
                }
            }
        }
        unlisted.retain(|key| !contents.objects.get(key).is_some_and(is_newer));
        for gone in unlisted.iter().filter_map(|key| contents.remove(key)) {
            changes.push(Change {
                stamp: Stamp::deleted(&gone.uid),
                before: Some(gone),
                after: None,
                origin: Origin::List,
            });
        }
        contents.watched = version;
        drop(contents);
        changes.iter().for_each(|change| self.tell(change));
    }

    fn change(&self, edit: impl FnOnce(&mut Contents) -> Option<Change>) {
        let change = edit(&mut self.contents.write());
        change.inspect(|change| self.tell(change));
    }

    fn tell(&self, change: &Change) {
        let listeners: Vec<_> = self.listeners.read().iter().filter_map(Weak::upgrade).collect();
        listeners.iter().for_each(|listener| listener(change));
    }
}

impl Contents {
    fn insert(&mut self, object: Arc<Cached>) -> Option<Arc<Cached>> {
        let before = self.remove(&object.key);
        for parent in object.parent.iter().chain(&object.parents_managers) {
            self.by_parent.insert((parent.clone(), object.key.clone()));
        }
        self.objects.insert(object.key.clone(), object);
        before
    }

    fn remove(&mut self, key: &Key) -> Option<Arc<Cached>> {
        let before = self.objects.remove(key)?;
        for parent in before.parent.iter().chain(&before.parents_managers) {
            self.by_parent.remove(&(parent.clone(), key.clone()));
        }
        Some(before)
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use serde_json::json;
    use trimtab_plan::{GroupKind, KindInfo, Schema};

    use super::*;

    fn object(name: &str, uid: &str, version: u64) -> Arc<Cached> {
        let info = KindInfo {
            api_version: "v1".into(),
            kind: GroupKind::new("v1", "ConfigMap"),
            plural: "configmaps".into(),
            namespaced: false,
            status_subresource: false,
            schema: Schema::default(),
        };
        let json = json!({"metadata": {"name": name, "uid": uid, "resourceVersion": version.to_string()}});
        Arc::new(Cached::parse(&json.to_string(), &info, true).unwrap())
    }

    fn versions(store: &Store) -> Vec<u64> {
        store.list(None).iter().map(|object| object.version).collect()
    }

    #[test]
    fn a_write_outlives_older_events_and_its_echo_is_silent() {
        let (store, heard) = (Store::default(), Arc::new(Mutex::new(Vec::new())));
        let log = heard.clone();
        let listener: Arc<Listener> =
            Arc::new(move |change| log.lock().extend(change.after.as_ref().map(|after| after.version)));
        store.listen(&listener);
        store.learned(object("a", "1", 10));
        store.watched(object("a", "1", 9));
        assert_eq!(versions(&store), [10]);
        store.watched(object("a", "1", 10));
        assert_eq!(*heard.lock(), [10, 9]);
    }

    #[test]
    fn a_deleted_object_is_not_brought_back_by_late_news() {
        let store = Store::default();
        store.watched(object("a", "1", 5));
        store.learned_gone(&Key::new("", "a"), "1");
        store.watched(object("a", "1", 6));
        store.listed(vec![object("a", "1", 6)], 6, &HashSet::new());
        assert!(versions(&store).is_empty());
        store.watched_gone(object("a", "1", 8));
        store.learned(object("a", "1", 7));
        assert!(versions(&store).is_empty());
    }

    #[test]
    fn a_replacement_survives_the_deletion_of_its_predecessor() {
        let store = Store::default();
        store.watched(object("a", "1", 5));
        store.learned(object("a", "2", 9));
        store.watched_gone(object("a", "1", 8));
        assert_eq!(versions(&store), [9]);
    }

    #[test]
    fn a_list_drops_what_vanished_and_keeps_what_is_newer() {
        let store = Store::default();
        store.watched(object("gone", "1", 5));
        store.learned(object("new", "2", 30));
        store.listed(vec![object("other", "3", 12)], 20, &HashSet::new());
        assert_eq!(versions(&store), [30, 12]);
        store.listed(vec![object("restored", "4", 2)], 3, &store.before_list());
        assert_eq!(versions(&store), [2]);
    }

    #[test]
    fn a_list_after_a_restore_undoes_earlier_writes_even_if_versions_have_caught_up() {
        let store = Store::default();
        store.watched(object("deleted", "1", 5));
        store.learned_gone(&Key::new("", "deleted"), "1");
        store.learned(object("created", "2", 30));
        store.listed(vec![object("deleted", "1", 5)], 20, &store.before_list());
        assert_eq!(versions(&store), [5]);
    }
}
