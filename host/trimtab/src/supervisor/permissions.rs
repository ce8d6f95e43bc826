//! Asks the server which of a Reconciler's rights are missing.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use serde_json::json;
use trimtab_cluster::{Api, ApiError, Url, WriteRequest};
use trimtab_controller::BoundSpec;
use trimtab_spec::{Right, Rights};

/// The pause between two rounds of access reviews.
const PAUSE: Duration = Duration::from_secs(3);
const DEADLINE: Duration = Duration::from_secs(5);

pub struct Permissions {
    of: Weak<BoundSpec>,
    /// The rights that the Reconciler's identity needs, and those that the host needs.
    needed: [Vec<Right>; 2],
    /// Whether they include the rights for owner references, which most servers do not ask for.
    covers_owners: bool,
    asked: Instant,
    is_due: bool,
    pub missing: Vec<Right>,
}

impl Permissions {
    pub fn new() -> Self {
        Self {
            of: Weak::new(),
            needed: Default::default(),
            covers_owners: false,
            asked: Instant::now(),
            is_due: false,
            missing: Vec::new(),
        }
    }

    /// Checks after a denial and while a right is missing; if `eager`, also when the needed rights change.
    /// Returns whether a missing right has been granted.
    pub async fn review(&mut self, host: &Api, bound: &Arc<BoundSpec>, finalizes: bool, eager: bool) -> bool {
        let is_newly_refused = !self.covers_owners && bound.cluster.api.notices.guards_owners();
        self.covers_owners |= is_newly_refused;
        if is_newly_refused || !self.of.ptr_eq(&Arc::downgrade(bound)) {
            let references =
                Vec::from_iter(bound.references.iter().map(|watches| Some(watches.as_ref()?.info.clone())));
            let mut needed = [
                Rights::to_reconcile(bound.spec(), &bound.policy, &references, finalizes),
                Rights::to_host(bound.spec()),
            ];
            if self.covers_owners {
                needed[0].0.extend(Rights::to_own(bound.spec(), &bound.policy).0);
            }
            let needed = needed.map(|rights| Vec::from_iter(rights.0));
            self.is_due |= needed != self.needed && (eager || is_newly_refused || !self.missing.is_empty());
            (self.of, self.needed) = (Arc::downgrade(bound), needed);
        }
        let needs = || {
            [&bound.cluster.api, host]
                .into_iter()
                .zip(&self.needed)
                .flat_map(|(api, rights)| rights.iter().map(move |right| (api, right)))
        };
        let is_in_doubt = |(api, right): &(&Api, &Right)| {
            self.is_due
                || (self.asked.elapsed() > PAUSE
                    && (self.missing.contains(right) || api.notices.has_denied(&right.resource, self.asked)))
        };
        let (doubted, started) = (Vec::from_iter(needs().filter(is_in_doubt)), Instant::now());
        if doubted.is_empty() {
            return false;
        }
        // After one denial, check every right, so that the status lists all that are missing.
        let doubted = if self.missing.is_empty() { needs().collect() } else { doubted };
        let reviews = try_join_all(doubted.iter().map(|(api, right)| is_granted(api, right)));
        let Ok(Ok(reviews)) = tokio::time::timeout(DEADLINE, reviews).await else { return false };
        let missing = Vec::from_iter(
            doubted.iter().zip(reviews).filter(|(_, granted)| !granted).map(|((_, right), _)| (*right).clone()),
        );
        (self.asked, self.is_due) = (started, false);
        std::mem::replace(&mut self.missing, missing).len() > self.missing.len()
    }
}

async fn is_granted(api: &Api, Right { namespace, group, resource, name, verb }: &Right) -> Result<bool, ApiError> {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let asked = json!({"namespace": namespace, "group": group, "resource": resource, "subresource": subresource, "name": name, "verb": verb});
    let body = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": asked}});
    let url = Url::group("authorization.k8s.io/v1").segment("selfsubjectaccessreviews");
    match api.write(url, "trimtab", WriteRequest::Create { body: &body, dry_run: false }).await {
        // If the account may not create access reviews, assume that it has the right.
        Err(error) if error.code() == Some(403) => Ok(true),
        response => Ok(response?.object()?["status"]["allowed"] == true),
    }
}
