//! One spelling for each JSON value, whatever the order of its keys. Stored digests depend on it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub(crate) struct Canonical<'v>(pub &'v Value);

impl Serialize for Canonical<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(map) if map.keys().is_sorted() => {
                serializer.collect_map(map.iter().map(|(key, value)| (key, Canonical(value))))
            }
            Value::Object(map) => {
                let mut members: Vec<_> = map.iter().collect();
                members.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(members.into_iter().map(|(key, value)| (key, Canonical(value))))
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Canonical)),
            scalar => scalar.serialize(serializer),
        }
    }
}

pub(crate) fn text(value: &Value) -> String {
    serde_json::to_string(&Canonical(value)).unwrap_or_default()
}

/// The first `bytes` of the SHA-256 of the value's JSON, in base64.
pub(crate) fn digest(value: &impl Serialize, bytes: usize) -> String {
    let hash = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
    URL_SAFE_NO_PAD.encode(&hash[..bytes])
}
