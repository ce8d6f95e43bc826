//! Lets go of parents that a Reconciler no longer serves. No dependent is touched.

use futures::{StreamExt, stream};
use serde_json::Value;
use trimtab_cluster::{Api, ApiError, Key, Url};
use trimtab_plan::external::{OwnershipRecord, retains};
use trimtab_plan::{KindInfo, Object, ObjectId, marks, parent_finalizer_patch};

use crate::writer::PARALLEL_REQUESTS;

/// The metadata of a parent that has a Reconciler's finalizer.
pub struct Held(Value);

impl Held {
    /// The resource outside the cluster that nothing would delete once the parent is released.
    pub fn abandons(&self, info: &KindInfo) -> Option<String> {
        let claim = OwnershipRecord::of(&self.0, None).filter(|_| !retains(&self.0))?;
        Some(format!("the resource {} of {} {}", claim.shown(), info.kind.kind, Key::of(&ObjectId::of(&self.0))))
    }
}

/// Those of a kind in a namespace, or with `""` in all but the `spared` ones.
pub async fn held_parents(
    api: &Api,
    reconciler: &str,
    info: &KindInfo,
    namespace: &str,
    spared: &[String],
) -> Result<Vec<Held>, ApiError> {
    let finalizer = marks::finalizer(reconciler);
    let is_due = |parent: &Value| {
        parent.has_finalizer(&finalizer) && !spared.iter().any(|spared| parent.metadata()["namespace"] == *spared)
    };
    api.list(&Url::collection(info, namespace), true, |parent| Some(parent).filter(is_due).map(Held)).await
}

/// Removes the Reconciler's finalizer, and counts the parents.
pub async fn release(api: &Api, reconciler: &str, info: &KindInfo, held: Vec<Held>) -> Result<usize, ApiError> {
    let releases: Vec<_> = held.into_iter().map(|Held(parent)| release_one(api, reconciler, info, parent)).collect();
    // All are tried, even after one has failed.
    let results: Vec<_> = stream::iter(releases).buffer_unordered(PARALLEL_REQUESTS).collect().await;
    results.into_iter().try_fold(0, |count, result| result.map(|()| count + 1))
}

async fn release_one(api: &Api, reconciler: &str, info: &KindInfo, parent: Value) -> Result<(), ApiError> {
    let (id, finalizers) = (ObjectId::of(&parent), [marks::finalizer(reconciler)]);
    let (url, patch) =
        (Url::object(info, &id.namespace, &id.name), |live: &_| parent_finalizer_patch(live, &finalizers, false));
    match api.patch_latest(&url, "", &marks::manager(reconciler), Some(parent), patch).await {
        // The kind is no longer served.
        Err(error) if error.code() == Some(404) => Ok(()),
        released => released,
    }
}
