//! The kinds that the cluster serves, with their schemas. Each is fetched when first asked for, then kept current.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, Notify, watch};
use trimtab_plan::{Backoff, GroupKind, KindInfo, Object, OpenApi, Schema};

use crate::{Api, ApiError, Url};

/// A schema is published shortly after its CRD changes, so a nudge starts frequent checks that then back off.
const FIRST_CHECK: Duration = Duration::from_millis(250);
const WHILE_MISSING: Duration = Duration::from_secs(3);
const AT_REST: Duration = Duration::from_secs(60);
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

type Kinds = BTreeMap<String, Option<Arc<KindInfo>>>;

pub struct Discovery {
    api: Api,
    /// By API version. Held while fetching, so that nothing is fetched twice.
    groups: Mutex<HashMap<String, Group>>,
    served: Mutex<Option<(Instant, Arc<[KindInfo]>)>>,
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
}

#[derive(Default, Deserialize)]
struct ResourceList {
    resources: Vec<Resource>,
}

impl ResourceList {
    fn has(&self, kind: &str) -> bool {
        self.resources.iter().any(|resource| resource.kind == kind)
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
            api,
            groups: Mutex::default(),
            served: Mutex::default(),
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
        let mut groups = self.groups.lock().await;
        let mut found = Vec::new();
        for (api_version, kind) in wanted {
            let group = groups.entry((*api_version).to_owned()).or_default();
            if !group.kinds.contains_key(*kind) {
                let new =
                    wanted.iter().filter(|(version, kind)| version == api_version && !group.kinds.contains_key(*kind));
                let fetched = self.fetch(api_version, new.map(|(_, kind)| (*kind).to_owned()).collect()).await?;
                if fetched.values().any(Option::is_none) {
                    self.nudge();
                }
                group.kinds.extend(fetched);
            }
            found.push(group.kinds.get(*kind).cloned().flatten());
        }
        Ok(found)
    }

    /// Looks up a kind that a plugin or a user named. Misses are not cached, since their number is unbounded.
    pub async fn kind_if_served(&self, api_version: &str, kind: &str) -> Result<Option<Arc<KindInfo>>, ApiError> {
        let known = self.groups.lock().await.get(api_version).and_then(|group| group.kinds.get(kind).cloned());
        if let Some(known) = known {
            return Ok(known);
        }
        let found = self.fetch(api_version, vec![kind.to_owned()]).await?.remove(kind).flatten();
        if found.is_some() {
            self.groups
                .lock()
                .await
                .entry(api_version.to_owned())
                .or_default()
                .kinds
                .insert(kind.to_owned(), found.clone());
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

    pub async fn served_now(&self) -> Result<Arc<[KindInfo]>, ApiError> {
        *self.served.lock().await = None;
        self.served().await
    }

    /// The kind in whichever version the cluster serves now.
    pub async fn in_any_version(&self, kind: &GroupKind) -> Result<Option<Arc<KindInfo>>, ApiError> {
        let index: Value = self.api.get(&Url::fixed("/openapi/v3")).await?.unwrap_or_default();
        let wanted = Vec::from_iter(versions_of(&index, &kind.group).map(|api_version| (api_version, &*kind.kind)));
        Ok(self.kinds(&wanted).await?.into_iter().flatten().last())
    }

    /// Asks the server, bypassing the cache.
    pub async fn is_served_now(&self, api_version: &str, kind: &str) -> Result<bool, ApiError> {
        Ok(self.discover(api_version).await?.has(kind))
    }

    async fn discover(&self, api_version: &str) -> Result<ResourceList, ApiError> {
        Ok(self.api.get(&Url::group(api_version)).await?.unwrap_or_default())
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

    /// Returns whether any kind is missing.
    async fn refresh(&self) -> Result<bool, ApiError> {
        let index: Value = self.api.get(&Url::fixed("/openapi/v3")).await?.unwrap_or_default();
        let snapshot: Vec<_> = {
            let groups = self.groups.lock().await;
            groups
                .iter()
                .map(|(version, group)| (version.clone(), group.address.clone(), group.kinds.clone()))
                .collect()
        };
        let mut missing = false;
        for (api_version, known_address, known) in snapshot {
            let address = &index["paths"][Url::group(&api_version).to_string().trim_start_matches('/')];
            // A group with no dot is built in, and changes only with the server.
            let unmoved = known_address.as_ref().map_or(!api_version.contains('.'), |known| known == address);
            // A version that stops being served keeps its schema in the index.
            let is_custom = !GroupKind::new(&api_version, "").is_built_in();
            let is_in_doubt = unmoved && is_custom && known.values().any(Option::is_some);
            let listed = if is_in_doubt { self.discover(&api_version).await.ok() } else { None };
            let is_withdrawn = |kind: &str| listed.as_ref().is_some_and(|listed| !listed.has(kind));
            let due = known
                .iter()
                .filter(|(kind, info)| !unmoved || info.is_none() || is_withdrawn(kind))
                .map(|(kind, _)| kind.clone());
            let due: Vec<String> = due.collect();
            let fetched = if due.is_empty() { Ok(Kinds::new()) } else { self.fetch(&api_version, due).await };
            // One aggregated API that is down must not hide changes to the others.
            let Ok(fetched) = fetched else { continue };
            missing |= fetched.values().any(Option::is_none);
            let mut changed = fetched.iter().any(|(kind, info)| known.get(kind) != Some(info));
            let api_group = GroupKind::new(&api_version, "").group;
            let versions = Vec::from_iter(versions_of(&index, &api_group).map(str::to_owned));

            let mut groups = self.groups.lock().await;
            let group = groups.entry(api_version).or_default();
            group.address = Some(address.clone());
            let has_moved = group.versions.replace(versions.clone()).unwrap_or_default() != versions;
            changed |= has_moved && fetched.values().any(Option::is_none);
            if changed {
                group.kinds.extend(fetched);
                self.changes.send_replace(());
            }
        }
        Ok(missing)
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
    let (mut pause, mut checks) = (AT_REST, u32::MAX);
    loop {
        if tokio::time::timeout(pause, nudged.notified()).await.is_ok() {
            checks = 0;
            tokio::time::sleep(FIRST_CHECK).await;
        }
        let Some(discovery) = discovery.upgrade() else { return };
        let missing = discovery.refresh().await.unwrap_or(true);
        checks = checks.saturating_add(1);
        pause = Backoff { first: FIRST_CHECK, longest: if missing { WHILE_MISSING } else { AT_REST } }.pause(checks);
    }
}
