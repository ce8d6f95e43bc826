//! The Leases on which hosts post their claims: reads them all, writes this host's, and removes dead ones.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tracing::{info, warn};
use trimtab_plan::{Object, text};

use super::territory::{Notice, Territory};
use crate::leases::holder;
use crate::{ApiError, Leases, Shard, WriteRequest};

/// Where hosts meet. Every cluster has it, and no flag changes it.
pub const COMMON_NAMESPACE: &str = "default";
const LABEL: &str = "trimtab.dev/host";
const NOTICE: &str = "state.trimtab.dev/claims-v1";
/// How many of the namespaces that the claims name are searched for hosts that are confined to them.
const MAX_NAMED_NAMESPACES: usize = 8;
const MAX_REMOVALS_AT_ONCE: usize = 8;

struct Posting {
    lease: Value,
    notice: Notice,
    /// When this version was first seen.
    since: Instant,
    is_live: bool,
    /// A Lease that was deleted counts until it would have run out, since its holder may still be writing.
    exists: bool,
}

pub(super) struct Board {
    leases: Arc<Leases>,
    shard: Shard,
    name: String,
    /// Where this host's Lease may go, best first.
    homes: Vec<String>,
    /// By namespace and name.
    postings: BTreeMap<(String, String), Posting>,
    /// The namespaces in which the server has refused to list Leases, and those in which to write them.
    unreadable: HashMap<String, ApiError>,
    unwritable: HashMap<String, ApiError>,
    refusals_forgotten: Instant,
    /// Where the Lease last went, which is nowhere without the right to it.
    home: Option<String>,
}

/// Asking again at once would not help.
fn is_refusal(error: &ApiError) -> bool {
    matches!(error.code(), Some(400 | 403 | 404 | 422))
}

impl Board {
    pub fn new(leases: Arc<Leases>, shard: Shard, host_namespace: &str) -> Self {
        let mut homes = vec![COMMON_NAMESPACE.to_owned(), host_namespace.to_owned()];
        homes.dedup();
        Self {
            name: format!("trimtab-host-{}", leases.host.token()),
            leases,
            shard,
            homes,
            postings: BTreeMap::new(),
            unreadable: HashMap::new(),
            unwritable: HashMap::new(),
            refusals_forgotten: Instant::now(),
            home: Some(COMMON_NAMESPACE.into()),
        }
    }

    pub async fn read(&mut self, named: &BTreeSet<String>) -> Result<(), ApiError> {
        if self.refusals_forgotten.elapsed() > self.leases.duration * 4 {
            (self.unreadable, self.unwritable) = Default::default();
            self.refusals_forgotten = Instant::now();
        }
        let (started, mut found) = (Instant::now(), Vec::new());
        for namespace in BTreeSet::from_iter(self.homes.iter().chain(named.iter().take(MAX_NAMED_NAMESPACES))) {
            if self.unreadable.contains_key(namespace) {
                continue;
            }
            match self.leases.api.list(&Leases::url(namespace, "").query("labelSelector", LABEL), false, Some).await {
                Err(error) if is_refusal(&error) => drop(self.unreadable.insert(namespace.clone(), error)),
                listed => found.extend(listed?),
            }
        }
        self.postings.values_mut().for_each(|posting| posting.exists = false);
        found.into_iter().for_each(|lease| self.note(lease));
        self.postings.retain(|_, posting| {
            posting.is_live = self.leases.is_live(&posting.lease, started.saturating_duration_since(posting.since));
            posting.is_live || posting.exists
        });
        Ok(())
    }

    fn note(&mut self, lease: Value) {
        let key = (lease.metadata()["namespace"].text().to_owned(), lease.metadata()["name"].text().to_owned());
        let known = self.postings.get(&key).filter(|known| known.lease["spec"] == lease["spec"]);
        let since = known.map_or_else(Instant::now, |known| known.since);
        let notice = lease.annotation(NOTICE).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        self.postings.insert(key, Posting { lease, notice, since, is_live: true, exists: true });
    }

