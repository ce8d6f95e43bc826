//! What a parent records of its resource, and what its annotations ask for. Every later release must read this form.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Description;
use crate::{Object, Problem, Reason, marks, text};

/// That the resource is this parent's to manage. It is stored together with the finalizer.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Claim {
    /// The parent's. A copy of the parent has no claim.
    pub(super) uid: String,
    /// The part of the spec that names the resource.
    pub(super) identity: Value,
    /// When creation began, in Unix seconds, until it is seen to be complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) creating_since: Option<i64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) adopted: bool,
    /// Digests of the members that we put into additive lists.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) members: BTreeSet<String>,
}

impl Claim {
    pub(super) fn new(parent: &Value, description: &Description) -> Self {
        Self { uid: parent.uid().into(), identity: description.identity_of(&parent["spec"]), ..Self::default() }
    }

    pub fn stored_on(parent: &Value) -> Option<Self> {
        serde_json::from_str(parent.annotation(marks::CLAIM)?).ok()
    }

    /// If a tool has dropped the annotation, the finalizer still shows the claim, and the host may remember the rest.
    pub fn of(parent: &Value, finalizer: &str, description: &Description, remembered: Option<&Self>) -> Option<Self> {
        let implied = || parent.has_finalizer(finalizer).then(|| Self::new(parent, description));
        Self::stored_on(parent)
            .or_else(|| remembered.cloned())
            .or_else(implied)
            .filter(|claim| claim.uid == parent.uid())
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
    option(parent, "read-only").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// A policy that is misspelt keeps the resource.
pub fn retains(parent: &Value) -> bool {
    is_read_only(parent) || option(parent, "deletion-policy").is_some_and(|policy| policy != "delete")
}
