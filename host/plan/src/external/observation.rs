//! A resource as the plugin found it.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Deserialize)]
pub struct Observation {
    pub spec: serde_json::Map<String, Value>,
    pub status: Option<serde_json::Map<String, Value>>,
}
