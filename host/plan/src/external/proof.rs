//! Whether a resource that shows after a creation with no clear answer is the one that we made.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Description, Observation, OwnershipRecord};
use crate::compare::is_zero;
use crate::compose::FieldCursor;
use crate::{Policy, canonical};

/// Keeps the claim small. A resource with more values is proven by its parent's present spec alone.
const MAX_REMEMBERED: usize = 2000;

/// Why the claim does not show that this very resource is the parent's to delete.
pub fn why_unproven(
    policy: &Policy,
    description: &Description,
    parent: &Value,
    claim: &OwnershipRecord,
    observed: &Observation,
) -> Option<&'static str> {
    if claim.adopted && !claim.proven {
        Some("its adoption was never completed")
    } else if claim.is_attempt() && !is_as_sent(policy, description, parent, claim, observed) {
        Some("it has values that the parent never sent")
    } else {
        None
    }
}

/// A creation that was cut short may lack values, but has no others, apart from those that the service fills in.
pub(super) fn is_as_sent(
    policy: &Policy,
    description: &Description,
    parent: &Value,
    claim: &OwnershipRecord,
    observed: &Observation,
) -> bool {
    let mut spec = Value::from(observed.spec.clone());
    description.identity.iter().chain(&description.late_initialized).for_each(|field| field.remove(&mut spec));
    let declared = values(policy, description, &parent["spec"]);
    values(policy, description, &spec).iter().all(|value| claim.sent.contains(value) || declared.contains(value))
}

pub(super) fn to_remember(policy: &Policy, description: &Description, spec: &Value) -> BTreeSet<String> {
    values(policy, description, spec).into_iter().take(MAX_REMEMBERED).collect()
}

/// A digest of each scalar with its path. Stored claims depend on them.
fn values(policy: &Policy, description: &Description, spec: &Value) -> BTreeSet<String> {
    fn add(path: &str, value: &Value, all: &mut BTreeSet<String>) {
        match value {
            Value::Object(map) => map.iter().for_each(|(name, value)| add(&format!("{path}/{name}"), value, all)),
            Value::Array(items) => items.iter().for_each(|item| add(path, item, all)),
            _ if is_zero(value) => {}
            _ => drop(all.insert(canonical::digest(&(path, value), 6))),
        }
    }
    let (root, mut all) = (FieldCursor::root(&policy.parent.info.schema, &[], None), BTreeSet::new());
    add("", &description.normal(&root.field("spec"), spec), &mut all);
    all
}
