//! Computes a Reconciler's `Ready` condition, with no I/O.

use trimtab_cluster::Shard;
use trimtab_plan::{annotations, marks, text};
use trimtab_spec::{Candidate, PROMOTE, Phase, Progress, Right};

use super::active_config::ActiveConfig;
use super::modules::Modules;
use super::readiness::{ReadyReason, State};
use super::rollout_driver::RolloutDriver;

/// `name_in_cluster` is `None` for a Reconciler from a file.
pub fn assess(driver: &RolloutDriver, name_in_cluster: Option<&str>, missing: &[Right]) -> State {
    let RolloutDriver { status, fault, modules: Modules { outage, .. }, stalled, .. } = driver;
    let active = driver.active();
    let runs_on = match &active {
        Some(ActiveConfig { stable: Some(_), .. }) => "; the last good one runs on",
        _ => "",
    };
    let bound = active.as_ref().map(|active| &active.bound);
    let watch_error = bound.iter().flat_map(|bound| bound.watches()).find_map(|watches| watches.failure(None));
    let promote = |approval: &str, effect: &str| match name_in_cluster {
        Some(name) => format!("`trimtab promote {name}` {effect}"),
        None => format!("the annotation {PROMOTE}: {approval} {effect}"),
    };
    let rollout = status.candidate.as_ref().map(|candidate| {
        let (reason, said, effect) = describe(driver, candidate, runs_on);
        // A digest alone would not end a rollout of the module that runs.
        let approval = if candidate.is_set_aside() { candidate.module.digest.clone() } else { candidate.approval() };
        (reason, vec![said, promote(&approval, effect)])
    });
    let brakes = status.held_deletions.iter().map(|(shard, held)| {
        let shard = if *shard == Shard::WHOLE.to_string() { String::new() } else { format!("in shard {shard}, ") };
        let way_out = match status.phase() {
            Some(Phase::Held) => format!("the annotation {PROMOTE}: {} lets them go", held.approval),
            _ => promote(&held.approval, "lets them go"),
        };
        format!("{shard}{}; {way_out}", held.message)
    });
    let brakes = Vec::from_iter(brakes);
    let (reason, mut parts) = match (fault, rollout, watch_error) {
        (fault, ..) if driver.controller.is_paused() => {
            let paused = format!("{} is \"true\"", marks::PAUSED);
            (
                ReadyReason::Paused,
                Vec::from_iter([paused].into_iter().chain(fault.iter().map(|one| one.message.clone()))),
            )
        }
        (Some(fault), ..) => (fault.reason, vec![format!("{}{runs_on}", fault.message)]),
        (_, Some(held), _) if status.phase() == Some(Phase::Held) => held,
        _ if !brakes.is_empty() => (ReadyReason::Held, Vec::new()),
        (_, Some(stopped), _) if !stopped.0.is_ready() => stopped,
        (_, _, Some(error)) => (ReadyReason::WatchFailed, vec![error.to_string()]),
        _ if !missing.is_empty() => (ReadyReason::PermissionMissing, Vec::new()),
        (_, Some(under_way), _) => under_way,
        (None, None, None) => (ReadyReason::Running, Vec::new()),
    };
    parts.extend(brakes);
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
    parts.extend(unserved.map(|kind| {
        let meant =
            bound.and_then(|bound| bound.cluster.discovery.meant(&kind.options.api_version, &kind.options.kind));
        format!("{} is not served yet{}", kind.kind, trimtab_plan::text::suggestion(meant))
    }));
    let annotated =
        serde_json::json!({"metadata": {"annotations": driver.accepted.as_ref().map(|one| &one.metadata.annotations)}});
    let misplaced = annotations::besides(&annotated, &["parent", "paused", "preview-allowed", "promote"]);
    parts.extend(
        misplaced.map(|key| format!("the annotation {key} has no effect on a Reconciler's parents or dependents")),
    );
    State { reason, message: text::line(&parts.join("; "), 4096) }
}

/// The reason, how far the candidate has come, and what a promotion would do.
fn describe(driver: &RolloutDriver, candidate: &Candidate, runs_on: &str) -> (ReadyReason, String, &'static str) {
    let (status, why, takes_over) = (&driver.status, &candidate.message, "lets it take over");
    let what =
        format!("{}{}", if status.runs(&candidate.module) { "the new spec for " } else { "" }, candidate.module.digest);
    match (candidate.phase, status.rollout.as_deref()) {
        (Phase::Held, _) => (ReadyReason::Held, format!("{what} is held: {why}{runs_on}"), takes_over),
        _ if candidate.is_set_aside() => (ReadyReason::RolledBack, format!("{what} is set aside"), takes_over),
        (Phase::RolledBack, progress) => {
            let reason = if progress.is_some() { ReadyReason::WaveFailed } else { ReadyReason::RolledBack };
            (reason, format!("{what} was rolled back: {why}"), takes_over)
        }
        _ if driver.waves.is_halted => {
            (ReadyReason::Held, format!("{what} is held, with no module to return to: {why}"), takes_over)
        }
        (Phase::Canary, _) => (ReadyReason::Canary, format!("{what} runs for the canary's parents"), "lets it go on"),
        (Phase::RollingOut, progress) => {
            let said = match progress {
                Some(Progress { wave: wave @ 1.., updated, total, .. }) => {
                    format!("{what} is in wave {wave}, and {updated} of {total} parents have it")
                }
                _ => format!("{what} has passed its trial"),
            };
            (ReadyReason::RollingOut, said, "gives it to all at once")
        }
    }
}
