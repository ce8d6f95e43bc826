//! All that the server serves, for plugins that ask. It is kept current from the first question on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::{Mutex, watch};
use trimtab_plan::Object;

use crate::discovery::AGGREGATED;
use crate::{Api, ApiError, Url};

/// How old an answer to a plugin may be.
const FRESH: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_secs(15);

#[derive(Debug, Default, PartialEq, Hash)]
pub struct Offer {
    /// The server's `gitVersion`.
    pub version: String,
    /// By API version. `None` for an aggregated API that has never answered.
    pub kinds: BTreeMap<String, Option<BTreeSet<String>>>,
}

pub struct Catalog {
    api: Api,
    known: Mutex<Option<(Instant, Arc<Offer>)>>,
    changes: watch::Sender<()>,
    polling: OnceLock<()>,
}

impl Catalog {
    pub(crate) fn new(api: Api) -> Arc<Self> {
        Arc::new(Self { api, known: Mutex::default(), changes: watch::Sender::new(()), polling: OnceLock::new() })
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// As of a few seconds ago.
    pub async fn recent(self: &Arc<Self>) -> Result<Arc<Offer>, ApiError> {
        self.polling.get_or_init(|| drop(tokio::spawn(poll(Arc::downgrade(self)))));
        self.no_older_than(FRESH).await
    }

    pub async fn now(&self) -> Result<Arc<Offer>, ApiError> {
        self.no_older_than(Duration::ZERO).await
    }

    /// Those who wait for one request share its answer.
    async fn no_older_than(&self, age: Duration) -> Result<Arc<Offer>, ApiError> {
        let asked = Instant::now();
        let mut known = self.known.lock().await;
        if let Some((_, offer)) = known.as_ref().filter(|(at, _)| *at + age > asked) {
            return Ok(offer.clone());
        }
        let (started, last) = (Instant::now(), known.as_ref().map(|(_, offer)| &**offer));
        let version: Value = self.api.get(&Url::fixed("/version")).await?.unwrap_or_default();
        let mut offer = Offer { version: version["gitVersion"].text().into(), ..Offer::default() };
        for root in ["/api", "/apis"] {
            let json = self.api.read(&Url::fixed(root), AGGREGATED).await?;
            let list: Value = serde_json::from_slice(&json).map_err(ApiError::unreadable)?;
            if !list["items"].is_array() {
                return Err(ApiError::Unavailable(format!("{root} does not answer with aggregated discovery")));
            }
            list["items"].items().iter().for_each(|group| offer.add(group, last));
        }
        if let Some(served) = self.api.snapshot().and_then(|snapshot| snapshot.served.clone()) {
            offer.kinds = served.into_iter().map(|(name, kinds)| (name, Some(kinds.into_iter().collect()))).collect();
        }
        if last.is_some_and(|last| *last != offer) {
            self.changes.send_replace(());
        }
        Ok(known.insert((started, offer.into())).1.clone())
    }
}

impl Offer {
    /// An API that fails keeps the kinds that it had, so that its outage changes no output.
    fn add(&mut self, group: &Value, last: Option<&Self>) {
        for version in group["versions"].items() {
            let api_version = format!("{}/{}", group.metadata()["name"].text(), version["version"].text());
            let api_version = api_version.trim_start_matches('/');
            let resources = version["resources"].items().iter();
            let resources = resources.flat_map(|one| one["subresources"].items().iter().chain([one]));
            let kinds =
                resources.map(|one| one["responseKind"]["kind"].text().to_owned()).filter(|one| !one.is_empty());
            let kinds = match version["freshness"].text() {
                "Stale" => last.and_then(|last| last.kinds.get(api_version)?.clone()),
                _ => Some(kinds.collect()),
            };
            self.kinds.insert(api_version.to_owned(), kinds);
        }
    }
}

async fn poll(catalog: Weak<Catalog>) {
    loop {
        tokio::time::sleep(POLL).await;
        let Some(catalog) = catalog.upgrade() else { return };
        // A plugin that asks meanwhile gets the error.
        let _ = catalog.no_older_than(FRESH).await;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_api_that_fails_keeps_its_kinds_or_has_unknown_ones() {
        let after = |last: Option<&Offer>, version: Value| {
            let mut offer = Offer::default();
            offer.add(&json!({"metadata": {"name": "metrics.k8s.io"}, "versions": [version]}), last);
            offer
        };
        let stale = json!({"version": "v1", "freshness": "Stale"});
        let good = after(None, json!({"version": "v1", "resources": [{"responseKind": {"kind": "PodMetrics"}}]}));
        assert_eq!(good.kinds["metrics.k8s.io/v1"], Some(["PodMetrics".into()].into()));
        assert_eq!(after(Some(&good), stale.clone()), good);
        assert_eq!(after(None, stale).kinds["metrics.k8s.io/v1"], None);
    }
}
