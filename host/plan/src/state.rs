//! What the host remembers on a dependent. Every later release must read this form.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{DeletionPolicy, Object, Parent, marks};

/// Half of what Kubernetes allows for all the annotations of an object.
pub(crate) const MAX_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct State {
    /// Of the output and rules last applied.
    pub digest: String,
    /// Digests of the paths of ignored fields that have had a value.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub set: BTreeSet<String>,
    /// What we declared in each atomic value that we share, by path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub shared: BTreeMap<String, Value>,
    /// Users' annotations, and paths of structs, that we hold only because we copied them to a replacement.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub inherited: BTreeSet<String>,
    /// The plugin's instruction, which still counts once the object has left the output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// Set where Kubernetes allows no owner reference, so that a later parent of the same name prunes nothing.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub parent_uid: String,
    /// Whether the object may have a value from a Secret. Earlier releases did not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets: Option<bool>,
    /// What it comes after, which is deleted only once it is gone. Earlier releases did not always say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<crate::After>,
    /// Digests of the paths of a custom resource's maps and structs that were atomic at the last write.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub atomic: BTreeSet<String>,
}

/// Whether the object is known to have been written by a call that could read Secrets.
pub fn has_drawn_on_secrets(live: &Value) -> bool {
    State::of(live).is_some_and(|state| state.secrets == Some(true))
}

impl State {
    /// `None` if the annotation is missing or damaged.
    pub fn of(live: &Value) -> Option<Self> {
        serde_json::from_str(live.annotation(marks::STATE)?).ok()
    }

    /// An upgrade writes no dependent, so an order that an earlier release did not store waits for the next write.
    pub fn has_other_order_than(&self, after: &crate::After) -> bool {
        self.after.as_ref().is_some_and(|stored| stored != after)
    }

    pub fn has_other_parent_uid(&self, parent: &Parent) -> bool {
        !self.parent_uid.is_empty() && self.parent_uid != parent.object.uid()
    }
}
