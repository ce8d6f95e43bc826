//! What a parent records of its resource, and what its annotations ask for. Every later release must read this form.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Description;
use crate::{Object, Problem, Reason, annotations, canonical, marks, text};

/// Records that this parent manages the resource. It is stored together with the finalizer.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnershipRecord {
    /// The parent's UID, so that the record does not count on a copy of the parent.
    pub(super) uid: String,
    /// The part of the spec that names the resource.
    pub(super) identity: Value,
    /// When creation began, in Unix seconds, until it is seen to be complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) creating_since: Option<i64>,
    /// Digests of the values that the creation was given, until it is known to have worked.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) sent: BTreeSet<String>,
    /// The creation has worked though it is not seen to be complete, or the adopted resource has been in sync.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) proven: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) adopted: bool,
    /// The resource has yet to take the parent's spec, and may refuse it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) adopting: bool,
    /// Digests of the members that we put into additive lists.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) members: BTreeSet<String>,
    /// A digest of where the resource is, for other Reconcilers to compare. Earlier releases stored none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) address: String,
    /// A digest of which credentials reach it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) account: String,
}

impl OwnershipRecord {
    pub(super) fn new(parent: &Value, description: &Description) -> Self {
        Self { uid: parent.uid().into(), identity: description.identity_of(&parent["spec"]), ..Self::default() }
    }

    pub fn stored_on(parent: &Value) -> Option<Self> {
        serde_json::from_str(parent.annotation(marks::CLAIM)?).ok()
    }

    /// If a tool has dropped the annotation, the host may remember it. The finalizer proves nothing: it gets copied.
    pub fn of(parent: &Value, remembered: Option<&Self>) -> Option<Self> {
        let is_own = |record: &Self| record.uid == parent.uid();
        Self::stored_on(parent).filter(is_own).or_else(|| remembered.cloned().filter(is_own))
    }

    /// It records only an attempt, so a resource of that name may be someone else's.
    pub fn is_attempt(&self) -> bool {
        self.creating_since.is_some() && !self.proven
    }

    /// The same, once the creation is known to have worked.
    pub fn proven(&self) -> Self {
        Self { proven: self.proven || self.creating_since.is_some(), sent: BTreeSet::new(), ..self.clone() }
    }

    /// Equal for records that may be on one resource, since a service may ignore case. `None` if nothing names it.
    pub fn key(&self) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        BTreeSet::from_iter(self.names().iter().map(|name| name.to_lowercase())).hash(&mut hasher);
        self.identity.members().next().map(|_| hasher.finish())
    }

    /// The values of the identity without their paths, which differ from kind to kind.
    pub(super) fn names(&self) -> BTreeSet<String> {
        fn of(value: &Value) -> BTreeSet<String> {
            match value {
                Value::Object(map) => map.values().flat_map(of).collect(),
                _ => [canonical::text(value)].into(),
            }
        }
        of(&self.identity)
    }

    /// Of two parents that claim one resource, the one with the lower rank has it.
    pub fn rank<'p>(&self, parent: &'p Value) -> impl Ord + use<'p> {
        (self.adopting, self.is_attempt(), self.adopted, parent.metadata()["creationTimestamp"].text(), parent.uid())
    }

    /// The values that name the resource, for messages.
    pub fn shown(&self) -> String {
        text::line(&self.identity.to_string(), 200)
    }

    /// How long a resource that was just created may still be reported as missing.
    pub fn may_yet_appear(&self, now: i64) -> Option<std::time::Duration> {
        const SECONDS: i64 = 10;
        let left = self.creating_since?.saturating_add(SECONDS).saturating_sub(now);
        (1..=2 * SECONDS).contains(&left).then(|| std::time::Duration::from_secs(left.unsigned_abs()))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Adoption {
    /// The resource's values replace the spec.
    Adopt,
    AdoptOrCreate,
}

/// ACK's name counts too, so that a manifest that was written to retain a resource still does.
fn option<'v>(parent: &'v Value, name: &str) -> Option<&'v str> {
    ["trimtab.dev", "services.k8s.aws"].iter().find_map(|domain| parent.annotation(&format!("{domain}/{name}")))
}

pub(super) fn adoption(parent: &Value) -> Result<Option<Adoption>, Problem> {
    match option(parent, "adoption-policy") {
        None | Some("") => Ok(None),
        Some("adopt") => Ok(Some(Adoption::Adopt)),
        Some("adopt-or-create") => Ok(Some(Adoption::AdoptOrCreate)),
        Some(other) => Err(Reason::InvalidAnnotation
            .because(format!("adoption-policy is `{}`, and must be adopt or adopt-or-create", text::line(other, 100)))),
    }
}

pub(super) fn is_read_only(parent: &Value) -> bool {
    annotations::is_read_only(parent) || parent.annotation("services.k8s.aws/read-only").is_some_and(annotations::is_on)
}

/// A policy that is misspelt keeps the resource.
pub fn retains(parent: &Value) -> bool {
    is_read_only(parent)
        || annotations::retains(parent)
        || parent.annotation("services.k8s.aws/deletion-policy").is_some_and(|policy| policy != "delete")
}
