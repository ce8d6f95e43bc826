//! The host's own admission hook: it refuses a bad Reconciler or ignore path when it is written.

use std::sync::Arc;

use serde_json::Value;
use trimtab_controller::{BindError, BoundSpec, bind_policy};
use trimtab_plan::{GroupKind, Object, ObjectId, Parent, Problem, Reason, marks, rules_on_dependent};
use trimtab_spec::Reconciler;

use super::admission::AdmissionResponse;
use crate::supervisor::Supervisor;

/// Checks only what a request changes, so that an existing mistake never blocks another edit or a deletion.
pub async fn check(supervisor: &Supervisor, request: &Value) -> AdmissionResponse {
    let (object, old) = (&request["object"], &request["oldObject"]);
    if GroupKind::of(object).is("trimtab.dev", "Reconciler") && object["spec"] != old["spec"] {
        return check_reconciler(supervisor, object, old)
            .await
            .map_or_else(|fault| AdmissionResponse::deny(422, &fault), |()| AdmissionResponse::allow());
    }

    let mut problems = Vec::new();
    if marks::IGNORE_ANNOTATIONS.iter().any(|key| object.annotation(key) != old.annotation(key)) {
        for active in supervisor.active_configs() {
            let known = path_problems(&active.bound, old).await;
            problems.extend(
                path_problems(&active.bound, object).await.into_iter().filter(|problem| !known.contains(problem)),
            );
        }
    }
    // Another Reconciler of the same parent may allow what this one does not.
    let (denials, warnings): (Vec<_>, Vec<_>) =
        problems.into_iter().partition(|problem| problem.reason == Reason::InvalidPath);
    let mut decision =
        denials.first().map_or_else(AdmissionResponse::allow, |problem| AdmissionResponse::deny(422, &problem.message));
    decision.warnings = warnings.into_iter().map(|problem| problem.message).collect();
    decision
}

async fn check_reconciler(supervisor: &Supervisor, object: &Value, old: &Value) -> Result<(), String> {
    let reconciler = Reconciler::from_object(object, &object["spec"]).map_err(|error| format!("{error:#}"))?;
    let old = Reconciler::from_object(old, &old["spec"]).ok();
    supervisor.shared.options.gates.check(&reconciler, old.as_ref().map(|old| &old.spec))?;
    supervisor.shared.loader.check(&reconciler.spec.plugin).map_err(|error| error.to_string())?;
    match bind_policy(&reconciler, &supervisor.shared.cluster.discovery, false).await {
        Err(BindError::Invalid(fault)) => Err(fault),
        // The kind's CRD may come later in the same `kubectl apply`.
        _ => Ok(()),
    }
}

async fn path_problems(bound: &Arc<BoundSpec>, object: &Value) -> Vec<Problem> {
    let mut problems = Vec::new();
    if bound.spec().resource.is_parent(object)
        && let Ok(rules) = bound.user_rules(&Parent::new(object.clone())).await
    {
        problems.extend(rules.invalid.into_iter().chain(rules.not_allowed));
    }
    let is_dependent = object.label(marks::RECONCILER) == Some(bound.name());
    if let Some(kind) = bound.policy.dependent(&GroupKind::of(object)).filter(|_| is_dependent) {
        let read = rules_on_dependent(kind, object, &ObjectId::of(object).to_string());
        problems.extend(read.map_or_else(|problem| vec![problem], |(_, without_effect)| without_effect));
    }
    problems
}
