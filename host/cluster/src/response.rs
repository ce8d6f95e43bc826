//! An object in a response. Most are only cached, so each stays JSON text until its fields are needed.

use std::fmt;
use std::sync::Arc;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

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
            cached: Cached::new(head, Some(json.into())).into(),
        })
    }

    pub fn json(&self) -> &str {
        self.cached.json().unwrap_or_default()
    }

    pub fn object(&self) -> Result<Value, ApiError> {
        serde_json::from_str(self.json()).map_err(ApiError::unreadable)
    }

    /// Without its bulkiest parts, `managedFields` and the pod template, which only planning needs.
    pub fn outline(&self) -> Result<Value, ApiError> {
        Outline(None).deserialize(&mut serde_json::Deserializer::from_str(self.json())).or_else(|_| self.object())
    }
}

/// The whole object, or a map in it with the name to leave out.
struct Outline(Option<&'static str>);

impl<'j> DeserializeSeed<'j> for Outline {
    type Value = Value;

    fn deserialize<D: Deserializer<'j>>(self, value: D) -> Result<Value, D::Error> {
        value.deserialize_map(self)
    }
}

impl<'j> Visitor<'j> for Outline {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'j>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(name) = members.next_key::<String>()? {
            let value = match (self.0, &*name) {
                (None, "metadata") => members.next_value_seed(Self(Some("managedFields")))?,
                (None, "spec") => members.next_value_seed(Self(Some("template")))?,
                (Some(left_out), name) if name == left_out => {
                    members.next_value::<IgnoredAny>()?;
                    continue;
                }
                _ => members.next_value()?,
            };
            kept.insert(name, value);
        }
        Ok(kept.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn outline(object: &Value) -> Value {
        Response::parse(object.to_string().as_bytes()).unwrap().outline().unwrap()
    }

    #[test]
    fn an_outline_lacks_only_managed_fields_and_the_template() {
        let kept =
            json!({"metadata": {"name": "a"}, "spec": {"replicas": 2}, "status": {"template": 1}, "template": 1});
        let mut whole = kept.clone();
        (whole["metadata"]["managedFields"], whole["spec"]["template"]) = (json!([{}]), json!({}));
        assert_eq!(outline(&whole), kept);
        let odd = json!({"metadata": {"name": "a"}, "spec": "a custom resource may have any shape"});
        assert_eq!(outline(&odd), odd);
    }
}
