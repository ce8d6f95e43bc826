//! Shares watches between the Reconcilers of one identity. A watch ends with its last user.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use trimtab_plan::{GroupKind, KindInfo, ObjectId};

use crate::store::Store;
use crate::watch::{Outcome, Watcher};
use crate::{Api, ApiError, Cached, Discovery, Filter, Key, Listed, Listener, Lookup, Response, Url, WatchHealth};

struct Watch {
    api_version: String,
    /// Empty for all namespaces.
    namespace: String,
    filter: Filter,
    store: Arc<Store>,
    outcome: watch::Receiver<Outcome>,
    health: Arc<Mutex<WatchHealth>>,
    demand: watch::Sender<Instant>,
    _task: AbortOnDropHandle<()>,
}

impl Watch {
    fn covers(&self, namespace: &str) -> bool {
        self.namespace.is_empty() || self.namespace == namespace
    }
}

pub struct Watches {
    api: Api,
    discovery: Arc<Discovery>,
    by_kind: Mutex<HashMap<GroupKind, Vec<Weak<Watch>>>>,
}

impl Watches {
    pub(crate) fn new(api: Api, discovery: Arc<Discovery>) -> Self {
        Self { api, discovery, by_kind: Mutex::default() }
    }

    /// With no namespaces, the whole cluster.
    pub fn open(&self, info: &Arc<KindInfo>, namespaces: Option<BTreeSet<String>>, filter: Filter) -> WatchSet {
        let namespaces = namespaces.filter(|_| info.namespaced).unwrap_or_else(|| [String::new()].into());
        let watches = namespaces.into_iter().map(|namespace| self.share(info, namespace, filter.clone())).collect();
        WatchSet { info: info.clone(), watches }
    }

    fn share(&self, info: &Arc<KindInfo>, namespace: String, filter: Filter) -> Arc<Watch> {
        let mut by_kind = self.by_kind.lock();
        let known = by_kind.entry(info.kind.clone()).or_default();
        known.retain(|watch| watch.strong_count() > 0);
        let same = |watch: &Arc<Watch>| {
            watch.api_version == info.api_version && watch.namespace == namespace && watch.filter == filter
        };
        if let Some(watch) = known.iter().filter_map(Weak::upgrade).find(same) {
            return watch;
        }
        let (store, (sender, outcome)) = (Arc::new(Store::default()), watch::channel(None));
        let (demand, demands) = watch::channel(Instant::now());
        let health = Arc::<Mutex<WatchHealth>>::default();
        let watcher = Watcher {
            health: health.clone(),
            demand: demands,
            api: self.api.clone(),
            discovery: self.discovery.clone(),
            info: info.clone(),
            namespace: namespace.clone(),
            filter: filter.clone(),
            store: store.clone(),
            outcome: sender,
        };
        let _task = AbortOnDropHandle::new(tokio::spawn(watcher.run()));
        let watch = Arc::new(Watch {
            api_version: info.api_version.clone(),
            namespace,
            filter,
            store,
            outcome,
            health,
            demand,
            _task,
        });
        known.push(Arc::downgrade(&watch));
        watch
    }

    /// Puts an object from a response into every cache that will hold it.
    pub fn learn(&self, info: &KindInfo, id: &ObjectId, response: &Response) {
        for watch in self.covering(id).iter().filter(|watch| watch.api_version == info.api_version) {
            let cached = match watch.filter.keeps_bodies() {
                true => Some(response.cached.clone()),
                false => Cached::parse(response.json(), info, false).ok().map(Arc::new),
            };
            if let Some(cached) = cached.filter(|cached| watch.filter.admits(cached)) {
                watch.store.learned(cached);
            }
        }
    }

    pub(crate) fn watch_healths(&self) -> Vec<WatchHealth> {
        self.by_kind.lock().values().flatten().filter_map(Weak::upgrade).map(|watch| *watch.health.lock()).collect()
    }

    pub fn learn_gone(&self, id: &ObjectId, uid: &str) {
        self.covering(id).iter().for_each(|watch| watch.store.learned_gone(&Key::of(id), uid));
    }

    fn covering(&self, id: &ObjectId) -> Vec<Arc<Watch>> {
        let by_kind = self.by_kind.lock();
        by_kind
            .get(&id.kind)
            .into_iter()
            .flatten()
            .filter_map(Weak::upgrade)
            .filter(|watch| watch.covers(&id.namespace))
            .collect()
    }
}

/// The watches of one kind that a Reconciler uses: one for the cluster, or one for each namespace.
#[derive(Clone)]
pub struct WatchSet {
    pub info: Arc<KindInfo>,
    /// Sorted by namespace.
    watches: Vec<Arc<Watch>>,
}

impl WatchSet {
    /// The listener hears of changes for as long as the caller keeps it.
    pub fn listen(&self, listener: &Arc<Listener>) {
        self.watches.iter().for_each(|watch| watch.store.listen(listener));
    }

