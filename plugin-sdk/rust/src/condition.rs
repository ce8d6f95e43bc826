use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_object::Object;

/// An entry of `status.conditions`. The host merges by type, and adds the transition time.
///
/// ```
/// # use trimtab_sdk::{Condition, json};
/// let status = json!({"conditions": [Condition::new("Ready", false, "NoQuorum", "1 of 3 members is up")]});
/// assert!(!Condition::of(&json!({"status": status}), "Ready").unwrap().is_true());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Condition {
    /// Such as `Ready`. `Synced` and `Drifted` are the host's.
    #[serde(rename = "type")]
    pub kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// One word in UpperCamelCase, for programs.
    pub reason: String,
    /// The details, for people.
    pub message: String,
}

impl Condition {
    /// A condition that is true or false.
    pub fn new(kind: &str, holds: bool, reason: &str, message: impl Into<String>) -> Self {
        let status = if holds { "True" } else { "False" };
        Self { kind: kind.into(), status: status.into(), reason: reason.into(), message: message.into() }
    }

    /// That of a live object.
    pub fn of(object: &Value, kind: &str) -> Option<Self> {
        Self::deserialize(object["status"]["conditions"].items().iter().find(|found| found["type"] == kind)?).ok()
    }

    /// Whether its status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}
