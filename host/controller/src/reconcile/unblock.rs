//! Asks the server what keeps an apply from doing its job, and finds the patch to `managedFields` that mends it.

use serde_json::Value;
use trimtab_cluster::{ApiError, WriteRequest};
use trimtab_plan::{
    Action, ApiStatus, Blockers, KindInfo, Plan, Problem, Renamed, StatusCause, Suspect, VersionFault, other_versions,
    text, versions_patch,
};

use super::target::{Clients, Target};
use crate::context::Context;
use crate::reporter::EventReason;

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
        match target.check(live, WriteRequest::TryJsonPatch(&candidate.trial)).await.and_then(|sent| sent.object()) {
            Ok(response) => proven.extend(renamed.is_proven_by(&response).then_some(candidate)),
            // The object cannot do without that field.
            Err(error) if matches!(error.code(), Some(400 | 403 | 404 | 422)) => {}
            Err(error) => return Err(target.failure(error, Some(live))),
        }
    }
    Ok(renamed.patch(&proven))
}

/// Fields without which the server accepts a write.
pub enum Blocking {
    /// With the patch that lets the apply remove them.
    Removable(Value, Vec<Suspect>),
    /// Names those that are others' to remove.
    Kept(String),
}

/// There are none unless a dry run without them has passed.
pub async fn find_blockers(target: &Target<'_>, plan: &Plan, live: &Value, refusal: &ApiStatus) -> Option<Blocking> {
    let blockers = Blockers::new(target.clients.context.policy(), target.desired, plan, live, refusal)?;
    let (mut search, mut kept) = (Search { target, live, blockers, dry_runs: 0 }, Vec::new());
    while !search.blockers.is_clear() {
        let (cause, suspects) = search.blockers.suspects()?;
        let (guilty, left) = search.narrow(&cause, suspects).await?;
        for one in &guilty {
            if one.is_theirs || search.passes_with_another_value(&cause, one, &guilty).await? {
                kept.push(format!("{} of {}", one.path, managers(one)));
            }
        }
        search.blockers.remove(guilty, left);
    }
    if !kept.is_empty() {
        return Some(Blocking::Kept(target.clients.context.hide_secrets(&text::first_few(kept, ", "))));
    }
    Some(Blocking::Removable(search.blockers.patch()?, search.blockers.removed))
}

/// In a dry run that may ask the server, its refusal of an update that a field may block.
pub async fn foresee_refusal(target: &Target<'_>, plan: &Plan, live: &Value) -> Option<ApiStatus> {
    let Action::Update(write) = &plan.action else { return None };
    Blockers::may_exist(target.clients.context.policy(), target.desired, plan, live).then_some(())?;
    match target.check(live, WriteRequest::TryApply(&write.unconditional().body)).await {
        Err(ApiError::Refused(refusal)) => Some(refusal),
        _ => None,
    }
}

pub fn tell_of_removal(target: &Target<'_>, removed: &[Suspect]) {
    let (Clients { context, reporter, .. }, shown) = (target.clients, &target.desired.shown);
    let paths = text::first_few(removed.iter().map(|suspect| suspect.path.to_string()), ", ");
    reporter.log_step(&format!("removing what blocks the write to {shown}: {paths}"));
    for one in removed.iter().filter(|one| !one.managers.is_empty()) {
        let value = match target.desired.id.kind.is_secret() {
            true => text::HIDDEN.into(),
            false => context.secrets.lock().hide_in(&one.value).to_string(),
        };
        let message =
            format!("{shown}: removing {} of {}, which blocks the write; it was {value}", one.path, managers(one));
        // Values are never logged.
        reporter.record(&EventReason::FieldRemoved.warning(context.sanitize(&message)));
    }
}

fn managers(suspect: &Suspect) -> String {
    Vec::from_iter(suspect.managers.iter().map(String::as_str)).join(" and ")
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

    async fn passes_with_another_value(&mut self, cause: &StatusCause, one: &Suspect, all: &[Suspect]) -> Option<bool> {
        for patch in self.blockers.trials_of_values(one, all) {
            let left = self.try_patch(&patch).await?;
            if self.blockers.relieves(cause, &left) {
                return Some(true);
            }
        }
        Some(false)
    }

    async fn try_without(&mut self, suspects: &[Suspect]) -> Option<Vec<StatusCause>> {
        self.try_patch(&self.blockers.trial(suspects)).await
    }

    /// What the server has against the write then. `None` ends the search.
    async fn try_patch(&mut self, patch: &Value) -> Option<Vec<StatusCause>> {
        self.dry_runs += 1;
        (self.dry_runs <= MAX_DRY_RUNS).then_some(())?;
        match self.target.check(self.live, WriteRequest::TryJsonPatch(patch)).await {
            Ok(_) => Some(Vec::new()),
            Err(ApiError::Refused(refusal)) if refusal.code == 422 => {
                Some(refusal.causes).filter(|all| !all.is_empty())
            }
            Err(_) => None,
        }
    }
}
