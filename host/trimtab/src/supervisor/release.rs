//! Takes a Reconciler's finalizer off its parents, when it is removed or watches fewer namespaces.

use anyhow::Result;
use serde_json::Value;
use tracing::warn;
use trimtab_cluster::{Api, ApiError};
use trimtab_controller::{held_parents, release};
use trimtab_plan::{GroupKind, Object};
use trimtab_spec::{ObjectName, Reconciler};

use super::shared::Shared;

/// Releases its parents, except those in the `kept` namespaces.
pub async fn release_parents(shared: &Shared, reconciler: &Reconciler, kept: &[String]) -> Result<()> {
    release_parents_of(shared, reconciler.name(), &serde_json::to_value(&reconciler.spec)?, kept).await
}

/// Takes the spec as JSON, since clean-up must work for one that does not load.
pub async fn release_parents_of(shared: &Shared, name: &str, spec: &Value, kept: &[String]) -> Result<()> {
    let resource = &spec["resource"];
    let served = shared.cluster.discovery.served_now(&GroupKind::of(resource)).await?;
    let Some(info) = &served else { return Ok(()) };
    let mut namespaces: Vec<&str> = resource["namespaces"].items().iter().map(Object::text).collect();
    if namespaces.is_empty() || !info.namespaced {
        namespaces = vec![""];
    }
    let account: Option<ObjectName> = serde_json::from_value(spec["serviceAccount"].clone()).ok();
    let cluster = shared.cluster.impersonating(account.as_ref().map(ObjectName::user_name))?;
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
            released = release_with(&shared.cluster.api).await;
        }
        released.or_else(|error| if error.code() == Some(404) { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}