    /// Waits until each watch has listed its objects or failed to.
    pub async fn started(&self) {
        for watch in &self.watches {
            let _ = watch.outcome.clone().wait_for(Option::is_some).await;
        }
    }

    /// Waits until the cache holds every write made before `since`, or has failed. Only a new list can prove that.
    pub async fn catch_up(&self, since: Instant) {
        for watch in &self.watches {
            watch.demand.send_if_modified(|demand| since > std::mem::replace(demand, since.max(*demand)));
            while watch.health.lock().listed < since && !matches!(*watch.outcome.borrow(), Some(Err(_))) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    }

    /// The longest time for which one of its watches has received nothing.
    pub fn age(&self) -> Duration {
        self.watches.iter().map(|watch| watch.health.lock().alive.elapsed()).max().unwrap_or_default()
    }

    pub fn count(&self) -> usize {
        self.watches.iter().map(|watch| watch.store.len()).sum()
    }

    /// Why the cache is unusable for this namespace, or with `None` for any namespace.
    pub fn failure(&self, namespace: Option<&str>) -> Option<ApiError> {
        self.within(namespace).find_map(|watch| watch.outcome.borrow().clone()?.err())
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Cached>> {
        self.within(Some(&key.namespace)).find_map(|watch| watch.store.get(key))
    }

    /// Sorted by namespace and name.
    pub fn list(&self, namespace: Option<&str>) -> Vec<Arc<Cached>> {
        self.within(namespace).flat_map(|watch| watch.store.list(namespace)).collect()
    }

    /// Those that it watches. An empty one stands for all.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.watches.iter().map(|watch| &*watch.namespace)
    }

    /// One set for each watch that covers the namespace.
    pub fn parts(&self, namespace: Option<&str>) -> impl Iterator<Item = Self> {
        self.within(namespace).map(|watch| Self { info: self.info.clone(), watches: vec![watch.clone()] })
    }

    /// Identifies its watches. The IDs are only valid while the set lives.
    pub fn ids(&self) -> Vec<usize> {
        self.watches.iter().map(|watch| Arc::as_ptr(watch).addr()).collect()
    }

    /// The cache has all changes up to this resource version.
    pub fn version(&self) -> u64 {
        self.watches.iter().map(|watch| watch.store.version()).min().unwrap_or(0)
    }

    /// Whether a watch has lost the server, so that its cache may be behind by any amount.
    pub fn is_cut_off(&self) -> bool {
        self.watches.iter().any(|watch| watch.health.lock().cut_off.is_some())
    }

    pub fn find(&self, lookup: &Lookup) -> Listed {
        // Read the version first, so that it is never newer than the objects.
        let version = self.version();
        let mut objects = match (&lookup.namespace, &lookup.name) {
            (Some(namespace), Some(name)) => Vec::from_iter(self.get(&Key::new(namespace, name))),
            (namespace, _) => self.list(namespace.as_deref()),
        };
        objects.retain(|object| lookup.matches(object));
        Listed { objects, version }
    }

    /// Asks the server instead of the cache, across all shards. Without `bodies` it gets only metadata.
    pub async fn fetch(&self, api: &Api, lookup: &Lookup, bodies: bool) -> Result<Listed, ApiError> {
        let mut all = Listed::default();
        for watch in self.within(lookup.namespace.as_deref()) {
            let namespace = lookup.namespace.as_ref().unwrap_or(&watch.namespace);
            let listed = lookup.ask(api, &self.info, namespace, bodies).await?;
            all.objects.extend(listed.objects);
            all.version = listed.version;
        }
        Ok(all)
    }

    /// An object of a metadata-only cache, which keeps it until it changes. The server may have a later version, or none.
    pub async fn load(&self, api: &Api, cached: &Cached) -> Result<Option<Value>, ApiError> {
        let Key { namespace, name } = &cached.key;
        // Secrets stay out of memory, and their grant has `get`.
        if self.info.kind.is_secret() {
            return api.get(&Url::object(&self.info, namespace, name)).await;
        }
        let Some(whole) = Lookup::named(namespace, name).ask(api, &self.info, namespace, true).await?.objects.pop()
        else {
            return Ok(None);
        };
        cached.fill_from(&whole);
        serde_json::from_str(whole.json().unwrap_or_default()).map_err(ApiError::unreadable)
    }

    pub fn of_parent(&self, mark: &str) -> Vec<Arc<Cached>> {
        self.watches.iter().flat_map(|watch| watch.store.of_parent(mark)).collect()
    }

    fn within(&self, namespace: Option<&str>) -> impl Iterator<Item = &Arc<Watch>> {
        self.watches.iter().filter(move |watch| namespace.is_none_or(|namespace| watch.covers(namespace)))
    }
}
