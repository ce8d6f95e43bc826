//! Frees the parents of a Reconciler that is removed, or that watches fewer namespaces.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use tokio::sync::watch;
use tracing::{error, info, warn};
use trimtab_plan::{GroupKind, Object};

use super::Host;
use super::runner::Wanted;
use super::stored::Stored;
use crate::cluster::{Api, ApiError};
use crate::controller::{held_parents, release};
use crate::spec::{ObjectName, Reconciler, Status};

/// What is left of a Reconciler that no longer reconciles.
pub struct Departure<'d> {
    pub host: &'d Host,
    pub name: &'d str,
    pub stored: Option<Stored>,
    pub status: Status,
    pub accepted: Option<Arc<Reconciler>>,
}

impl Departure<'_> {
    pub async fn carry_out(mut self, mut specs: watch::Receiver<Wanted>) {
        let fence = &self.host.cluster.fence;
        loop {
            let (last, term) = (specs.borrow().clone(), fence.term());
            match (&last, term) {
                (Wanted::Elsewhere, _) => {
                    return info!(reconciler = self.name, "left to another host, since --selector no longer matches");
                }
                // The leader may die before it is done.
                (Wanted::FromCluster(_), None) => tokio::select! {
                    _ = fence.next_term() => {}
                    _ = specs.wait_for(|wanted| !matches!(wanted, Wanted::FromCluster(_))) => return,
                },
                (_, None) => return,
                _ if fence.during(term, self.release(&last)).await.is_some() => {
                    return info!(reconciler = self.name, "removed; its dependents stay");
                }
                _ => {}
            }
        }
    }

    async fn release(&mut self, last: &Wanted) {
        match (last, self.stored.as_mut().filter(|_| self.host.cluster.shard.is_first()), &self.accepted) {
            (Wanted::FromCluster(object), Some(stored), _) => stored.depart(object, &self.status).await,
            (_, _, Some(accepted)) => {
                let released = let_go(self.host, accepted, &[]).await;
                released
                    .unwrap_or_else(|error| error!(reconciler = self.name, "cannot release its parents: {error:#}"));
            }
            _ => {}
        }
    }
}

/// Releases its parents, but for those in the `kept` namespaces.
pub async fn let_go(host: &Host, reconciler: &Reconciler, kept: &[String]) -> Result<()> {
    let_go_of(host, reconciler.name(), &serde_json::to_value(&reconciler.spec)?, kept).await
}

/// Takes the spec as JSON, since clean-up must work for one that does not load.
pub async fn let_go_of(host: &Host, name: &str, spec: &Value, kept: &[String]) -> Result<()> {
    let resource = &spec["resource"];
    let served = host.cluster.catalog.served_now().await?;
    let Some(info) = served.iter().find(|info| info.kind == GroupKind::of(resource)) else { return Ok(()) };
    let mut namespaces: Vec<&str> = resource["namespaces"].items().iter().map(Object::text).collect();
    if namespaces.is_empty() || !info.namespaced {
        namespaces = vec![""];
    }
    let account: Option<ObjectName> = serde_json::from_value(spec["serviceAccount"].clone()).ok();
    let cluster = host.cluster.as_account(account.as_ref())?;
    for namespace in namespaces.into_iter().filter(|namespace| !kept.iter().any(|kept| kept == namespace)) {
        let release_with = async |api: &Api| {
            let held = held_parents(api, name, info, namespace, kept).await?;
            let abandoned = Vec::from_iter(held.iter().filter_map(|parent| parent.abandons(info)));
            release(api, name, info, held).await?;
            abandoned
                .iter()
                .for_each(|resource| warn!(reconciler = name, "{resource} stays, and is no longer managed"));
            Ok::<_, ApiError>(())
        };
        let mut released = release_with(&cluster.api).await;
        if released.is_err() && account.is_some() {
            // The account's rights are often deleted together with the Reconciler.
            released = release_with(&host.cluster.api).await;
        }
        released.or_else(|error| if error.code() == Some(404) { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}
