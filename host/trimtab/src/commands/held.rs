//! Tells which of the deletions in `diff` a host would hold, as far as the parents show.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use trimtab_controller::{BoundSpec, Intent, Preview, census, condition, is_outdated};
use trimtab_plan::{Bound, FEW_DELETIONS, GroupKind, Loss, ObjectId, Reason};

#[derive(Default)]
pub struct UnaskedDeletions {
    objects: Vec<ObjectId>,
    losses: BTreeMap<GroupKind, Loss>,
    /// Those of parents that say so.
    held_now: BTreeSet<ObjectId>,
}

impl UnaskedDeletions {
    pub fn add(&mut self, parent: &Value, preview: &Preview) {
        let synced = condition(parent, "Synced");
        let is_held = synced["reason"] == Reason::DeletionHeld.to_string();
        let is_edited = is_outdated(parent, synced) || is_outdated(parent, condition(parent, "Drifted"));
        for object in preview.dependents.iter().filter(|_| is_held || !is_edited) {
            let loss = self.losses.entry(object.id.kind.clone()).or_default();
            loss.created += usize::from(object.intent == Intent::Create);
            if matches!(object.intent, Intent::Delete(_)) {
                loss.deleted += 1;
                self.objects.push(object.id.clone());
                self.held_now.extend(is_held.then(|| object.id.clone()));
            }
        }
    }

    pub fn held(mut self, bound: &BoundSpec) -> BTreeSet<ObjectId> {
        for (kind, count) in census(bound) {
            self.losses.entry(kind).or_default().of = count;
        }
        let excess = Bound::new(bound.spec().rollout.max_deletions, FEW_DELETIONS).exceeded_by(&self.losses);
        self.held_now.extend(self.objects.into_iter().filter(|id| excess.iter().any(|(kind, _)| **kind == id.kind)));
        self.held_now
    }
}
