//! Leader election through a Lease, by client-go's rules: only our own clock is trusted.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Handle};
use tracing::{error, info, warn};
use trimtab_plan::Object;

use crate::{Api, ApiError, Leadership, Url, WriteRequest};

const RELEASE_DEADLINE: Duration = Duration::from_secs(2);
/// The longest `leaseDurationSeconds` of another holder that is honoured.
const MAX_DURATION: u64 = 3600;

pub struct Election {
    /// Spawn `run` here. It has a thread of its own, so that other work cannot delay a renewal.
    pub runtime: Handle,
    api: Api,
    leadership: Leadership,
    namespace: String,
    name: String,
    identity: String,
    duration: Duration,
    /// The Lease as last seen, and when it last changed.
    seen: Mutex<Option<(Value, Instant)>>,
    /// Why the Lease can be neither read nor written.
    pub trouble: Mutex<Option<ApiError>>,
}

impl Election {
    /// From here on, the host writes nothing until it holds the Lease.
    pub fn new(
        api: &Api,
        leadership: Leadership,
        (namespace, name): (String, String),
        duration: Duration,
    ) -> anyhow::Result<Self> {
        let own = Builder::new_current_thread().enable_all().build()?;
        let runtime = own.handle().clone();
        std::thread::Builder::new().name("lease".into()).spawn(move || own.block_on(std::future::pending::<()>()))?;
        let api = {
            let _entered = runtime.enter();
            api.apart()?
        };
        leadership.close();
        let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let identity = format!("{}_{:016x}", machine.trim(), fastrand::u64(..));
        Ok(Self {
            runtime,
            api,
            leadership,
            namespace,
            name,
            identity,
            duration,
            seen: Mutex::default(),
            trouble: Mutex::default(),
        })
    }

    /// Never ends.
    pub async fn run(&self) {
        let (lease, mut led) = (format!("{}/{}", self.namespace, self.name), None);
        info!("standing by for the Lease {lease} as {}", self.identity);
        loop {
            let started = Instant::now();
            let late = || Err(ApiError::Unavailable("the API server does not answer in time".into()));
            let claimed = tokio::time::timeout(self.duration / 3, self.claim()).await.unwrap_or_else(|_| late());
            match &claimed {
                // Others wait the whole duration after they see this renewal. The last third is for writes in flight.
                Ok(true) => self.leadership.extend(started + self.duration * 2 / 3),
                Ok(false) => self.leadership.close(),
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
            let pause = if term.is_some() && trouble.is_none() {
                self.duration / 6
            } else {
                (self.duration / 20).min(Duration::from_secs(1))
            };
            tokio::time::sleep(pause.mul_f64(0.8 + fastrand::f64() / 5.0)).await;
        }
    }

    /// Acquires or renews the Lease, unless another host holds it.
    async fn claim(&self) -> Result<bool, ApiError> {
        let now = format!("{:.6}", jiff::Timestamp::now());
        let mut spec =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": self.duration.as_secs(), "renewTime": now});
        let Some(lease) = self.api.get::<Value>(&self.url(&self.name)).await? else {
            // Whoever held a Lease that was deleted may still be writing.
            if self.seen.lock().as_ref().is_some_and(|(lease, since)| self.is_anothers(lease, *since)) {
                return Ok(false);
            }
            spec["acquireTime"] = now.into();
            let body = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": self.name}, "spec": spec});
            return self.write("", WriteRequest::Create { body: &body, dry_run: false }).await.map(|()| true);
        };
        if self.is_anothers(&lease, self.see(&lease)) {
            return Ok(false);
        }
        if lease["spec"]["holderIdentity"] != self.identity {
            spec["acquireTime"] = now.into();
            spec["leaseTransitions"] =
                lease["spec"]["leaseTransitions"].as_i64().map_or(1, |count| count % i64::from(i32::MAX) + 1).into();
        }
        self.change(&lease, spec).await.map(|()| true)
    }

    /// Releases the Lease, so that a standby need not wait. Call it after `run` has been dropped.
    pub async fn resign(&self) {
        self.leadership.close();
        let release = async {
            match self
                .api
                .get::<Value>(&self.url(&self.name))
                .await?
                .filter(|lease| lease["spec"]["holderIdentity"] == self.identity)
            {
                Some(lease) => self.change(&lease, json!({"holderIdentity": null})).await,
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

    fn is_anothers(&self, lease: &Value, since: Instant) -> bool {
        let (holder, seconds) =
            (lease["spec"]["holderIdentity"].text(), lease["spec"]["leaseDurationSeconds"].as_u64());
        let duration = seconds.map_or(self.duration, |seconds| Duration::from_secs(seconds.min(MAX_DURATION)));
        !holder.is_empty() && holder != self.identity && since.elapsed() < duration
    }

    fn see(&self, lease: &Value) -> Instant {
        let mut seen = self.seen.lock();
        seen.take_if(|(known, _)| known["spec"] != lease["spec"]);
        seen.get_or_insert_with(|| (lease.clone(), Instant::now())).1
    }

    async fn change(&self, lease: &Value, spec: Value) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"resourceVersion": lease.resource_version()}, "spec": spec});
        self.write(&self.name, WriteRequest::MergePatch(&patch)).await
    }

    async fn write(&self, name: &str, request: WriteRequest<'_>) -> Result<(), ApiError> {
        self.api.write(self.url(name), "trimtab", request).await?.object().map(|lease| _ = self.see(&lease))
    }

    fn url(&self, name: &str) -> Url {
        Url::group("coordination.k8s.io/v1")
            .segment("namespaces")
            .segment(&self.namespace)
            .segment("leases")
            .segment(name)
    }
}
