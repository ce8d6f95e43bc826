//! Tells a command which Reconcilers have a live host.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use trimtab_plan::Object;

use super::board::{COMMON_NAMESPACE, LABEL, NOTICE};
use super::territory::Notice;
use crate::{Api, ApiError, Leases};

/// A host with the default duration renews twice in it.
const LONGEST_LOOK: Duration = Duration::from_secs(5);

/// Those of the `wanted` names for which a host renews a claim.
pub async fn hosted(api: &Api, wanted: &BTreeSet<String>) -> Result<BTreeSet<String>, ApiError> {
    let claimed = |lease: &Value| {
        let notice: Notice =
            lease.annotation(NOTICE).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        notice.claims.into_iter().map(|claim| claim.reconciler).filter(|name| wanted.contains(name))
    };
    let (recent, old): (Vec<_>, Vec<_>) = leases(api).await?.into_iter().partition(is_recent);
    let mut hosted = BTreeSet::from_iter(recent.iter().flat_map(claimed));
    // This machine's clock may be ahead of the host's.
    if old.iter().flat_map(claimed).any(|name| !hosted.contains(&name)) {
        tokio::time::sleep(LONGEST_LOOK).await;
        let is_renewed = |lease: &&Value| !recent.iter().chain(&old).any(|seen| seen["spec"] == lease["spec"]);
        hosted.extend(leases(api).await?.iter().filter(is_renewed).flat_map(claimed));
    }
    Ok(hosted)
}

async fn leases(api: &Api) -> Result<Vec<Value>, ApiError> {
    let everywhere = crate::Url::group("coordination.k8s.io/v1").segment("leases");
    match api.list(&everywhere.query("labelSelector", LABEL), false, Some).await {
        Err(error) if error.is_final() => {
            api.list(&Leases::url(COMMON_NAMESPACE, "").query("labelSelector", LABEL), false, Some).await
        }
        listed => listed,
    }
}

fn is_recent(lease: &Value) -> bool {
    let (spec, now) = (&lease["spec"], Timestamp::now());
    let age = spec["renewTime"].text().parse().map(|renewed| now.duration_since(renewed).as_secs().abs());
    age.ok().zip(spec["leaseDurationSeconds"].as_i64()).is_some_and(|(age, duration)| age < duration)
}
