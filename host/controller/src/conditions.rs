//! Reads the conditions that a parent shows.

use serde_json::Value;
use trimtab_plan::Object;

/// Null if there is none of that type.
pub fn condition<'v>(parent: &'v Value, kind: &str) -> &'v Value {
    parent["status"]["conditions"].items().iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// Whether the condition is known to speak of an earlier generation.
pub fn is_outdated(parent: &Value, condition: &Value) -> bool {
    condition.get("observedGeneration").is_some_and(|seen| *seen != parent.metadata()["generation"])
}
