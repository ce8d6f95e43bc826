//! The Leases on which hosts post their claims: reads them all, writes this host's, and removes dead ones.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};
use tracing::{info, warn};
use trimtab_plan::{Object, text};

use super::territory::{Notice, Territory};
use crate::leases::holder;
use crate::{ApiError, Leases, Shard, WriteRequest};

/// Where hosts meet. Every cluster has it, and no flag changes it.
pub const COMMON_NAMESPACE: &str = "default";
pub(super) const LABEL: &str = "trimtab.dev/host";
pub(super) const NOTICE: &str = "state.trimtab.dev/claims-v1";
/// How many of the namespaces that the claims name are places to meet hosts that are confined to them.
const MAX_NAMED_NAMESPACES: usize = 64;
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
    /// The common namespace, and the host's own.
    homes: Vec<String>,
    /// Where the last look went. A Lease goes nowhere else, since a host must see those who see it.
    searched: BTreeSet<String>,
    /// By namespace and name.
    postings: BTreeMap<(String, String), Posting>,
    /// The namespaces in which the server has refused to list Leases, and those in which to write them.
    unreadable: HashMap<String, ApiError>,
    unwritable: HashMap<String, ApiError>,
    refusals_forgotten: Instant,
    /// Where the Lease last went, which is nowhere without the right to it.
    places: Vec<String>,
    told: (Option<String>, String),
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
            searched: BTreeSet::new(),
            places: Vec::new(),
            told: (Some(COMMON_NAMESPACE.into()), String::new()),
        }
    }

    pub async fn read(&mut self, named: &BTreeSet<String>) -> Result<(), ApiError> {
        if self.refusals_forgotten.elapsed() > self.leases.duration * 4 {
            (self.unreadable, self.unwritable) = Default::default();
            self.refusals_forgotten = Instant::now();
        }
        let (started, mut found) = (Instant::now(), Vec::new());
        let named = named.iter().take(MAX_NAMED_NAMESPACES);
        self.searched = self.homes.iter().chain(&self.places).chain(named).cloned().collect();
        let readable =
            Vec::from_iter(self.searched.iter().filter(|namespace| !self.unreadable.contains_key(*namespace)));
        let urls =
            Vec::from_iter(readable.iter().map(|namespace| Leases::url(namespace, "").query("labelSelector", LABEL)));
        let lists = join_all(urls.iter().map(|url| self.leases.api.list(url, false, Some))).await;
        for (namespace, listed) in readable.into_iter().zip(lists) {
            match listed {
                Err(error) if error.is_final() => drop(self.unreadable.insert(namespace.clone(), error)),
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
        self.places.first().and_then(|place| self.own(place)).map_or(&[], |posting| &posting.notice.claims)
    }

    fn live_others(&self) -> impl Iterator<Item = (&(String, String), &Posting)> {
        self.postings.iter().filter(|((_, name), posting)| posting.is_live && *name != self.name)
    }

    pub fn others(&self) -> Vec<Territory> {
        self.live_others().flat_map(|(_, posting)| posting.notice.claims.clone()).collect()
    }

    /// Describes a live host whose claims exclude this one. With `only_elsewhere`, one that has no Lease in a namespace
    /// with ours, and which may therefore not see us.
    pub fn rival(&self, territory: &Territory, only_elsewhere: bool) -> Option<String> {
        let is_beside =
            |name: &String| self.places.iter().any(|place| self.postings.contains_key(&(place.clone(), name.clone())));
        let ((namespace, name), posting) = self.live_others().find(|((_, name), posting)| {
            !(only_elsewhere && is_beside(name)) && posting.notice.excludes(self.shard, territory)
        })?;
        let shard = posting.notice.shard.parse().ok().filter(|shard| *shard != Shard::WHOLE);
        let shard = shard.map(|shard: Shard| format!(" as shard {}", shard.as_flag())).unwrap_or_default();
        let host = text::line(holder(&posting.lease), 200);
        Some(format!("the host {host} runs it{shard}, with the Lease {namespace}/{name}"))
    }

    /// Renews the Lease with these claims. It is no error if the host has no right to.
    ///
    /// Two hosts that are kept out of the common namespace meet in any namespace that both claim.
    pub async fn post(&mut self, claims: Vec<Territory>) -> Result<(), ApiError> {
        let named = BTreeSet::from_iter(claims.iter().flat_map(|claim| claim.namespaces.clone()));
        let notice = json!(Notice { shard: self.shard.as_flag(), claims }).to_string();
        let metadata = json!({"labels": {LABEL: ""}, "annotations": {NOTICE: notice}});
        let body = json!({"metadata": metadata, "spec": self.leases.renewal()});
        let mut places = self.post_in(vec![COMMON_NAMESPACE.into()], &body).await?;
        if places.is_empty() {
            // Where it no longer claims anything, the Lease is written once more, so that others need not wait.
            let has_claimed = |place: &String| {
                self.own(place)
                    .is_some_and(|own| own.notice.claims.iter().any(|claim| claim.namespaces.contains(place)))
            };
            let wanted = |place: &&String| self.homes.contains(place) || named.contains(*place) || has_claimed(place);
            places = self.post_in(self.searched.iter().filter(wanted).cloned().collect(), &body).await?;
            let unseen = named.iter().filter(|namespace| !places.contains(namespace)).cloned();
            self.tell(&places, text::first_few(unseen, ", "));
        } else {
            self.tell(&places, String::new());
        }
        self.places = places;
        Ok(())
    }

    /// Returns the namespaces that took it.
    async fn post_in(&mut self, mut namespaces: Vec<String>, body: &Value) -> Result<Vec<String>, ApiError> {
        namespaces.retain(|namespace| self.refusal(namespace).is_none());
        let write = |namespace| {
            self.leases.write((namespace, &self.name), self.own(namespace).map(|posting| &posting.lease), body.clone())
        };
        let (answers, mut places) = (join_all(namespaces.iter().map(String::as_str).map(write)).await, Vec::new());
        for (namespace, answer) in namespaces.into_iter().zip(answers) {
            match answer {
                // It was deleted a moment ago, and the next round makes it again.
                Err(error) if error.is_not_found() && self.own(&namespace).is_some() => return Err(error),
                Err(error) if error.is_final() => drop(self.unwritable.insert(namespace, error)),
                written => {
                    self.note(written?);
                    places.push(namespace);
                }
            }
        }
        Ok(places)
    }

    fn refusal(&self, namespace: &str) -> Option<&ApiError> {
        self.unreadable.get(namespace).or(self.unwritable.get(namespace))
    }

    /// `unseen` names the claimed namespaces that have no Lease of this host's.
    fn tell(&mut self, places: &[String], unseen: String) {
        let told = (places.first().cloned(), unseen);
        if std::mem::replace(&mut self.told, told.clone()) == told {
            return;
        }
        match (self.refusal(COMMON_NAMESPACE), told) {
            (None, _) => info!("its Lease is in {COMMON_NAMESPACE} now, where every host sees it"),
            (Some(error), (None, _)) => {
                warn!("running without a Lease, so a second host would not stand by: {error}")
            }
            (Some(error), (_, unseen)) if unseen.is_empty() => {
                let places = text::first_few(places.iter().cloned(), ", ");
                info!("its Lease is in {places}, and only hosts that look there see it: {error}")
            }
            (Some(_), (_, unseen)) => warn!(
                "it can keep no Lease in {COMMON_NAMESPACE} nor in {unseen}, so a second host there may not stand by"
            ),
        }
    }

    /// Whoever comes next removes what a host has left.
    pub async fn remove_dead(&self) {
        let dead = self.postings.iter().filter(|((namespace, _), posting)| {
            let is_ours = self.homes.contains(namespace) || self.places.contains(namespace);
            !posting.is_live && is_ours && self.refusal(namespace).is_none()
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
