//! Asks the server what keeps an apply from doing its job, and finds the patch to `managedFields` that mends it.

use serde_json::Value;
use trimtab_cluster::{ApiError, WriteRequest};
use trimtab_plan::{
    ApiStatus, Blockers, KindInfo, Plan, Problem, Renamed, StatusCause, Suspect, VersionFault, other_versions, text,
    versions_patch,
};

use super::target::Target;
use crate::context::Context;

/// For one refused write.
const MAX_DRY_RUNS: usize = 100;

/// For entries in an API version that the server cannot convert the object to.
pub async fn mend_versions(context: &Context, info: &KindInfo, live: &Value, refusal: &ApiStatus) -> Option<Value> {
    let (fault, mut versions) = (VersionFault::of(refusal)?, other_versions(live));
    if fault == VersionFault::Removed {
        for version in versions.clone().into_iter().filter(|version| trimtab_spec::is_api_version(version)) {
            if context.bound.cluster.discovery.is_served_now(version, &info.kind.kind).await.ok()? {
                versions.remove(version);
            }
        }
    }
    versions_patch(live, &versions)
}

/// For entries whose fields have other names in our version.
pub async fn translate_entries(
    target: &Target<'_>,
    live: &Value,
    renamed: Renamed<'_>,
) -> Result<Option<Value>, Problem> {
    let mut proven = Vec::new();
    for candidate in &renamed.candidates {
        match target.send(Some(live), WriteRequest::TryJsonPatch(&candidate.trial)).await.and_then(|sent| sent.object())
        {
            Ok(response) => proven.extend(renamed.is_proven_by(&response).then_some(candidate)),
            // The object cannot do without that field.
            Err(error) if matches!(error.code(), Some(400 | 403 | 404 | 422)) => {}
            Err(error) => return Err(target.failure(error, Some(live))),
        }
    }
    Ok(renamed.patch(&proven))
}

/// For fields that are in the way. There is none unless a dry run without them has passed.
pub async fn take_blockers(target: &Target<'_>, plan: &Plan, live: &Value, refusal: &ApiStatus) -> Option<Value> {
    let blockers = Blockers::new(target.clients.context.policy(), target.desired, plan, live, refusal)?;
    let mut search = Search { target, live, blockers, dry_runs: 0 };
    while !search.blockers.is_clear() {
        let (cause, suspects) = search.blockers.suspects()?;
        let (guilty, left) = search.narrow(&cause, suspects).await?;
        search.blockers.remove(guilty, left);
    }
    let patch = search.blockers.patch()?;
    let paths = text::first_few(search.blockers.removed.iter().map(|suspect| suspect.path.to_string()), ", ");
    target.clients.reporter.log_step(&format!("removing what blocks the write to {}: {paths}", target.desired.shown));
    Some(patch)
}

struct Search<'a> {
    target: &'a Target<'a>,
    live: &'a Value,
    blockers: Blockers<'a>,
    dry_runs: usize,
}

impl Search<'_> {
    /// As few suspects as end the cause, with the causes that are left without them.
    async fn narrow(&mut self, cause: &StatusCause, mut all: Vec<Suspect>) -> Option<(Vec<Suspect>, Vec<StatusCause>)> {
        // Most refusals are of the declaration itself, and cost only this.
        let mut left = self.try_without(&all).await.filter(|left| self.blockers.relieves(cause, left))?;
        if all.len() > 1 {
            for one in all.chunks(1) {
                let left = self.try_without(one).await?;
                if self.blockers.improves(cause, &left) {
                    return Some((one.to_vec(), left));
                }
            }
            for index in (0..all.len()).rev() {
                let spared = all.remove(index);
                match self.try_without(&all).await? {
                    fewer if self.blockers.relieves(cause, &fewer) => left = fewer,
                    _ => all.insert(index, spared),
                }
            }
        }
        self.blockers.improves(cause, &left).then_some((all, left))
    }

    /// What the server has against the write then. `None` ends the search.
    async fn try_without(&mut self, suspects: &[Suspect]) -> Option<Vec<StatusCause>> {
        self.dry_runs += 1;
        let patch = (self.dry_runs <= MAX_DRY_RUNS).then(|| self.blockers.trial(suspects))?;
        match self.target.send(Some(self.live), WriteRequest::TryJsonPatch(&patch)).await {
            Ok(_) => Some(Vec::new()),
            Err(ApiError::Refused(refusal)) if refusal.code == 422 => {
                Some(refusal.causes).filter(|all| !all.is_empty())
            }
            Err(_) => None,
        }
    }
}
