//! How a Reconciler is doing, in the words of its `Ready` condition. There is no I/O here.

use trimtab_plan::{annotations, text};

use super::deployment::{Deployment, Fault};
use crate::controller::{Right, Setup};
use crate::spec::Phase;

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub ready: bool,
    pub told: Fault,
}

/// `stored` is its name, if it is in the cluster.
pub fn assess(deployment: &Deployment, stored: Option<&str>, missing: &[Right]) -> State {
    let Deployment { status, fault, outage, stalled, controller, .. } = deployment;
    let setup = controller.setup();
    let runs_on = match &setup {
        Some(Setup { only_deletions: true, .. }) => "; only deletions are seen to",
        Some(Setup { stable: Some(_), .. }) => "; the last good one runs on",
        _ => "",
    };
    let revision = setup.as_ref().map(|setup| &setup.revision);
    let blind = revision.iter().flat_map(|revision| revision.watches()).find_map(|watches| watches.failure(None));
    let candidate =
        status.candidate.as_ref().map(|candidate| (candidate.phase, &candidate.module.digest, &candidate.message));
    let promote = |digest: &str| match stored {
        Some(name) => format!("`trimtab promote {name}` lets it take over"),
        None => format!("the annotation trimtab.dev/promote: {digest} lets it take over"),
    };
    let (ready, reason, mut parts) = match (fault, candidate, blind) {
        (Some(fault), ..) => (false, fault.reason, vec![format!("{}{runs_on}", fault.message)]),
        (_, Some((Phase::Held, digest, why)), _) => {
            (false, "Held", vec![format!("{digest} is held: {why}{runs_on}"), promote(digest)])
        }
        (_, _, Some(error)) => (false, "WatchFailed", vec![error.to_string()]),
        _ if !missing.is_empty() => (false, "PermissionMissing", Vec::new()),
        (_, Some((Phase::Canary, digest, _)), _) => {
            (true, "Canary", vec![format!("{digest} runs for the canary's parents"), promote(digest)])
        }
        (_, Some((Phase::RolledBack, digest, _)), _) => {
            (true, "RolledBack", vec![format!("{digest} is set aside"), promote(digest)])
        }
        (None, None, None) => (true, "Running", Vec::new()),
    };
    let lacks = Vec::from_iter(missing.iter().map(ToString::to_string)).join(", ");
    parts.extend(
        (!missing.is_empty())
            .then(|| format!("it may not {lacks}; `trimtab manifests -f` prints the RBAC that it needs")),
    );
    parts.extend(stalled.iter().map(|stalled| format!("the last good one cannot run: {}", stalled.message)));
    parts.extend(outage.iter().map(|outage| format!("running from the cache: {outage}")));
    let unserved = revision.iter().flat_map(|revision| &revision.policy.dependents).filter(|kind| kind.info.is_none());
    parts.extend(unserved.map(|kind| format!("{} is not served yet", kind.kind)));
    let annotated = serde_json::json!({"metadata": {"annotations": deployment.accepted.as_ref().map(|one| &one.metadata.annotations)}});
    let misplaced = annotations::besides(&annotated, &["parent", "preview-allowed", "promote"]);
    parts.extend(
        misplaced.map(|key| format!("the annotation {key} has no effect on a Reconciler's parents or dependents")),
    );
    State { ready, told: Fault { reason, message: text::line(&parts.join("; "), 4096) } }
}
