//! Patches: fields on an object that the parent does not own, which a field manager of that parent holds.
//!
//! The manager's entry in `managedFields` is the record of a patch, so the object needs no marks.

mod handover;
mod planner;
mod share;
mod state;

use std::sync::Arc;

pub use handover::hand_over;
pub use planner::{PatchAction, PatchMemory, PatchPlan, plan_patch};
use serde_json::{Value, json};
pub use share::{Share, is_last_share, is_shared, is_shared_by};
pub(crate) use share::{parents_of_unlabelled, policy_of_last};

use crate::{Object, ObjectId, ReferenceKind};

#[derive(Debug)]
pub struct Patch {
    pub id: ObjectId,
    pub shown: String,
    /// Empty if it is for whichever object has the name.
    pub uid: String,
    pub kind: Arc<ReferenceKind>,
    pub fields: Value,
    /// Dependents of the same output, by index.
    pub after: Vec<usize>,
}

impl Patch {
    /// The patch that sets nothing, and so takes back what an earlier one set.
    pub fn withdrawal(id: ObjectId, parent: &ObjectId, kind: Arc<ReferenceKind>) -> Self {
        Self { shown: id.shown_to(parent), id, uid: String::new(), kind, fields: json!({}), after: Vec::new() }
    }

    pub fn is_withdrawal(&self) -> bool {
        self.fields.members().all(|(name, _)| matches!(&**name, "apiVersion" | "kind" | "metadata"))
            && self.fields.metadata().members().all(|(name, _)| matches!(&**name, "name" | "namespace"))
    }
}
