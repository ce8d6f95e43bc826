//! The kinds that the cluster serves, with their schemas. Each is fetched when first asked for, then kept current.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex as AsyncMutex, Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use trimtab_plan::{Backoff, GroupKind, KindInfo, Object, OpenApi, Schema, text};

use crate::{Api, ApiError, Catalog, Url};

/// A schema is published shortly after its CRD changes, so a nudge starts frequent checks that then back off.
const FIRST_CHECK: Duration = Duration::from_millis(250);
const WHILE_MISSING: Duration = Duration::from_secs(3);
const AT_REST: Duration = Duration::from_secs(60);
/// For the short list of one API's resources.
const LIST_DEADLINE: Duration = Duration::from_secs(15);
pub(crate) const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

type Kinds = BTreeMap<String, Option<Arc<KindInfo>>>;

pub struct Discovery {
    pub catalog: Arc<Catalog>,
    api: Api,
    /// By API version. An aggregated API can fail or hang by itself, so none ever waits for another.
    groups: Mutex<HashMap<String, Group>>,
    served: AsyncMutex<Option<(Instant, Arc<[KindInfo]>)>>,
    nudged: Arc<Notify>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct Group {
    /// The URL of its OpenAPI document at the last check. The URL contains the document's hash.
    address: Option<Value>,
    /// The served versions of its API group, which matter while a kind is missing in this one.
    versions: Option<Vec<String>>,
    kinds: Kinds,
    /// For each kind that was looked up in vain, the served one that it may be a typo of.
    meant: BTreeMap<String, String>,
    /// Held while fetching new kinds, so that nothing is fetched twice. Those who waited share a failure.
    fetching: Arc<AsyncMutex<Option<(Instant, ApiError)>>>,
}

#[derive(Default, Deserialize)]
struct ResourceList {
    resources: Vec<Resource>,
}

impl ResourceList {
    fn has(&self, kind: &str) -> bool {
        self.resources.iter().any(|resource| resource.kind == kind)
    }

    fn nearest(&self, kind: &str) -> Option<String> {
        let kinds = self.resources.iter().filter(|resource| !resource.name.contains('/'));
        let nearest = text::nearest(kind, kinds.map(|resource| &*resource.kind));
        nearest.filter(|nearest| *nearest != kind).map(str::to_owned)
    }
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
}

impl Discovery {
    pub(crate) fn start(api: Api) -> Arc<Self> {
        let nudged = Arc::new(Notify::new());
        let discovery = Arc::new(Self {
            catalog: Catalog::new(api.clone()),
            api,
            groups: Mutex::default(),
            served: AsyncMutex::default(),
            nudged: nudged.clone(),
            changes: watch::Sender::new(()),
        });
        tokio::spawn(keep_current(Arc::downgrade(&discovery), nudged));
        discovery
    }

    /// Fires when a kind that was looked up is added, changed or removed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Checks again soon, because a kind may have changed.
    pub fn nudge(&self) {
        self.nudged.notify_one();
    }

    /// Looks up `(apiVersion, kind)` pairs, and keeps checking for those that are not served yet.
    pub async fn kinds(&self, wanted: &[(&str, &str)]) -> Result<Vec<Option<Arc<KindInfo>>>, ApiError> {
        let mut found = Vec::new();
        for (api_version, kind) in wanted {
            if self.known(api_version, kind).is_none() {
                self.learn(api_version, wanted).await?;
            }
            found.push(self.known(api_version, kind).flatten());
        }
        Ok(found)
    }

    /// `None` if it has not been looked up.
    fn known(&self, api_version: &str, kind: &str) -> Option<Option<Arc<KindInfo>>> {
        self.groups.lock().get(api_version)?.kinds.get(kind).cloned()
    }

    /// Fetches those of the kinds that are new and in this API version.
    async fn learn(&self, api_version: &str, wanted: &[(&str, &str)]) -> Result<(), ApiError> {
        let (asked, fetching) =
            (Instant::now(), self.groups.lock().entry(api_version.to_owned()).or_default().fetching.clone());
        let mut failure = fetching.lock().await;
        let new =
            wanted.iter().filter(|(version, kind)| *version == api_version && self.known(version, kind).is_none());
        let new = Vec::from_iter(new.map(|(_, kind)| (*kind).to_owned()));
        match &*failure {
            _ if new.is_empty() => return Ok(()),
            Some((at, error)) if *at > asked => return Err(error.clone()),
            _ => {}
        }
        let fetched = self.fetch(api_version, new).await;
        let fetched = fetched.inspect_err(|error| *failure = Some((Instant::now(), error.clone())))?;
        let missing = Vec::from_iter(fetched.iter().filter(|(_, info)| info.is_none()).map(|(kind, _)| kind.clone()));
        let mut meant = BTreeMap::new();
        if !missing.is_empty() {
            self.nudge();
            let listed = self.discover(api_version).await.unwrap_or_default();
            meant.extend(missing.into_iter().filter_map(|kind| listed.nearest(&kind).map(|meant| (kind, meant))));
        }
        for (kind, meant) in &meant {
            tracing::warn!("the cluster does not serve {kind} in {api_version}{}", text::suggestion(Some(meant)));
        }
        let mut groups = self.groups.lock();
        let group = groups.entry(api_version.to_owned()).or_default();
        group.kinds.extend(fetched);
        group.meant.extend(meant);
        Ok(())
    }

