//! Finds the objects that a parent patches or evicts.

use std::collections::HashSet;

use serde_json::Value;
use trimtab_cluster::{Key, Stamp, WatchSet};
use trimtab_plan::{GroupKind, ObjectId, Problem, Reason, ReferenceKind, marks};

use super::interests::Interest;
use super::read_log::Read;
use super::snapshot::Context;
use crate::problems::unavailable;

impl Context {
    /// The field manager of this parent's patches.
    pub fn parents_manager(&self) -> String {
        marks::parents_manager(self.bound.name(), &self.parent.id)
    }

    /// Absent while the kind is not served.
    pub(crate) fn watches_of(&self, kind: &ReferenceKind) -> Option<&WatchSet> {
        self.bound.references.get(kind.index)?.as_ref()
    }

    /// The object as it is now, if the cache can tell or the server. A change to it causes another reconcile.
    pub(crate) async fn reference(
        &self,
        kind: &ReferenceKind,
        id: &ObjectId,
        distrusts_cache: bool,
    ) -> Result<Option<Value>, Problem> {
        let unserved = || Reason::Waiting.because(format!("the cluster does not serve {}", id.kind)).retried();
        let watches = self.watches_of(kind).ok_or_else(unserved)?;
        self.track(Interest::Named(id.clone()));
        if let Some(error) = watches.failure(Some(&id.namespace)) {
            return Err(unavailable(&format!("watch {}", id.shown_to(&self.parent.id)), &error));
        }
        match watches.get(&Key::of(id)).map(|cached| cached.value()) {
            _ if distrusts_cache || watches.is_cut_off() => self.fetch(&watches.info, id).await,
            // The cache has only its metadata.
            Some(None) => self.fetch(&watches.info, id).await,
            cached => Ok(cached.flatten()),
        }
    }

    /// The versions of the objects of a kind that the call has read as references.
    pub(crate) fn versions_read(&self, kind: &GroupKind) -> HashSet<Stamp> {
        let mut versions = HashSet::new();
        for read in self.reads.all() {
            if let Read::Reference { watches, answer: Ok(listed), .. } = read
                && watches.info.kind == *kind
            {
                versions.extend(listed.objects.iter().map(|object| object.stamp));
            }
        }
        versions
    }
}
