//! The client, discovery, watches and Events of one identity.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_plan::{GroupKind, KindInfo, ObjectId};

use crate::api::JSON;
use crate::{Api, ApiError, Discovery, Events, ExternalScope, Leadership, Response, Shard, Url, WatchHealth, Watches};

/// The cluster as one identity sees it.
pub struct Cluster {
    pub api: Api,
    pub discovery: Arc<Discovery>,
    pub watches: Arc<Watches>,
    pub events: Events,
    pub leadership: Leadership,
    pub shard: Shard,
    /// Those of the Reconcilers that the host has from files, whether or not they run.
    pub external_scopes: Mutex<Vec<ExternalScope>>,
    /// The host's own identity, if this is another.
    host: Option<Arc<Cluster>>,
    /// The service accounts in use, by user name.
    accounts: Mutex<HashMap<String, Weak<Cluster>>>,
    /// The cluster that this one is a view of.
    base: Option<Arc<Cluster>>,
}

impl Cluster {
    pub fn new(api: Api) -> Arc<Self> {
        Self::sharded(api, Shard::WHOLE)
    }

    pub fn sharded(api: Api, shard: Shard) -> Arc<Self> {
        Self::with(Discovery::start(api.clone()), api, Leadership::open(), shard, None)
    }

    fn with(
        discovery: Arc<Discovery>,
        api: Api,
        leadership: Leadership,
        shard: Shard,
        host: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let (watches, events) =
            (Watches::new(api.clone(), discovery.clone()).into(), Events::start(api.clone(), leadership.clone()));
        let (external_scopes, accounts) = Default::default();
        Arc::new(Self {
            api,
            discovery,
            watches,
            events,
            leadership,
            shard,
            external_scopes,
            host,
            accounts,
            base: None,
        })
    }

    /// The cluster as the host itself sees it.
    pub fn host(&self) -> &Self {
        self.base.as_deref().or(self.host.as_deref()).map_or(self, Self::host)
    }

    pub fn account_in_use(&self, user: &str) -> Option<Arc<Self>> {
        self.accounts.lock().get(user)?.upgrade()
    }

    /// A view with the same caches, for work that writes under another leadership.
    pub fn under(self: &Arc<Self>, leadership: Leadership) -> Arc<Self> {
        Arc::new(Self {
            api: self.api.clone(),
            discovery: self.discovery.clone(),
            watches: self.watches.clone(),
            events: self.events.under(leadership.clone()),
            leadership,
            shard: self.shard,
            external_scopes: Mutex::default(),
            host: None,
            accounts: Mutex::default(),
            base: Some(self.clone()),
        })
    }

    /// Reads an object from the server, and brings the caches up to date with it.
    pub async fn fetch(&self, info: &KindInfo, id: &ObjectId) -> Result<Option<Value>, ApiError> {
        let response = match self.api.read(&Url::object(info, &id.namespace, &id.name), JSON).await {
            Err(error) if error.is_not_found() => return Ok(None),
            json => Response::parse(&json?)?,
        };
        self.watches.learn(info, id, &response);
        response.object().map(Some)
    }

    /// Whether a CRD defines the kind. One that serves no version still has its objects.
    pub async fn is_defined(&self, kind: &GroupKind) -> Result<bool, ApiError> {
        let all = Url::group("apiextensions.k8s.io/v1").segment("customresourcedefinitions");
        let in_group = |crd: Value| {
            let name = crd["metadata"]["name"].as_str()?;
            (name.split_once('.')?.1 == kind.group).then(|| name.to_owned())
        };
        for name in self.api.list(&all, true, in_group).await? {
            let crd = self.api.get_or_cut(&all.clone().segment(&name)).await?;
            if crd.is_some_and(|crd| crd["spec"]["names"]["kind"] == kind.kind) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The health of all watches, including those of impersonated service accounts.
    pub fn watch_healths(&self) -> Vec<WatchHealth> {
        let accounts = Vec::from_iter(self.accounts.lock().values().filter_map(Weak::upgrade));
        accounts
            .iter()
            .map(|account| &**account)
            .chain([self])
            .flat_map(|cluster| cluster.watches.watch_healths())
            .collect()
    }

    /// The cluster as `user` sees it, or with `None` as the host does. Only discovery, which anyone may read, is
    /// shared.
    pub fn impersonating(self: &Arc<Self>, user: Option<String>) -> anyhow::Result<Arc<Self>> {
        let Some(user) = user else { return Ok(self.clone()) };
        if let Some(base) = &self.base {
            return Ok(base.impersonating(Some(user))?.under(self.leadership.clone()));
        }
        let mut accounts = self.accounts.lock();
        accounts.retain(|_, cluster| cluster.strong_count() > 0);
        if let Some(cluster) = accounts.get(&user).and_then(Weak::upgrade) {
            return Ok(cluster);
        }
        let api = self.api.impersonating(&user)?;
        let cluster = Self::with(self.discovery.clone(), api, self.leadership.clone(), self.shard, Some(self.clone()));
        accounts.insert(user, Arc::downgrade(&cluster));
        Ok(cluster)
    }
}