    fn own(&self, namespace: &str) -> Option<&Posting> {
        self.postings.get(&(namespace.to_owned(), self.name.clone())).filter(|posting| posting.exists)
    }

    /// What others can see of this host.
    pub fn posted(&self) -> &[Territory] {
        self.home.as_ref().and_then(|home| self.own(home)).map_or(&[], |posting| &posting.notice.claims)
    }

    /// Describes a live host whose claims exclude this one. With `only_elsewhere`, one whose Lease is in another
    /// namespace than ours, and which may therefore not see us.
    pub fn rival(&self, territory: &Territory, only_elsewhere: bool) -> Option<String> {
        let ((namespace, name), posting) = self.postings.iter().find(|((namespace, name), posting)| {
            posting.is_live
                && *name != self.name
                && !(only_elsewhere && self.home.as_ref() == Some(namespace))
                && posting.notice.excludes(self.shard, territory)
        })?;
        let shard = posting.notice.shard.parse().ok().filter(|shard| *shard != Shard::WHOLE);
        let shard = shard.map(|shard: Shard| format!(" as shard {}", shard.as_flag())).unwrap_or_default();
        let host = text::line(holder(&posting.lease), 200);
        Some(format!("the host {host} runs it{shard}, with the Lease {namespace}/{name}"))
    }

    /// Renews the Lease with these claims. It is no error if the host has no right to.
    pub async fn post(&mut self, claims: Vec<Territory>) -> Result<(), ApiError> {
        let notice = json!(Notice { shard: self.shard.as_flag(), claims }).to_string();
        let metadata = json!({"labels": {LABEL: ""}, "annotations": {NOTICE: notice}});
        let (body, mut home) = (json!({"metadata": metadata, "spec": self.leases.renewal()}), None);
        for namespace in self.homes.clone() {
            if self.refusal(&namespace).is_some() {
                continue;
            }
            let seen = self.own(&namespace).map(|posting| &posting.lease);
            match self.leases.write((&namespace, &self.name), seen, body.clone()).await {
                // It was deleted a moment ago, and the next round makes it again.
                Err(error) if error.is_not_found() && seen.is_some() => return Err(error),
                Err(error) if is_refusal(&error) => drop(self.unwritable.insert(namespace, error)),
                written => {
                    self.note(written?);
                    home = Some(namespace);
                    break;
                }
            }
        }
        if std::mem::replace(&mut self.home, home) != self.home {
            self.tell_of_home();
        }
        Ok(())
    }

    fn refusal(&self, namespace: &str) -> Option<&ApiError> {
        self.unreadable.get(namespace).or(self.unwritable.get(namespace))
    }

    fn tell_of_home(&self) {
        match (self.refusal(COMMON_NAMESPACE), &self.home) {
            (None, _) => info!("its Lease is in {COMMON_NAMESPACE} now, where every host sees it"),
            (Some(error), Some(home)) => {
                info!("its Lease is in {home}, and only hosts that look there see it: {error}")
            }
            (Some(error), None) => warn!("running without a Lease, so a second host would not stand by: {error}"),
        }
    }

    /// Whoever comes next removes what a host has left.
    pub async fn remove_dead(&self) {
        let dead = self.postings.iter().filter(|((namespace, _), posting)| {
            !posting.is_live && self.homes.contains(namespace) && self.refusal(namespace).is_none()
        });
        let remove = async {
            for ((namespace, name), posting) in dead.take(MAX_REMOVALS_AT_ONCE) {
                let request = WriteRequest::Delete { live: &posting.lease, orphan: false };
                let _ = self.leases.api.write(Leases::url(namespace, name), "trimtab", request).await;
            }
        };
        let _ = tokio::time::timeout(self.leases.pause(true).min(Duration::from_millis(500)), remove).await;
    }
}
