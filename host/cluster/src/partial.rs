//! Parses only the parts of a cached object that a question needs.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use trimtab_plan::marks;

use crate::Cached;

/// What to keep of a value.
#[derive(Clone, Copy)]
enum Keep {
    All,
    Nothing,
    /// A map, with a choice for each member by its name.
    Members(fn(&str) -> Keep),
}

const SLIM: Keep = Keep::Members(|name| match name {
    "metadata" => Keep::Members(|name| Keep::all_if(name != "managedFields")),
    "spec" => Keep::Members(|name| Keep::all_if(name != "template")),
    _ => Keep::All,
});

const FOR_READINESS: Keep = Keep::Members(|name| match name {
    "metadata" => Keep::Members(|name| match name {
        "annotations" => Keep::Members(|name| Keep::all_if(name == marks::RUN)),
        _ => Keep::all_if(matches!(name, "generation" | "deletionTimestamp")),
    }),
    "spec" => Keep::Members(|name| Keep::all_if(matches!(name, "replicas" | "updateStrategy" | "type" | "clusterIP"))),
    _ => Keep::all_if(matches!(name, "apiVersion" | "kind" | "status")),
});

impl Cached {
    /// Without its bulkiest parts, `managedFields` and the pod template, which only planning needs.
    pub fn slim(&self) -> Option<Value> {
        self.parts(SLIM)
    }

    /// Only what the conventions for readiness look at. A `readyWhen` may look at anything.
    pub fn for_readiness(&self) -> Option<Value> {
        self.parts(FOR_READINESS)
    }

    /// For a pass over it that builds no tree.
    pub fn reader(&self) -> Option<serde_json::Deserializer<serde_json::de::StrRead<'_>>> {
        self.json().map(serde_json::Deserializer::from_str)
    }

    /// All of it if a part is no map, as the spec of a custom resource may be.
    fn parts(&self, keep: Keep) -> Option<Value> {
        keep.deserialize(&mut self.reader()?).ok().or_else(|| self.value().map(Some))?
    }
}

impl Keep {
    fn all_if(is_wanted: bool) -> Self {
        if is_wanted { Self::All } else { Self::Nothing }
    }
}

impl<'j> DeserializeSeed<'j> for Keep {
    type Value = Option<Value>;

    fn deserialize<D: Deserializer<'j>>(self, value: D) -> Result<Self::Value, D::Error> {
        match self {
            Self::All => Value::deserialize(value).map(Some),
            Self::Nothing => IgnoredAny::deserialize(value).map(|_| None),
            Self::Members(choose) => value.deserialize_map(Chooser(choose)).map(Some),
        }
    }
}

struct Chooser(fn(&str) -> Keep);

#[derive(Deserialize)]
struct Name<'j>(#[serde(borrow)] Cow<'j, str>);

impl<'j> Visitor<'j> for Chooser {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'j>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(Name(name)) = members.next_key()? {
            if let Some(value) = members.next_value_seed(self.0(&name))? {
                kept.insert(name.into_owned(), value);
            }
        }
        Ok(kept.into())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use trimtab_plan::{Object, readiness};

    use super::*;
    use crate::Response;

    fn cached(object: &Value) -> Arc<Cached> {
        Response::parse(object.to_string().as_bytes()).unwrap().cached
    }

    fn slim(object: &Value) -> Value {
        cached(object).slim().unwrap()
    }

    #[test]
    fn each_field_that_decides_readiness_is_kept_for_it() {
        let status = json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1});
        for (api_version, kind, deciding) in [
            ("apps/v1", "StatefulSet", json!({"spec": {"updateStrategy": {"type": "OnDelete"}}})),
            ("apps/v1", "ReplicaSet", json!({"spec": {"replicas": 0}})),
            ("v1", "Service", json!({"spec": {"type": "LoadBalancer"}})),
            ("v1", "Service", json!({"metadata": {"generation": 2}})),
            ("v1", "Service", json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})),
        ] {
            let plain = json!({"apiVersion": api_version, "kind": kind, "status": status});
            let mut decided = plain.clone();
            deciding.members().for_each(|(name, value)| decided[name] = value.clone());
            assert_ne!(readiness(&decided), readiness(&plain), "{decided}");
            assert_eq!(cached(&decided).for_readiness().unwrap(), decided);
        }
        let bulky =
            json!({"metadata": {"annotations": {"a": "b", marks::RUN: "1"}}, "spec": {"selector": {}}, "data": {}});
        let kept = json!({"metadata": {"annotations": {marks::RUN: "1"}}, "spec": {}});
        assert_eq!(cached(&bulky).for_readiness().unwrap(), kept);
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
