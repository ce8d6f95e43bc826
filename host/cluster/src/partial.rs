//! Parses only the parts of a cached object that a question needs.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use crate::Cached;

impl Cached {
    /// Without its bulkiest parts, `managedFields` and the pod template, which only planning needs.
    pub fn slim(&self) -> Option<Value> {
        Slim(None).deserialize(&mut self.reader()?).ok().or_else(|| self.value())
    }

    /// For a pass over it that builds no tree.
    pub fn reader(&self) -> Option<serde_json::Deserializer<serde_json::de::StrRead<'_>>> {
        self.json().map(serde_json::Deserializer::from_str)
    }
}

/// The whole object, or a map in it with the name to leave out.
struct Slim(Option<&'static str>);

impl<'j> DeserializeSeed<'j> for Slim {
    type Value = Value;

    fn deserialize<D: Deserializer<'j>>(self, value: D) -> Result<Value, D::Error> {
        value.deserialize_map(self)
    }
}

impl<'j> Visitor<'j> for Slim {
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
    use crate::Response;

    fn slim(object: &Value) -> Value {
        Response::parse(object.to_string().as_bytes()).unwrap().cached.slim().unwrap()
    }

    #[test]
    fn a_slim_object_lacks_only_managed_fields_and_the_template() {
        let kept =
            json!({"metadata": {"name": "a"}, "spec": {"replicas": 2}, "status": {"template": 1}, "template": 1});
        let mut whole = kept.clone();
        (whole["metadata"]["managedFields"], whole["spec"]["template"]) = (json!([{}]), json!({}));
        assert_eq!(slim(&whole), kept);
        let odd = json!({"metadata": {"name": "a"}, "spec": "a custom resource may have any shape"});
        assert_eq!(slim(&odd), odd);
    }
}
