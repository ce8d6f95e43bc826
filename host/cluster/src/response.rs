//! An object in a response. Most are only cached, so each stays JSON text until its fields are needed.

use std::sync::Arc;

use serde_json::Value;

use crate::cached::Head;
use crate::{ApiError, Cached};

#[derive(Clone)]
pub struct Response {
    pub cached: Arc<Cached>,
    pub generation: Option<i64>,
    pub is_terminating: bool,
    /// A finalizer or a grace period delays its deletion.
    pub lingers: bool,
}

impl Response {
    pub fn parse(bytes: &[u8]) -> Result<Self, ApiError> {
        let json = str::from_utf8(bytes).unwrap_or_default();
        let head = Head::parse(json).map_err(ApiError::unreadable)?;
        let metadata = &head.metadata;
        Ok(Self {
            generation: metadata.generation.as_i64(),
            is_terminating: metadata.deletion_timestamp.is_some(),
            // An object that loses its last finalizer comes back with a grace period of zero.
            lingers: metadata.finalizers.iter().flatten().next().is_some()
                || metadata.deletion_grace_period_seconds != 0,
            cached: Cached::new(head, json, Some(json.into())).into(),
        })
    }

    pub fn json(&self) -> &str {
        self.cached.json().unwrap_or_default()
    }

    pub fn object(&self) -> Result<Value, ApiError> {
        serde_json::from_str(self.json()).map_err(ApiError::unreadable)
    }
}
