//! What the host remembers on a patched object, where `managedFields` cannot say it. Every later release must read it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Object;

/// Most patches have none, and then no annotation.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct PatchState {
    /// As in [`crate::state::State`].
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub set: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub shared: BTreeMap<String, Value>,
    /// The values that the patch has overwritten, by path. Null where one must not be copied.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub replaced: BTreeMap<String, Value>,
}

impl PatchState {
    pub fn key(manager: &str) -> String {
        format!("state.trimtab.dev/patch-v1-{}", crate::marks::short_hash(manager))
    }

    pub fn of(live: &Value, key: &str) -> Self {
        live.annotation(key).and_then(|state| serde_json::from_str(state).ok()).unwrap_or_default()
    }
}
