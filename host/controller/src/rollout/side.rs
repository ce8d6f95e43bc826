//! Decides which revision a parent runs while a rollout has not ended.

use std::sync::Arc;

use serde_json::Value;
use trimtab_cluster::Cached;
use trimtab_plan::{Object, ObjectId};
use trimtab_spec::{Phase, Progress};

use super::forecast::{Forecast, Revision, change};
use crate::conditions::{condition, is_outdated};

/// A candidate that some parents run.
#[derive(Clone)]
pub struct Split {
    pub new: Revision,
    pub phase: Phase,
    pub progress: Arc<Progress>,
    /// Stays the same from wave to wave.
    pub id: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Old,
    New,
    /// It waits for its wave, and the old revision cannot run it meanwhile.
    Neither,
}

impl Split {
    pub fn covers(&self, parent: &Cached) -> bool {
        self.progress.covers(&parent.key.to_string(), |key| parent.label(key))
    }

    /// Whether the present wave waits for the parent.
    pub(crate) fn awaits(&self, parent: &Cached) -> bool {
        self.progress.awaited.contains(&Progress::hash(&parent.key.to_string()))
    }

    /// `known` is an earlier answer for this parent and this `id`, which saves the dry runs.
    pub async fn side(&self, old: &Revision, parent: &Cached, known: Option<Side>) -> Side {
        let is_covered = self.covers(parent);
        match (self.phase, known) {
            _ if !self.new.bound.spec().resource.watches(&parent.key.namespace) => return Side::Old,
            (Phase::Canary | Phase::RollingOut, _) if !self.new.plugin.abilities().reconciles => {
                return if is_covered { Side::Neither } else { Side::Old };
            }
            (Phase::Canary | Phase::RollingOut, _) if is_covered => return Side::New,
            (Phase::Canary, _) => return Side::Old,
            (_, Some(known @ (Side::Old | Side::New))) => return known,
            _ => {}
        }
        let Some(object) = parent.value() else { return Side::Old };
        let has_old = old.plugin.abilities().reconciles;
        if object.is_terminating() {
            return if has_old { Side::Old } else { Side::New };
        }
        if self.phase != Phase::RollingOut {
            return if self.stranding(old, &object, is_covered).await.is_some() { Side::New } else { Side::Old };
        }
        let new = self.new.forecast(&object).await;
        if new.passing_error.is_none() && change(&object, &new, Some(old)).await.is_none() {
            Side::New
        } else if !has_old {
            Side::Neither
        } else if !is_outdated(&object, condition(&object, "Synced"))
            && lost_by(&old.forecast(&object).await, &new).is_some()
        {
            // It has an earlier candidate's objects, which this one wants too.
            Side::Neither
        } else {
            Side::Old
        }
    }

    /// An object that keeps a parent on the candidate, since a return would delete or abandon it.
    pub(super) async fn stranding(&self, old: &Revision, parent: &Value, is_covered: bool) -> Option<ObjectId> {
        let new = self.new.forecast(parent).await;
        if new.is_pending && !is_covered {
            return None;
        }
        lost_by(&old.forecast(parent).await, &new).cloned()
    }
}

/// An object that exists and that `new` keeps, and that `old` deletes or does not know.
fn lost_by<'f>(old: &Forecast, new: &'f Forecast) -> Option<&'f ObjectId> {
    let mut kept = new.output.keys().filter(|id| !new.creations.contains(id) && !new.deletions.contains_key(id));
    kept.find(|id| old.deletions.contains_key(id) || (old.is_synced && !old.output.contains_key(id)))
}
