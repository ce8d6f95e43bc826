//! How far a rollout has come. It is part of the status, so every later release must read this form.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_contract::digest;

use crate::Spec;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// The spec that the candidate runs under.
    #[schemars(with = "Value")]
    pub spec: Spec,
    /// The number of the present wave, or 0 before the first.
    pub wave: usize,
    /// How many of the parents that it changes have the candidate.
    pub updated: usize,
    /// How many parents it changes.
    pub total: usize,
    /// When the present wave started.
    #[schemars(extend("format" = "date-time"))]
    pub started_at: String,
    /// Parents up to this place in the order have the candidate.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reached: String,
    /// Hashes of the names of the present wave's parents that were `Ready` before it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub awaited: BTreeSet<String>,
}

impl Progress {
    pub fn new(spec: Spec, total: usize, now: jiff::Timestamp) -> Self {
        let (reached, awaited) = Default::default();
        Self { spec, wave: 0, updated: 0, total, started_at: format!("{now:.0}"), reached, awaited }
    }

    /// `parent` is `namespace/name`.
    pub fn hash(parent: &str) -> String {
        digest(parent.as_bytes()).trim_start_matches("sha256:")[..16].to_owned()
    }

    /// Sorts by `order`, and within that the same way every time, across namespaces.
    pub fn place<'l>(&self, parent: &str, label: impl Fn(&str) -> Option<&'l str>) -> String {
        format!("{:02}-{}", self.spec.rollout.rank(label), Self::hash(parent))
    }

    /// Whether the canary or a wave has had the parent.
    pub fn covers<'l>(&self, parent: &str, label: impl Fn(&str) -> Option<&'l str>) -> bool {
        self.spec.rollout.canary.as_ref().is_some_and(|canary| canary.covers(parent, &label))
            || self.awaited.contains(&Self::hash(parent))
            || self.place(parent, &label) <= self.reached
    }
}
