//! Checks an output against the Reconciler and the cluster's schemas.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use trimtab_plan::{DependentKind, Desired, GroupKind, Object, Policy, Problem, ReferenceKind};
use trimtab_spec::is_api_version;

use super::snapshot::Context;
use crate::bound_spec::BoundSpec;
use crate::problems::unavailable;

/// Versions of declared kinds, other than the declared ones, that one output may use.
const MAX_OTHER_VERSIONS: usize = 16;

pub async fn admit(context: &Context, objects: Vec<Value>) -> Result<Vec<Desired>, Problem> {
    let objects = trimtab_plan::unlist(context.policy(), objects);
    objects.iter().for_each(|object| context.secrets.lock().learn(object));
    context.note_instructions(&objects);
    let widened = with_other_versions(&context.bound, &objects).await?;
    trimtab_plan::admit(widened.as_ref().unwrap_or(context.policy()), &context.parent, objects)
}

/// The same for an output that may have patches and evictions, which the context keeps.
pub async fn admit_with_references(context: &Context, objects: Vec<Value>) -> Result<Vec<Desired>, Problem> {
    let (policy, parent) = (context.policy(), &context.parent);
    let mut objects = trimtab_plan::unlist(policy, objects);
    let others =
        trimtab_plan::take_reference_writes(&mut objects).inspect_err(|_| context.note_instructions(&objects))?;
    others.iter().for_each(|object| context.secrets.lock().learn(object));
    let desired = admit(context, objects).await?;
    let names = |kind: &ReferenceKind| {
        Some(context.bound.spec().references.get(kind.index)?.name_field_path.as_ref()?.names(&parent.object))
    };
    *context.reference_writes.lock() = trimtab_plan::admit_reference_writes(policy, parent, others, &desired, names)?;
    Ok(desired)
}

/// An entry covers its group and kind in every version, but each version has its own schema.
async fn with_other_versions(bound: &BoundSpec, objects: &[Value]) -> Result<Option<Policy>, Problem> {
    let policy = &bound.policy;
    let used = objects.iter().map(|object| (GroupKind::of(object), object["apiVersion"].text()));
    let others = used.filter(|(kind, version)| {
        policy.dependent(kind).is_some() && policy.dependent_in_version(kind, version).is_none()
    });
    let others: BTreeSet<_> = others.filter(|(_, version)| is_api_version(version)).collect();
    let mut widened = None;
    for (kind, version) in others.into_iter().take(MAX_OTHER_VERSIONS) {
        let info = bound.cluster.discovery.kind_if_served(version, &kind.kind).await;
        let info = info.map_err(|error| unavailable(&format!("look up {kind} in {version}"), &error))?;
        let mut options = policy.dependent(&kind).map(|declared| declared.options.clone()).unwrap_or_default();
        options.api_version = version.to_owned();
        widened.get_or_insert_with(|| policy.clone()).dependents.push(Arc::new(DependentKind::new(options, info)));
    }
    Ok(widened)
}
