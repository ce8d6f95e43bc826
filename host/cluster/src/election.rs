//! Leader election through a Lease, by client-go's rules: only our own clock is trusted.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tracing::{error, info, warn};
use trimtab_plan::text;

use crate::leases::{RELEASE_DEADLINE, holder};
use crate::{ApiError, Leadership, Leases};

pub struct Election {
    leases: Arc<Leases>,
    leadership: Leadership,
    namespace: String,
    name: String,
    /// The Lease as last seen, and when it last changed.
    seen: Mutex<Option<(Value, Instant)>>,
    /// Why the Lease can be neither read nor written.
    pub trouble: Mutex<Option<ApiError>>,
}

impl Election {
    /// From here on, the host writes nothing until it holds the Lease.
    pub fn new(leases: Arc<Leases>, leadership: Leadership, (namespace, name): (String, String)) -> Self {
        leadership.close();
        Self { leases, leadership, namespace, name, seen: Mutex::default(), trouble: Mutex::default() }
    }

    /// Never ends. Spawn it on the runtime of the [`Leases`].
    pub async fn run(&self) {
        let (lease, mut led, mut named) = (format!("{}/{}", self.namespace, self.name), None, None);
        info!("standing by for the Lease {lease} as {}", self.leases.host.name);
        loop {
            let started = Instant::now();
            let claimed = self.leases.in_time(self.claim()).await;
            match &claimed {
                Ok(true) => self.leadership.extend(self.leases.end_of_term(started)),
                Ok(false) => {
                    self.leadership.close();
                    let leader = self.seen.lock().as_ref().map(|(lease, _)| text::line(holder(lease), 200));
                    if std::mem::replace(&mut named, leader.clone()) != leader {
                        info!("the host {} holds the Lease {lease}", leader.unwrap_or_default());
                    }
                }
                Err(_) => {}
            }
            let trouble = claimed.err().filter(|error| error.code() != Some(409));
            if let (None, Some(error)) = (std::mem::replace(&mut *self.trouble.lock(), trouble.clone()), &trouble) {
                error!("cannot use the Lease {lease}: {error}");
            }
            let term = self.leadership.term();
            match (std::mem::replace(&mut led, term), term) {
                (before, Some(_)) if before != term => info!("leading, with the Lease {lease}"),
                (Some(_), None) => warn!("lost the Lease {lease}; standing by"),
                _ => {}
            }
            tokio::time::sleep(self.leases.pause(term.is_none() || trouble.is_some())).await;
        }
    }

    /// Acquires or renews the Lease, unless another host holds it.
    async fn claim(&self) -> Result<bool, ApiError> {
        let mut spec = self.leases.renewal();
        let Some(lease) = self.read().await? else {
            // Whoever held a Lease that was deleted may still be writing.
            if self.seen.lock().as_ref().is_some_and(|(lease, since)| self.is_anothers(lease, *since)) {
                return Ok(false);
            }
            spec["acquireTime"] = spec["renewTime"].clone();
            return self.write(None, spec).await.map(|()| true);
        };
        if self.is_anothers(&lease, self.see(&lease)) {
            return Ok(false);
        }
        if !self.is_ours(&lease) {
            spec["acquireTime"] = spec["renewTime"].clone();
            spec["leaseTransitions"] =
                lease["spec"]["leaseTransitions"].as_i64().map_or(1, |count| count % i64::from(i32::MAX) + 1).into();
        }
        self.write(Some(&lease), spec).await.map(|()| true)
    }

    /// Releases the Lease, so that a standby need not wait. Call it after `run` has been dropped.
    pub async fn resign(&self) {
        self.leadership.close();
        let release = async {
            match self.read().await?.filter(|lease| self.is_ours(lease)) {
                Some(lease) => self.write(Some(&lease), json!({"holderIdentity": null})).await,
                None => Ok(()),
            }
        };
        // A renewal still in flight may conflict with the release.
        let released = tokio::time::timeout(RELEASE_DEADLINE, async {
            match release.await {
                Err(error) if error.is_conflict() => Box::pin(self.resign()).await,
                Err(error) => warn!("cannot release the Lease: {error}"),
                Ok(()) => {}
            }
        });
        let _ = released.await;
    }

    fn is_ours(&self, lease: &Value) -> bool {
        holder(lease) == self.leases.host.name
    }

    fn is_anothers(&self, lease: &Value, since: Instant) -> bool {
        !self.is_ours(lease) && self.leases.is_live(lease, since.elapsed())
    }

    fn see(&self, lease: &Value) -> Instant {
        let mut seen = self.seen.lock();
        seen.take_if(|(known, _)| known["spec"] != lease["spec"]);
        seen.get_or_insert_with(|| (lease.clone(), Instant::now())).1
    }

    async fn read(&self) -> Result<Option<Value>, ApiError> {
        self.leases.api.get(&Leases::url(&self.namespace, &self.name)).await
    }

    async fn write(&self, seen: Option<&Value>, spec: Value) -> Result<(), ApiError> {
        let written = self.leases.write((&self.namespace, &self.name), seen, json!({"spec": spec})).await;
        written.map(|lease| _ = self.see(&lease))
    }
}
