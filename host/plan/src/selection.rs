//! Which objects of its kind are a Reconciler's parents.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Object, Selector};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum OnUnmatch {
    #[default]
    Keep,
    Finalize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub labels: Selector,
    pub annotations: Selector,
    pub on_unmatch: OnUnmatch,
}

impl Selection {
    pub fn selects(&self, parent: &Value) -> bool {
        self.labels.matches(|key| parent.label(key)) && self.annotations.matches(|key| parent.annotation(key))
    }
}
