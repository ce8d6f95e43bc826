//! What the election and the claims share: a thread, a connection, a name and the timing of Leases.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::runtime::{Builder, Handle};
use trimtab_plan::Object;

use crate::host_id::HostId;
use crate::{Api, ApiError, Url, WriteRequest};

/// The longest `leaseDurationSeconds` of another holder that is honoured.
const MAX_DURATION: u64 = 3600;
pub(crate) const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

pub struct Leases {
    /// It has a thread of its own, so that other work cannot delay a renewal.
    pub runtime: Handle,
    pub(crate) api: Api,
    pub(crate) host: HostId,
    pub(crate) duration: Duration,
}

impl Leases {
    pub const DEFAULT_DURATION: Duration = Duration::from_secs(15);

    pub fn new(api: &Api, duration: Duration) -> anyhow::Result<Arc<Self>> {
        let own = Builder::new_current_thread().enable_all().build()?;
        let runtime = own.handle().clone();
        std::thread::Builder::new().name("lease".into()).spawn(move || own.block_on(std::future::pending::<()>()))?;
        let api = {
            let _entered = runtime.enter();
            api.apart()?
        };
        Ok(Arc::new(Self { runtime, api, host: HostId::new(), duration }))
    }

    /// With no name, the collection.
    pub fn url(namespace: &str, name: &str) -> Url {
        Url::group("coordination.k8s.io/v1").segment("namespaces").segment(namespace).segment("leases").segment(name)
    }

    pub(crate) fn renewal(&self) -> Value {
        let now = format!("{:.6}", jiff::Timestamp::now());
        json!({"holderIdentity": self.host.name, "leaseDurationSeconds": self.duration.as_secs(), "renewTime": now})
    }

    /// Changes the Lease if it is still as it was `seen`, or creates it.
    pub(crate) async fn write(
        &self,
        (namespace, name): (&str, &str),
        seen: Option<&Value>,
        mut body: Value,
    ) -> Result<Value, ApiError> {
        let (name, request) = if let Some(seen) = seen {
            body["metadata"]["resourceVersion"] = seen.resource_version().into();
            (name, WriteRequest::MergePatch(&body))
        } else {
            (body["apiVersion"], body["kind"]) = ("coordination.k8s.io/v1".into(), "Lease".into());
            body["metadata"]["name"] = name.into();
            ("", WriteRequest::Create { body: &body, dry_run: false })
        };
        self.api.write(Self::url(namespace, name), "trimtab", request).await?.object()
    }

    /// Whether its holder may still be writing, if it has been seen to stay the same for so long.
    pub(crate) fn is_live(&self, lease: &Value, unchanged: Duration) -> bool {
        let (holder, seconds) = (holder(lease), lease["spec"]["leaseDurationSeconds"].as_u64());
        let duration = seconds.map_or(self.duration, |seconds| Duration::from_secs(seconds.min(MAX_DURATION)));
        !holder.is_empty() && unchanged < duration && !self.host.knows_has_ended(holder)
    }

    /// Others wait the whole duration after they see a renewal. The last third is for writes in flight.
    pub(crate) fn end_of_term(&self, renewal_started: Instant) -> Instant {
        renewal_started + self.duration * 2 / 3
    }

    pub(crate) async fn in_time<T>(&self, step: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let late = |_| Err(ApiError::Unavailable("the API server does not answer in time".into()));
        tokio::time::timeout(self.duration / 3, step).await.unwrap_or_else(late)
    }

    /// Long between two renewals, and short while waiting for another host or for the server.
    pub(crate) fn pause(&self, is_waiting: bool) -> Duration {
        let pause = if is_waiting { (self.duration / 20).min(Duration::from_secs(1)) } else { self.duration / 6 };
        pause.mul_f64(0.8 + fastrand::f64() / 5.0)
    }
}

pub(crate) fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].text()
}
