//! Lets go of parents that a Reconciler no longer serves. No dependent is touched.

use futures::{StreamExt, stream};
use serde_json::Value;
use trimtab_plan::external::{Claim, retains};
use trimtab_plan::{KindInfo, Object, ObjectId, marks, parent_finalizer_patch};

use super::apply::{ATTEMPTS, PARALLEL_WRITES};
use crate::cluster::{Api, ApiError, Key, Url, WriteRequest};

/// The metadata of a parent that has a Reconciler's finalizer.
pub struct Held(Value);

impl Held {
    /// The resource outside the cluster that nothing would delete once the parent is released.
    pub fn abandons(&self, info: &KindInfo) -> Option<String> {
        let claim = Claim::of(&self.0, None).filter(|_| !retains(&self.0))?;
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
    let results: Vec<_> = stream::iter(releases).buffer_unordered(PARALLEL_WRITES).collect().await;
    results.into_iter().try_fold(0, |count, result| result.map(|()| count + 1))
}

async fn release_one(api: &Api, reconciler: &str, info: &KindInfo, mut parent: Value) -> Result<(), ApiError> {
    let id = ObjectId::of(&parent);
    let url = Url::object(info, &id.namespace, &id.name);
    let mut attempts = 1..ATTEMPTS;
    while let Some(patch) = parent_finalizer_patch(&parent, &[marks::finalizer(reconciler)], false) {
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
