//! The dependents that have their parent's owner reference or share but [not its marks](parents_of_stray), so that no
//! watch leads to it.
//!
//! A watch tells when one strays. Only a list of all objects of its kind finds one that did while nothing listened. So
//! that is done once, and not before a parent is retained or deleted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;
use tracing::warn;
use trimtab_cluster::{ApiError, Key, Url};
use trimtab_plan::{ObjectId, is_shared, parents_of_stray, text};

use crate::bound_spec::BoundSpec;

#[derive(Default)]
pub struct Strays {
    by_parent: Mutex<HashMap<Key, HashSet<ObjectId>>>,
    searched: Mutex<Arc<OnceCell<()>>>,
    /// The parents of those that a search has found.
    unannounced: Mutex<HashSet<Key>>,
}

impl Strays {
    pub fn of(&self, parent: &Key) -> HashSet<ObjectId> {
        self.by_parent.lock().get(parent).cloned().unwrap_or_default()
    }

    /// Takes in that of the objects `read`, only these are the parent's strays.
    pub fn update(&self, parent: &Key, read: &HashSet<ObjectId>, strays: impl Iterator<Item = ObjectId>) {
        let mut by_parent = self.by_parent.lock();
        let mut known = &by_parent.remove(parent).unwrap_or_default() - read;
        known.extend(strays);
        by_parent.extend((!known.is_empty()).then(|| (parent.clone(), known)));
    }

    /// Gives each parent once for each search that finds strays of it.
    pub fn take_parents(&self) -> HashSet<Key> {
        std::mem::take(&mut self.unannounced.lock())
    }

    /// Call it after a time in which nothing may have listened.
    pub fn forget_search(&self) {
        *self.searched.lock() = Arc::default();
    }
}

/// Makes sure that `bound.strays` has all of them.
pub async fn search(bound: &BoundSpec) -> Result<(), ApiError> {
    let searched = bound.strays.searched.lock().clone();
    searched.get_or_try_init(|| Box::pin(list(bound))).await.map(drop)
}

async fn list(bound: &BoundSpec) -> Result<(), ApiError> {
    // Each parent that waits would otherwise list the other kinds again.
    bound.dependents.iter().find_map(|watches| watches.failure(None)).map_or(Ok(()), Err)?;
    for watches in &bound.dependents {
        let stray = |mut object: Value| {
            // A list of metadata has a kind of its own.
            (object["apiVersion"], object["kind"]) =
                (watches.info.api_version.as_str().into(), watches.info.kind.kind.as_str().into());
            let parents = parents_of_stray(&bound.policy, &object);
            (!parents.is_empty()).then(|| (parents, ObjectId::of(&object)))
        };
        for url in Vec::from_iter(watches.namespaces().map(|namespace| Url::collection(&watches.info, namespace))) {
            for (parents, id) in bound.cluster.api.list(&url, true, stray).await? {
                for parent in parents.iter().map(Key::of) {
                    bound.strays.unannounced.lock().insert(parent.clone());
                    bound.strays.by_parent.lock().entry(parent).or_default().insert(id.clone());
                }
            }
        }
    }
    Ok(())
}

/// Only `managedFields` name the parents of a shared dependent, so without them no parent can tell of it.
pub fn report_unshared(bound: &BoundSpec) {
    let cached = bound.dependents.iter().flat_map(|watches| watches.list(None));
    let unclaimed = cached.filter(|cached| cached.parent.is_none() && cached.parents_managers.is_empty());
    let shared = unclaimed.filter_map(|cached| cached.value_or_cut()).filter(|live| is_shared(&bound.policy, live));
    let names = text::first_few(shared.map(|live| ObjectId::of(&live).to_string()), ", ");
    if !names.is_empty() {
        warn!(reconciler = bound.name(), "no parent has a share in {names}; each stays unless a parent returns it");
    }
}
