//! Short stand-ins for values that only have to be told apart within one process.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

pub fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Leaves out the order of keys, and the times of conditions, which are new on each try until one is stored.
pub fn of_fields(value: &Value) -> u64 {
    match value {
        Value::Object(map) => {
            let members = map.iter().filter(|(name, _)| *name != "lastTransitionTime");
            members.map(|(name, value)| fingerprint((name, of_fields(value)))).fold(0, u64::wrapping_add)
        }
        Value::Array(items) => items.iter().fold(1, |all, item| fingerprint((all, of_fields(item)))),
        scalar => fingerprint(scalar),
    }
}