    /// The served kind that a declared one, which is not served, may be a typo of.
    pub fn meant(&self, api_version: &str, kind: &str) -> Option<String> {
        self.groups.lock().get(api_version)?.meant.get(kind).cloned()
    }

    /// Looks up a kind that a plugin or a user named. Misses are not cached, since their number is unbounded.
    pub async fn kind_if_served(&self, api_version: &str, kind: &str) -> Result<Option<Arc<KindInfo>>, ApiError> {
        if let Some(known) = self.known(api_version, kind) {
            return Ok(known);
        }
        let found = self.fetch(api_version, vec![kind.to_owned()]).await?.remove(kind).flatten();
        if found.is_some() {
            self.groups.lock().entry(api_version.to_owned()).or_default().kinds.insert(kind.to_owned(), found.clone());
        }
        Ok(found)
    }

    /// Every kind that the cluster can list, as of a few seconds ago: in its preferred version, and with no schema.
    pub async fn served(&self) -> Result<Arc<[KindInfo]>, ApiError> {
        let mut served = self.served.lock().await;
        if let Some((_, kinds)) = served.as_ref().filter(|(at, _)| at.elapsed() < Duration::from_secs(5)) {
            return Ok(kinds.clone());
        }
        let mut kinds = Vec::new();
        for root in ["/api", "/apis"] {
            let list: Value = serde_json::from_slice(&self.api.read(&Url::fixed(root), AGGREGATED).await?)
                .map_err(ApiError::unreadable)?;
            kinds.extend(list["items"].items().iter().flat_map(listable_kinds));
        }
        Ok(served.insert((Instant::now(), kinds.into())).1.clone())
    }

    /// The kind as `served` would have it, as of now.
    pub async fn served_now(&self, kind: &GroupKind) -> Result<Option<KindInfo>, ApiError> {
        *self.served.lock().await = None;
        let found = self.served().await?.iter().find(|info| info.kind == *kind).cloned();
        if found.is_none() {
            self.require_answers(&kind.group).await?;
        }
        Ok(found)
    }

    /// The kind in whichever version the cluster serves now.
    pub async fn in_any_version(&self, kind: &GroupKind) -> Result<Option<Arc<KindInfo>>, ApiError> {
        let index: Value = self.api.get(&Url::fixed("/openapi/v3")).await?.unwrap_or_default();
        let wanted = Vec::from_iter(versions_of(&index, &kind.group).map(|api_version| (api_version, &*kind.kind)));
        let found = self.kinds(&wanted).await?.into_iter().flatten().last();
        if found.is_none() {
            self.require_answers(&kind.group).await?;
        }
        Ok(found)
    }

    /// Fails if a version of the group does. The lists of the whole cluster show such a version as empty, or not at all.
    async fn require_answers(&self, group: &str) -> Result<(), ApiError> {
        if group.is_empty() || self.api.is_offline() {
            return Ok(());
        }
        let listed: Value = self.api.get(&Url::fixed("/apis").segment(group)).await?.unwrap_or_default();
        for version in listed["versions"].items() {
            self.discover(version["groupVersion"].text()).await?;
        }
        Ok(())
    }

    /// Asks the server, bypassing the cache.
    pub async fn is_served_now(&self, api_version: &str, kind: &str) -> Result<bool, ApiError> {
        Ok(self.discover(api_version).await?.has(kind))
    }

    async fn discover(&self, api_version: &str) -> Result<ResourceList, ApiError> {
        let url = Url::group(api_version);
        Ok(self.api.in_time(&url, LIST_DEADLINE, self.api.get(&url)).await?.unwrap_or_default())
    }

    async fn fetch(&self, api_version: &str, kinds: Vec<String>) -> Result<Kinds, ApiError> {
        let url = Url::group(api_version);
        let ResourceList { resources } = self.discover(api_version).await?;
        let resource =
            |kind: &str| resources.iter().find(|resource| resource.kind == kind && !resource.name.contains('/'));
        let mut document: Option<OpenApi> = None;
        if kinds.iter().any(|kind| resource(kind).is_some()) {
            // With a stale hash the server would answer with a redirect.
            document = self.api.get(&Url::fixed(format!("/openapi/v3{url}"))).await?;
        }
        let describe = |name: &str| {
            let (resource, kind) = (resource(name)?, GroupKind::new(api_version, name));
            Some(Arc::new(KindInfo {
                api_version: api_version.to_owned(),
                schema: document.as_ref()?.schema(&kind)?,
                kind,
                plural: resource.name.clone(),
                namespaced: resource.namespaced,
                status_subresource: resources
                    .iter()
                    .any(|other| other.name.strip_suffix("/status") == Some(&resource.name)),
            }))
        };
        Ok(kinds.into_iter().map(|kind| (kind.clone(), describe(&kind))).collect())
    }

