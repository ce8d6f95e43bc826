//! Decides whether a resource is ours when the request that created it had no clear result.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Description, Observation, OwnershipRecord};
use crate::compare::is_zero;
use crate::compose::FieldCursor;
use crate::{Policy, canonical};

/// Keeps the record small. A resource with more values is proven by its parent's present spec alone.
const MAX_REMEMBERED: usize = 2000;

/// Why the record does not prove that the parent may delete this resource.
pub fn why_unproven(
    policy: &Policy,
    description: &Description,
    parent: &Value,
    record: &OwnershipRecord,
    observed: &Observation,
) -> Option<&'static str> {
    if record.adopted && !record.proven {
        Some("its adoption was never completed")
    } else if record.is_attempt() && !is_as_sent(policy, description, parent, record, observed) {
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
    record: &OwnershipRecord,
    observed: &Observation,
) -> bool {
    let mut spec = Value::from(observed.spec.clone());
    description.identity.iter().chain(&description.late_initialized).for_each(|field| field.remove(&mut spec));
    let declared = values(policy, description, &parent["spec"]);
    values(policy, description, &spec).iter().all(|value| record.sent.contains(value) || declared.contains(value))
}

pub(super) fn to_remember(policy: &Policy, description: &Description, spec: &Value) -> BTreeSet<String> {
    values(policy, description, spec).into_iter().take(MAX_REMEMBERED).collect()
}

/// A digest of each scalar with its path. Stored records depend on them.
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
