//! An object in a cache: its JSON text, which is several times smaller than a tree, and what indexes need.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use trimtab_plan::external::OwnershipRecord;
use trimtab_plan::{KindInfo, Object, ObjectId, marks};

/// The first level of lists and maps that serde_json refuses. The API server takes 10,000.
pub const TOO_DEEP: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(id: &ObjectId) -> Self {
        Self::new(&id.namespace, &id.name)
    }

    pub fn id(&self, info: &KindInfo) -> ObjectId {
        ObjectId { kind: info.kind.clone(), namespace: self.namespace.to_string(), name: self.name.to_string() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.namespace, if self.namespace.is_empty() { "" } else { "/" }, self.name)
    }
}

/// Identifies one version of an object, or its deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp(u64);

impl Stamp {
    pub fn written(uid: &str, resource_version: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        (uid, resource_version).hash(&mut hasher);
        Self(hasher.finish())
    }

    pub fn of(object: &Value) -> Self {
        Self::written(object.uid(), object.resource_version())
    }

    pub fn deleted(uid: &str) -> Self {
        Self::written(uid, "")
    }
}

#[derive(Debug)]
pub struct Cached {
    pub key: Key,
    pub uid: Box<str>,
    pub stamp: Stamp,
    /// The resource version, or zero if the server's are not numbers.
    pub version: u64,
    /// The parent annotation.
    pub parent: Option<Arc<str>>,
    /// The managers of those parents that hold fields in it under their own names.
    pub parents_managers: Box<[Arc<str>]>,
    /// The key of its claim on a resource outside the cluster.
    pub claim: Option<u64>,
    labels: Box<[(Box<str>, Box<str>)]>,
    /// A metadata-only cache has none of it until it is [loaded](crate::WatchSet::load), since annotations may repeat a
    /// Secret's data.
    json: OnceLock<Box<str>>,
    /// Where its `spec` starts and ends in that text, counted from the end.
    spec: Option<[u32; 2]>,
}

