//! Computes a Reconciler's `Ready` condition, with no I/O.

use trimtab_plan::{annotations, text};
use trimtab_spec::{Phase, Right};

use super::active_config::ActiveConfig;
use super::readiness::{ReadyReason, State};
use super::rollout_driver::RolloutDriver;

/// `name_in_cluster` is `None` for a Reconciler from a file.
pub fn assess(driver: &RolloutDriver, name_in_cluster: Option<&str>, missing: &[Right]) -> State {
    let RolloutDriver { status, fault, outage, stalled, .. } = driver;
    let active = driver.active();
    let runs_on = match &active {
        Some(ActiveConfig { only_finalizers: true, .. }) => "; only finalizers run",
        Some(ActiveConfig { stable: Some(_), .. }) => "; the last good one runs on",
        _ => "",
    };
    let bound = active.as_ref().map(|active| &active.bound);
    let watch_error = bound.iter().flat_map(|bound| bound.watches()).find_map(|watches| watches.failure(None));
    let candidate = status.candidate.as_ref().map(|candidate| (candidate.phase, &candidate.module.digest, candidate));
    let promote = |digest: &str| match name_in_cluster {
        Some(name) => format!("`trimtab promote {name}` lets it take over"),
        None => format!("the annotation trimtab.dev/promote: {digest} lets it take over"),
    };
    let (reason, mut parts) = match (fault, candidate, watch_error) {
        (Some(fault), ..) => (fault.reason, vec![format!("{}{runs_on}", fault.message)]),
        (_, Some((Phase::Held, digest, held)), _) => {
            let what = if status.runs(&held.module) { "the new spec for " } else { "" };
            (
                ReadyReason::Held,
                vec![format!("{what}{digest} is held: {}{runs_on}", held.message), promote(&held.approval())],
            )
        }
        (_, _, Some(error)) => (ReadyReason::WatchFailed, vec![error.to_string()]),
        _ if !missing.is_empty() => (ReadyReason::PermissionMissing, Vec::new()),
        (_, Some((Phase::Canary, digest, _)), _) => {
            (ReadyReason::Canary, vec![format!("{digest} runs for the canary's parents"), promote(digest)])
        }
        (_, Some((Phase::RolledBack, digest, _)), _) => {
            (ReadyReason::RolledBack, vec![format!("{digest} is set aside"), promote(digest)])
        }
        (None, None, None) => (ReadyReason::Running, Vec::new()),
    };
    let lacks = Vec::from_iter(missing.iter().map(ToString::to_string)).join(", ");
    parts.extend(
        (!missing.is_empty())
            .then(|| format!("it may not {lacks}; `trimtab manifests -f` prints the RBAC that it needs")),
    );
    parts.extend(stalled.iter().map(|stalled| format!("the last good one cannot run: {}", stalled.message)));
    parts.extend(outage.iter().map(|outage| format!("running from the cache: {outage}")));
    let is_throttled = bound.is_some_and(|bound| bound.cluster.api.throttling.is_lasting());
    parts.extend(is_throttled.then(|| "the API server throttles the host with 429 Too Many Requests".into()));
    let unserved = bound.iter().flat_map(|bound| &bound.policy.dependents).filter(|kind| kind.info.is_none());
    parts.extend(unserved.map(|kind| format!("{} is not served yet", kind.kind)));
    let annotated =
        serde_json::json!({"metadata": {"annotations": driver.accepted.as_ref().map(|one| &one.metadata.annotations)}});
    let misplaced = annotations::besides(&annotated, &["parent", "preview-allowed", "promote"]);
    parts.extend(
        misplaced.map(|key| format!("the annotation {key} has no effect on a Reconciler's parents or dependents")),
    );
    State { reason, message: text::line(&parts.join("; "), 4096) }
}
