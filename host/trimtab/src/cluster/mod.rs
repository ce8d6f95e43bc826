//! Everything that talks to the API server.

mod answer;
mod api;
mod apply_body;
mod cached;
mod catalog;
mod connection;
mod events;
mod fence;
mod lookup;
mod notices;
mod shard;
mod snapshot;
mod store;
mod url;
mod watch;
mod watches;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_plan::{KindInfo, ObjectId};

pub use answer::Answer;
pub use api::{Api, ApiError, WriteRequest};
pub use cached::{Cached, Key, Stamp};
pub use catalog::Catalog;
pub use connection::Connection;
pub use events::{Event, Events};
pub use fence::{Fence, Term};
pub use lookup::{Listed, Lookup};
pub use shard::Shard;
pub use snapshot::{Snapshot, guess_plural};
pub use store::{Change, Listener};
pub use url::Url;
pub use watch::Pulse;
pub use watches::{Filter, WatchSet, Watches};

use crate::spec::ObjectName;

/// The cluster as one identity sees it.
pub struct Cluster {
    pub api: Api,
    pub catalog: Arc<Catalog>,
    pub watches: Watches,
    pub events: Events,
    pub fence: Fence,
    pub shard: Shard,
    /// The service accounts in use, by user name.
    accounts: Mutex<HashMap<String, Weak<Cluster>>>,
}

impl Cluster {
    pub fn new(api: Api) -> Arc<Self> {
        Self::sharded(api, Shard::WHOLE)
    }

    pub fn sharded(api: Api, shard: Shard) -> Arc<Self> {
        Self::with(Catalog::start(api.clone()), api, Fence::open(), shard)
    }

    fn with(catalog: Arc<Catalog>, api: Api, fence: Fence, shard: Shard) -> Arc<Self> {
        let (watches, events) = (Watches::new(api.clone(), catalog.clone()), Events::start(api.clone(), fence.clone()));
        Arc::new(Self { api, catalog, watches, events, fence, shard, accounts: Mutex::default() })
    }

    /// Reads an object from the server, and brings the caches up to date with it.
    pub async fn fetch(&self, info: &KindInfo, id: &ObjectId) -> Result<Option<Value>, ApiError> {
        let answer = match self.api.read(&Url::object(info, &id.namespace, &id.name), api::JSON).await {
            Err(error) if error.is_not_found() => return Ok(None),
            json => Answer::parse(&json?)?,
        };
        self.watches.learn(info, id, &answer);
        answer.object().map(Some)
    }

    /// Those of every identity.
    pub fn pulses(&self) -> Vec<Pulse> {
        let accounts = Vec::from_iter(self.accounts.lock().values().filter_map(Weak::upgrade));
        accounts.iter().map(|account| &**account).chain([self]).flat_map(|cluster| cluster.watches.pulses()).collect()
    }

    /// The cluster as a service account sees it. Only the catalog, which anyone may read, is shared with it.
    pub fn as_account(self: &Arc<Self>, account: Option<&ObjectName>) -> anyhow::Result<Arc<Self>> {
        let Some(ObjectName { namespace, name }) = account else { return Ok(self.clone()) };
        let user = format!("system:serviceaccount:{namespace}:{name}");
        let mut accounts = self.accounts.lock();
        accounts.retain(|_, cluster| cluster.strong_count() > 0);
        if let Some(cluster) = accounts.get(&user).and_then(Weak::upgrade) {
            return Ok(cluster);
        }
        let cluster = Self::with(self.catalog.clone(), self.api.impersonating(&user)?, self.fence.clone(), self.shard);
        accounts.insert(user, Arc::downgrade(&cluster));
        Ok(cluster)
    }
}
