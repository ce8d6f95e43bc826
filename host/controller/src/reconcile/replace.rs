//! Replaces a dependent whose declaration has changed in an immutable field, and loses as little of it as it can.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;
use trimtab_cluster::{ApiError, Url, WriteRequest};
use trimtab_plan::{Action, ApiStatus, Blame, Object, Observed, Plan, Problem, Reason, cluster_ips, quota};

use super::handover::Handover;
use super::target::Target;
use crate::memory::DependentMemory;
use crate::problems::unavailable;

/// Checks that the object may go, and that the server finds its replacement valid. Then it stashes what must not be
/// lost. Returns whether the object is still there to be deleted.
pub async fn prepare(
    target: &Target<'_>,
    old: &Value,
    refusal: ApiStatus,
    memory: &mut DependentMemory,
) -> Result<bool, Problem> {
    let (clients, desired) = (target.clients, target.desired);
    let why_not = match desired.why_irreplaceable(&clients.context.parent, old) {
        None if refusal.names_no_field_of(&desired.object) && refusal.names_no_field_of(old) => {
            Some("the refusal names no field")
        }
        None if !is_declared_change(target, old).await? => Some("the plugin has not changed that field"),
        why_not => why_not,
    };
    if let Some(why) = why_not {
        let problem = target.failure(ApiError::Refused(refusal), Some(old));
        return Err(Problem { message: format!("{} (it is not replaced: {why})", problem.message), ..problem });
    }
    let replacement = match plan_replacement(target, old).action {
        Action::Create(write) => write.unconditional(),
        Action::Blocked(problem) => return Err(problem),
        _ => return Err(target.failure(ApiError::Refused(refusal), Some(old))),
    };
    match target.send(None, WriteRequest::Create { body: &replacement.body, dry_run: true }).await {
        Err(ApiError::Refused(refusal))
            if refusal.only_misses_room(old) || is_in_quota(target, &refusal, old, &replacement.body) =>
        {
            require_free_addresses(target, &cluster_ips(old)).await?;
            clients.deleter.confirmer.confirm(&mut vec![old]).await?;
            if clients.context.parent.can_own(&desired.id) {
                clients.parent.hold().await?;
            }
            stash(target, old).await?;
            // Admission has not been asked if the old object has a node port of the new one.
            if !refusal.causes.is_empty() {
                let handover = Handover::of_replacement(*target, old, replacement.body);
                let tried = handover.try_without_ports().await;
                tried.map_err(|error| Problem { reason: Reason::ApplyFailed, ..target.failure(error, Some(old)) })?;
                Box::pin(handover.try_with_ports(&mut memory.port_trial)).await?;
            }
            Ok(true)
        }
        Err(error) => Err(Problem { reason: Reason::ApplyFailed, ..target.failure(error, Some(old)) }),
        Ok(_) => Ok(false),
    }
}

/// Spares the object if more than its status has changed, since that may be a value to keep or a wish to retain it.
pub async fn delete(target: &Target<'_>, old: &Value) -> Result<(), Problem> {
    let is_as_stashed = |live: &Value| {
        live.members().all(|(name, value)| matches!(&**name, "metadata" | "status") || old[name] == *value)
            && ["labels", "annotations", "ownerReferences"]
                .iter()
                .all(|name| live.metadata()[name] == old.metadata()[name])
    };
    target.clients.deleter.delete(target.info, old, target.desired.hands_on_pods(old), is_as_stashed).await
}

/// Stores the object in the cluster, if its replacement would take anything from it that is not stored yet.
pub async fn stash(target: &Target<'_>, old: &Value) -> Result<(), Problem> {
    let plan = plan_replacement(target, old);
    if !plan.inherits(old) {
        return Ok(());
    }
    let is_enough = |stashed: Value| plan_replacement(target, &stashed).action == plan.action;
    target.clients.stashes.store(target.desired, old, is_enough).await
}

pub fn is_in_quota(target: &Target<'_>, refusal: &ApiStatus, old: &Value, new: &Value) -> bool {
    quota::is_freed_by(refusal, target.info, &target.clients.context.policy().manager, old, new)
}

pub fn plan_replacement(target: &Target<'_>, old: &Value) -> Plan {
    target.plan(Observed { predecessor: Some(old), ..Observed::default() })
}

/// The server's dry run takes any cluster IP in the range to be free.
pub async fn require_free_addresses(target: &Target<'_>, freed: &BTreeSet<IpAddr>) -> Result<(), Problem> {
    let (wanted, shown) = (&cluster_ips(&target.desired.object) - freed, &target.desired.shown);
    if wanted.is_empty() || !target.info.kind.is("", "Service") {
        return Ok(());
    }
    let (api, everywhere) = (&target.clients.context.bound.cluster.api, Url::collection(target.info, ""));
    let taken = api.list(&everywhere, false, |other| cluster_ips(&other).intersection(&wanted).next().copied());
    let action = format!("list Services to see whether the cluster IP of a new {shown} is free");
    match taken.await.map_err(|error| unavailable(&action, &error))?.first() {
        Some(ip) => Err(Reason::ApplyFailed.because(format!("{shown} is not replaced: {ip} is in use")).retried()),
        None => Ok(()),
    }
}

async fn is_declared_change(target: &Target<'_>, old: &Value) -> Result<bool, Problem> {
    match target.plan(Observed { live: Some(old), verbose: true, ..Observed::default() }).blame(target.desired) {
        Blame::Repair => Ok(false),
        Blame::Declaration => Ok(true),
        Blame::DeclarationIfRefused(body) => match target.send(Some(old), WriteRequest::TryApply(&body)).await {
            Ok(_) => Ok(false),
            Err(ApiError::Refused(refusal)) if refusal.is_immutable_change() => Ok(true),
            Err(error) => Err(target.failure(error, Some(old))),
        },
    }
}
