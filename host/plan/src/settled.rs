//! Tells whether an object is still what the server made of our last write.

use std::borrow::Cow;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// A fingerprint of what we wanted and of what the server made of it, webhooks included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settled(u64);

/// The part of an object that a write sets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Main,
    /// The status and the metadata. The generation stands for the spec, which may be large.
    Status,
    Both,
}

impl Settled {
    /// Leaves out what changes without touching our fields: the other part, and others' entries for `status`.
    ///
    /// JSON text and its parsed `Value` hash alike, so a response need not be parsed into one.
    pub(crate) fn new<'j>(intent: u64, live: impl Deserializer<'j>, manager: &str, scope: Scope) -> Option<Self> {
        Walk::Root { manager, scope }.deserialize(live).ok().map(|live| Self(hash((intent, live))))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Hashes one value, by where it is in the object.
#[derive(Clone, Copy)]
enum Walk<'m> {
    Root { manager: &'m str, scope: Scope },
    Metadata { manager: &'m str, scope: Scope },
    Elsewhere,
}

impl Walk<'_> {
    fn leaves_out(self, name: &str) -> bool {
        match self {
            Self::Root { scope: Scope::Main, .. } => name == "status",
            Self::Root { scope: Scope::Status, .. } => name != "status" && name != "metadata",
            Self::Metadata { scope, .. } => {
                name == "resourceVersion" || (name == "generation" && scope != Scope::Status)
            }
            _ => false,
        }
    }
}

#[derive(Deserialize)]
struct Name<'j>(#[serde(borrow)] Cow<'j, str>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry<'j> {
    #[serde(borrow)]
    manager: Cow<'j, str>,
    #[serde(borrow)]
    subresource: Cow<'j, str>,
    #[serde(rename = "fieldsV1", deserialize_with = "hash_whole")]
    fields: u64,
}

fn hash_whole<'j, D: Deserializer<'j>>(value: D) -> Result<u64, D::Error> {
    Walk::Elsewhere.deserialize(value)
}

impl<'j> DeserializeSeed<'j> for Walk<'_> {
    type Value = u64;

    fn deserialize<D: Deserializer<'j>>(self, value: D) -> Result<u64, D::Error> {
        value.deserialize_any(self)
    }
}

macro_rules! hash_scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<u64, E> {
            Ok(hash(value))
        }
    )*};
}

impl<'j> Visitor<'j> for Walk<'_> {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    hash_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_str: &str);

    fn visit_f64<E>(self, value: f64) -> Result<u64, E> {
        Ok(hash(('.', value.to_bits())))
    }

    fn visit_unit<E>(self) -> Result<u64, E> {
        Ok(0)
    }

    fn visit_seq<A: SeqAccess<'j>>(self, mut items: A) -> Result<u64, A::Error> {
        let mut all = 1;
        while let Some(item) = items.next_element_seed(Self::Elsewhere)? {
            all = hash((all, item));
        }
        Ok(all)
    }

    /// Sums the members' hashes, because JSON text and a `Value` order their keys differently.
    fn visit_map<A: MapAccess<'j>>(self, mut members: A) -> Result<u64, A::Error> {
        let mut sum = 2_u64;
        while let Some(Name(name)) = members.next_key()? {
            let value = match (self, &*name) {
                _ if self.leaves_out(&name) => {
                    members.next_value::<IgnoredAny>()?;
                    continue;
                }
                (Self::Root { manager, scope }, "metadata") => {
                    members.next_value_seed(Self::Metadata { manager, scope })?
                }
                (Self::Metadata { manager, .. }, "managedFields") => {
                    let entries = members.next_value::<Option<Vec<Entry<'_>>>>()?.into_iter().flatten();
                    let counted = entries.filter(|entry| entry.subresource != "status" || entry.manager == manager);
                    counted.fold(0, |all, entry| hash((all, entry.fields)))
                }
                _ => members.next_value_seed(Self::Elsewhere)?,
            };
            sum = sum.wrapping_add(hash((name, value)));
        }
        Ok(sum)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::Value;

    use super::*;

    const LIVE: &str = r#"{"spec": {"z": [1, -1, 1.5], "a\u003c": [null, true, "\n"], "status": 3, "empty": {}},
        "metadata": {"resourceVersion": "7", "generation": 4, "labels": {"x": "p", "y": "q"}, "managedFields": [
            {"manager": "us", "time": "noon", "fieldsV1": {"k:{\"a\":1}": {}}},
            {"manager": "us", "subresource": "status", "fieldsV1": {"f:ours": {}}},
            {"manager": "them", "subresource": "status", "fieldsV1": {"f:theirs": {}}}]},
        "status": {"ready": 5}}"#;

    fn edited(old: &str, new: &str, scope: Scope) -> u64 {
        assert!(LIVE.contains(old), "{old}");
        let text = LIVE.replace(old, new);
        let of_text = Settled::new(0, &mut serde_json::Deserializer::from_str(&text), "us", scope);
        let tree: &Value = &serde_json::from_str(&text).unwrap();
        assert_eq!(of_text, Settled::new(0, tree, "us", scope));
        of_text.unwrap().0
    }

    #[test]
    fn text_and_tree_agree_and_only_what_touches_our_fields_counts() {
        for (old, new) in [("7", "8"), ("4", "5"), ("noon", "dusk"), ("f:theirs", "f:more"), ("ready", "gone")] {
            assert_eq!(edited(old, new, Scope::Main), edited("", "", Scope::Main), "{old}");
        }
        for (old, new, counts) in [("1.5", "2.5", false), ("7", "8", false), ("4", "5", true), ("ready", "gone", true)]
        {
            assert_eq!(edited(old, new, Scope::Status) != edited("", "", Scope::Status), counts, "{old}");
        }
        let edits = [
            ("", ""),
            ("1, -1", "-1, 1"),
            ("1.5", "2.5"),
            ("null", "false"),
            ("null", "0"),
            (": 3", r#": "3""#),
            (r#""empty": {}"#, r#""empty": []"#),
            (r#""x": "p", "y": "q""#, r#""x": "q", "y": "p""#),
            ("k:", "v:"),
            ("f:ours", "f:more"),
            ("ready", "gone"),
        ];
        assert_eq!(HashSet::<_>::from_iter(edits.map(|(old, new)| edited(old, new, Scope::Both))).len(), edits.len());
    }
}