    /// Starts a check of each API version whose last one is over. Returns whether any kind is missing.
    async fn refresh(self: &Arc<Self>, checks: &mut HashMap<String, AbortOnDropHandle<()>>) -> Result<bool, ApiError> {
        let index: Arc<Value> = Arc::new(self.api.get(&Url::fixed("/openapi/v3")).await?.unwrap_or_default());
        checks.retain(|_, check| !check.is_finished());
        let groups = self.groups.lock();
        for (api_version, group) in groups.iter() {
            checks.entry(api_version.clone()).or_insert_with(|| {
                let (address, known) = (group.address.clone(), group.kinds.clone());
                let check = self.clone().check(api_version.clone(), address, known, index.clone());
                AbortOnDropHandle::new(tokio::spawn(check))
            });
        }
        Ok(groups.values().flat_map(|group| group.kinds.values()).any(Option::is_none))
    }

    async fn check(
        self: Arc<Self>,
        api_version: String,
        known_address: Option<Value>,
        known: Kinds,
        index: Arc<Value>,
    ) {
        let address = &index["paths"][Url::group(&api_version).to_string().trim_start_matches('/')];
        // A group with no dot is built in, and changes only with the server.
        let unmoved = known_address.as_ref().map_or(!api_version.contains('.'), |known| known == address);
        // A version that stops being served keeps its schema in the index.
        let is_custom = !GroupKind::new(&api_version, "").is_built_in();
        let is_in_doubt = unmoved && is_custom && known.values().any(Option::is_some);
        let listed = if is_in_doubt { self.discover(&api_version).await.ok() } else { None };
        let is_withdrawn = |kind: &str| listed.as_ref().is_some_and(|listed| !listed.has(kind));
        let due = known.iter().filter(|(kind, info)| !unmoved || info.is_none() || is_withdrawn(kind));
        let due = Vec::from_iter(due.map(|(kind, _)| kind.clone()));
        let fetched = if due.is_empty() { Ok(Kinds::new()) } else { self.fetch(&api_version, due).await };
        // An API that fails keeps the kinds that it had.
        let Ok(fetched) = fetched else { return };
        let is_missing = fetched.values().any(Option::is_none);
        let changed = fetched.iter().any(|(kind, info)| known.get(kind) != Some(info));
        let api_group = GroupKind::new(&api_version, "").group;
        let versions = Vec::from_iter(versions_of(&index, &api_group).map(str::to_owned));

        let mut groups = self.groups.lock();
        let group = groups.entry(api_version).or_default();
        group.address = Some(address.clone());
        let has_moved = group.versions.replace(versions.clone()).unwrap_or_default() != versions;
        if changed || (has_moved && is_missing) {
            group.kinds.extend(fetched);
            self.changes.send_replace(());
        }
        if changed && is_missing {
            self.nudge();
        }
    }
}

/// The API versions of a group that have a schema.
fn versions_of<'i>(index: &'i Value, group: &'i str) -> impl Iterator<Item = &'i str> {
    let published = index["paths"].members().filter_map(|(path, _)| path.strip_prefix("apis/"));
    published.filter(move |api_version| api_version.split_once('/').is_some_and(|(name, _)| name == group))
}

fn listable_kinds(group: &Value) -> Vec<KindInfo> {
    let mut kinds: Vec<KindInfo> = Vec::new();
    for version in group["versions"].items() {
        let api_version = format!("{}/{}", group.metadata()["name"].text(), version["version"].text());
        let api_version = api_version.trim_start_matches('/');
        for resource in
            version["resources"].items().iter().filter(|resource| resource["verbs"].items().contains(&"list".into()))
        {
            let kind = GroupKind::new(api_version, resource["responseKind"]["kind"].text());
            if kinds.iter().all(|known| known.kind != kind) {
                kinds.push(KindInfo {
                    api_version: api_version.to_owned(),
                    kind,
                    plural: resource["resource"].text().to_owned(),
                    namespaced: resource["scope"] == "Namespaced",
                    status_subresource: false,
                    schema: Schema::default(),
                });
            }
        }
    }
    kinds
}

async fn keep_current(discovery: Weak<Discovery>, nudged: Arc<Notify>) {
    let (mut pause, mut checks, mut running) = (AT_REST, u32::MAX, HashMap::new());
    loop {
        if tokio::time::timeout(pause, nudged.notified()).await.is_ok() {
            checks = 0;
            tokio::time::sleep(FIRST_CHECK).await;
        }
        let Some(discovery) = discovery.upgrade() else { return };
        let missing = discovery.refresh(&mut running).await.unwrap_or(true);
        checks = checks.saturating_add(1);
        pause = Backoff { first: FIRST_CHECK, longest: if missing { WHILE_MISSING } else { AT_REST } }.pause(checks);
    }
}