#[derive(Deserialize)]
pub(crate) struct Head<'j> {
    kind: Option<IgnoredAny>,
    #[serde(borrow, default)]
    pub metadata: Metadata<'j>,
    #[serde(borrow)]
    spec: Option<&'j RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata<'j> {
    #[serde(borrow)]
    name: Cow<'j, str>,
    #[serde(borrow)]
    namespace: Cow<'j, str>,
    uid: Box<str>,
    #[serde(borrow)]
    resource_version: Cow<'j, str>,
    pub generation: Value,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub deletion_grace_period_seconds: Value,
    pub finalizers: Option<Vec<String>>,
    labels: Option<BTreeMap<Box<str>, Box<str>>>,
    annotations: Option<Annotations>,
    #[serde(borrow)]
    managed_fields: Option<Vec<Entry<'j>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry<'j> {
    #[serde(borrow)]
    manager: Cow<'j, str>,
}

impl<'j> Head<'j> {
    pub fn parse(json: &'j str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "trimtab.dev/parent")]
    parent: Option<Arc<str>>,
    #[serde(rename = "state.trimtab.dev/external-v1")]
    claim: Option<String>,
}

impl Cached {
    pub(crate) fn parse(json: &str, info: &KindInfo, keep_body: bool) -> serde_json::Result<Self> {
        Ok(Self::of_kind(Head::parse(json)?, json, info, keep_body))
    }

    /// `head` is parsed from `json`.
    pub(crate) fn of_kind(head: Head<'_>, json: &str, info: &KindInfo, keep_body: bool) -> Self {
        // The items in a list of a built-in kind have no `apiVersion` or `kind`.
        let whole = || match (head.kind, json.trim_start().strip_prefix('{')) {
            (None, Some(rest)) => {
                format!(r#"{{"apiVersion":"{}","kind":"{}",{rest}"#, info.api_version, info.kind.kind).into()
            }
            _ => json.into(),
        };
        let kept = keep_body.then(whole);
        Self::new(head, json, kept)
    }

    /// `head` is parsed from `source`, and `json` ends as that does.
    pub(crate) fn new(Head { metadata, spec, .. }: Head<'_>, source: &str, json: Option<Box<str>>) -> Self {
        let from_end = |at: *const u8| u32::try_from(source.as_bytes().as_ptr_range().end.addr() - at.addr()).ok();
        let spec = spec.filter(|_| json.is_some()).map(|spec| spec.get().as_bytes().as_ptr_range());
        let Annotations { parent, claim } = metadata.annotations.unwrap_or_default();
        let managers = metadata.managed_fields.iter().flatten().map(|entry| &*entry.manager);
        Self {
            parents_managers: managers.filter(|name| marks::is_parents_manager(name)).map(Arc::from).collect(),
            key: Key::new(&metadata.namespace, &metadata.name),
            stamp: Stamp::written(&metadata.uid, &metadata.resource_version),
            uid: metadata.uid,
            version: metadata.resource_version.parse().unwrap_or(0),
            parent,
            claim: claim.and_then(|claim| serde_json::from_str::<OwnershipRecord>(&claim).ok()?.key()),
            labels: metadata.labels.into_iter().flatten().collect(),
            json: json.map(OnceLock::from).unwrap_or_default(),
            spec: spec.and_then(|spec| Some([from_end(spec.start)?, from_end(spec.end)?])),
        }
    }

    pub(crate) fn json(&self) -> Option<&str> {
        self.json.get().map(|json| &**json)
    }

    /// Its text with a null for the `spec`, which is most of a large parent. That takes no pass over it.
    pub fn without_spec(&self) -> Option<Cow<'_, str>> {
        let json = self.json()?;
        let Some([start, end]) = self.spec.map(|ends| ends.map(|from_end| json.len() - from_end as usize)) else {
            return Some(json.into());
        };
        Some([&json[..start], "null", &json[end..]].concat().into())
    }

    pub(crate) fn with_json(self, json: String) -> Self {
        Self { json: json.into_boxed_str().into(), spec: None, ..self }
    }

    /// Keeps the body of the same version.
    pub(crate) fn fill_from(&self, whole: &Self) {
        whole.json().filter(|_| whole.stamp == self.stamp).map(|json| self.json.get_or_init(|| json.into()));
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(name, _)| **name == *key).map(|(_, value)| &**value)
    }

    pub fn reconciler(&self) -> Option<&str> {
        self.label(marks::RECONCILER)
    }

    /// `None` in a metadata-only cache, or if the object is nested [`TOO_DEEP`].
    pub fn value(&self) -> Option<Value> {
        serde_json::from_str(self.json()?).ok()
    }

    /// For a parent, which must get its conditions and lose its finalizer however deep it is. The lists and maps at the
    /// level [`TOO_DEEP`] are emptied, and [`is_cut`] tells.
    pub fn value_or_cut(&self) -> Option<Value> {
        parse_or_cut(self.json()?).ok()
    }
}

pub(crate) fn parse_or_cut(json: &str) -> serde_json::Result<Value> {
    serde_json::from_str(json).or_else(|_| cut(json.trim_start(), TOO_DEEP - 1))
}

fn cut(json: &str, levels: usize) -> serde_json::Result<Value> {
    let inner = |raw: &RawValue| cut(raw.get(), levels - 1);
    match (json.bytes().next(), levels) {
        (Some(b'{'), 0) => Ok(Value::Object(Default::default())),
        (Some(b'['), 0) => Ok(Value::Array(Vec::new())),
        (Some(b'{'), _) => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
            members.into_iter().map(|(name, raw)| Ok((name, inner(raw)?))).collect()
        }
        (Some(b'['), _) => serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(inner).collect(),
        _ => serde_json::from_str(json),
    }
}

/// Whether the object reaches a level that only [`Cached::value_or_cut`] yields.
pub fn is_cut(object: &Value) -> bool {
    fn reaches(value: &Value, level: usize) -> bool {
        match value {
            Value::Array(items) => level == 1 || items.iter().any(|item| reaches(item, level - 1)),
            Value::Object(members) => level == 1 || members.values().any(|member| reaches(member, level - 1)),
            _ => false,
        }
    }
    reaches(object, TOO_DEEP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spec_is_cut_out_wherever_it_stands_and_whatever_is_put_before_it() {
        for (json, wanted) in [
            (r#"{"spec": {"ü": ["}"]} , "status": {"spec": 1}}"#, r#"{"spec": null , "status": {"spec": 1}}"#),
            (r#"{"é": 1, "spec":"text"}"#, r#"{"é": 1, "spec":null}"#),
            (r#"{"data": {"spec": 1}}"#, r#"{"data": {"spec": 1}}"#),
        ] {
            let cached = Cached::new(Head::parse(json).unwrap(), json, Some(format!("  {json}").into()));
            assert_eq!(cached.without_spec().unwrap().trim_start(), wanted);
        }
    }

    #[test]
    fn exactly_what_cannot_be_parsed_is_cut() {
        for levels in [TOO_DEEP - 1, TOO_DEEP, 9_000] {
            let json = format!(r#"{{"a": {}1{}, "b": [2]}}"#, "[ ".repeat(levels - 1), "]".repeat(levels - 1));
            let cached = Cached::new(Head::parse(&json).unwrap(), &json, Some(json.as_str().into()));
            let value = cached.value_or_cut().unwrap();
            assert_eq!([cached.value().is_none(), is_cut(&value)], [levels >= TOO_DEEP; 2], "{levels}");
            assert_eq!(value["b"][0], 2);
        }
    }
}
