//! Everything that talks to the API server.

mod api;
mod cached;
mod catalog;
mod events;
mod snapshot;
mod store;
mod watch;
mod watches;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub use api::{Api, ApiError, Connection, Url, WriteRequest};
pub use cached::{Cached, Key, Stamp};
pub use catalog::Catalog;
pub use events::{Event, Events};
pub use snapshot::{Snapshot, guess_plural};
pub use store::{Change, Listener};
pub use watches::{Filter, WatchSet, Watches};

use crate::spec::ObjectName;

/// The cluster as one identity sees it.
pub struct Cluster {
    pub api: Api,
    pub catalog: Arc<Catalog>,
    pub watches: Watches,
    pub events: Events,
    /// The service accounts in use, by user name.
    accounts: Mutex<HashMap<String, Weak<Cluster>>>,
}

impl Cluster {
    pub fn new(api: Api) -> Arc<Self> {
        Self::with(Catalog::start(api.clone()), api)
    }

    fn with(catalog: Arc<Catalog>, api: Api) -> Arc<Self> {
        let (watches, events) = (Watches::new(api.clone(), catalog.clone()), Events::start(api.clone()));
        Arc::new(Self { api, catalog, watches, events, accounts: Mutex::default() })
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
        let cluster = Self::with(self.catalog.clone(), self.api.impersonating(&user)?);
        accounts.insert(user, Arc::downgrade(&cluster));
        Ok(cluster)
    }
}
