//! Lets go of parents that a Reconciler no longer serves. No dependent is touched.

use futures::{StreamExt, stream};
use serde_json::Value;
use trimtab_plan::{KindInfo, Object, ObjectId, marks};

use super::apply::{ATTEMPTS, PARALLEL_WRITES};
use super::parent_writes::finalizer_patch;
use crate::cluster::{Api, ApiError, Url, WriteRequest};

/// Removes the Reconciler's finalizer from the objects of a kind in a namespace, or with `""` in all, and counts them.
pub async fn release(
    api: &Api,
    reconciler: &str,
    info: &KindInfo,
    namespace: &str,
    spared: &[String],
) -> Result<usize, ApiError> {
    let finalizer = marks::finalizer(reconciler);
    let is_due = |parent: &Value| {
        parent.has_finalizer(&finalizer) && !spared.iter().any(|spared| parent.metadata()["namespace"] == *spared)
    };
    let held = api.list(&Url::collection(info, namespace), true, |parent| Some(parent).filter(is_due)).await?;
    let releases: Vec<_> = held.into_iter().map(|parent| release_one(api, reconciler, info, parent)).collect();
    // All are tried, even after one has failed.
    let results: Vec<_> = stream::iter(releases).buffer_unordered(PARALLEL_WRITES).collect().await;
    results.into_iter().try_fold(0, |count, result| result.map(|()| count + 1))
}

async fn release_one(api: &Api, reconciler: &str, info: &KindInfo, mut parent: Value) -> Result<(), ApiError> {
    let id = ObjectId::of(&parent);
    let url = Url::object(info, &id.namespace, &id.name);
    let mut attempts = 1..ATTEMPTS;
    while let Some(patch) = finalizer_patch(&parent, &[marks::finalizer(reconciler)], false) {
        match api.write(url.clone(), &marks::manager(reconciler), WriteRequest::MergePatch(&patch)).await {
            Err(error) if error.is_conflict() && attempts.next().is_some() => {
                parent = api.get(&url).await?.unwrap_or_default()
            }
            Err(error) if error.code() != Some(404) => return Err(error),
            _ => break,
        }
    }
    Ok(())
}
