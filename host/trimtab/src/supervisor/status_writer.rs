//! The host's writes to a Reconciler in the cluster: its status and its finalizer.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tracing::error;
use trimtab_cluster::{Api, ApiError, Url, WriteRequest, now_rfc3339};
use trimtab_contract::Event;
use trimtab_plan::{Object, finalizer_patch};
use trimtab_spec::{API_VERSION, Condition, HeldDeletions, Status};

use super::readiness::{ReadyReason, State};
use super::release::release_parents_of;
use super::shared::{RETRIES, Shared};

const FINALIZER: &str = "trimtab.dev/release-parents";
const MANAGER: &str = "trimtab";

/// With no name, the collection.
pub fn reconciler_url(name: &str) -> Url {
    Url::group(API_VERSION).segment("reconcilers").segment(name)
}

/// Adds or removes the finalizer of the Reconciler that has this name and UID.
pub async fn set_reconciler_finalizer(api: &Api, identity: &Value, wanted: bool) -> Result<(), ApiError> {
    let url = reconciler_url(identity.metadata()["name"].text());
    let patch = |live: &Value| finalizer_patch(live, &[FINALIZER], wanted).filter(|_| live.uid() == identity.uid());
    api.patch_latest(&url, "", MANAGER, None, patch).await
}

pub struct StatusWriter {
    shared: Arc<Shared>,
    identity: Value,
    published: Status,
    has_credentials: bool,
    last_error: Option<ApiError>,
}

impl StatusWriter {
    pub fn new(shared: &Arc<Shared>, object: &Value) -> Self {
        let metadata = json!({"name": object.metadata()["name"], "uid": object.uid()});
        let identity = json!({"apiVersion": API_VERSION, "kind": "Reconciler", "metadata": metadata});
        Self {
            shared: shared.clone(),
            identity,
            published: Status::of(object).unwrap_or_default(),
            has_credentials: Status::has_credentials(object),
            last_error: None,
        }
    }

    fn name(&self) -> &str {
        self.identity.metadata()["name"].text()
    }

    /// Reads the object again, since another host may have written its status.
    pub async fn reload(&mut self) -> Value {
        loop {
            if let Ok(Some(live)) = self.shared.cluster.api.get::<Value>(&reconciler_url(self.name())).await {
                self.published = Status::of(&live).unwrap_or_default();
                return live;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub async fn set_finalizer(&self, wanted: bool) -> Result<(), ApiError> {
        set_reconciler_finalizer(&self.shared.cluster.api, &self.identity, wanted).await
    }

    /// Writes the status if it has changed, and returns whether it is stored. After a failure, the next call tries again.
    pub async fn publish(&mut self, status: &Status, state: &State) -> bool {
        let (ready, reason) = (state.reason.is_ready(), state.reason.to_string());
        let holds = if ready { "True" } else { "False" };
        let before = self.published.conditions.first();
        let since = before.filter(|before| before.status == holds).map(|before| before.last_transition_time.clone());
        let new_reason = before.map_or("Running", |before| &before.reason) != reason;
        let condition = Condition {
            r#type: "Ready".into(),
            status: holds.into(),
            reason: reason.clone(),
            message: state.message.clone(),
            observed_generation: status.observed_generation,
            last_transition_time: since.unwrap_or_else(now_rfc3339),
        };
        let status = Status { conditions: vec![condition], request: self.published.request.clone(), ..status.clone() };
        if status == self.published && !self.has_credentials {
            return true;
        }
        match self.write(&status).await {
            Ok(()) => (self.published, self.has_credentials, self.last_error) = (status, false, None),
            Err(error) => {
                self.note_failure(error);
                return false;
            }
        }
        if new_reason {
            let event = Event { warning: !ready, reason, message: state.message.clone() };
            self.shared.cluster.events.record(MANAGER, &self.identity, &event);
        }
        true
    }

    fn note_failure(&mut self, error: ApiError) {
        if self.last_error.replace(error.clone()).as_ref() != Some(&error) {
            error!(reconciler = self.name(), "cannot write its status: {error}");
        }
    }

    /// The one part of the status that a later shard writes.
    pub async fn publish_held(&mut self, held: Option<&HeldDeletions>) {
        let (cluster, url) = (&self.shared.cluster, reconciler_url(self.name()).segment("status"));
        let patch = json!({"status": {"heldDeletions": {cluster.shard.to_string(): held}}});
        if let Err(error) = cluster.api.write(url, MANAGER, WriteRequest::MergePatch(&patch)).await {
            self.note_failure(error);
        }
    }

    /// Replaces the whole status except `request` and what other shards hold, which may have just been set.
    async fn write(&self, status: &Status) -> Result<(), ApiError> {
        let patch = |live: &Value| {
            let mut stored = status.to_stored();
            if let Some(request) = live["status"].get("request") {
                stored["request"] = request.clone();
            }
            let own = self.shared.cluster.shard;
            let mut held = Status::of(live).unwrap_or_default().held_deletions;
            held.retain(|shard, _| own.has_sibling(shard));
            held.extend(
                status.held_deletions.get_key_value(&own.to_string()).map(|(own, one)| (own.clone(), one.clone())),
            );
            if let Some(stored) = stored.as_object_mut() {
                stored.remove("heldDeletions");
                stored.extend((!held.is_empty()).then(|| ("heldDeletions".into(), json!(held))));
            }
            let precondition =
                json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()});
            (live.uid() == self.identity.uid())
                .then(|| json!([precondition, {"op": "add", "path": "/status", "value": stored}]))
        };
        self.shared.cluster.api.patch_latest(&reconciler_url(self.name()), "status", MANAGER, None, patch).await
    }

    /// Releases the parents and then the Reconciler, trying until it works.
    pub async fn tear_down(&mut self, object: &Value, status: &Status) {
        // A Reconciler that never ran has added no finalizers, and may lack the rights to list its parents.
        let accepted = status.accepted_spec.as_ref().and_then(|spec| serde_json::to_value(spec).ok());
        for failures in 0.. {
            let attempt = async {
                let by_spec = release_parents_of(&self.shared, self.name(), &object["spec"], &[]).await;
                match &accepted {
                    Some(accepted)
                        if by_spec.is_err()
                            || accepted["resource"]["namespaces"] != object["spec"]["resource"]["namespaces"] =>
                    {
                        release_parents_of(&self.shared, self.name(), accepted, &[]).await?;
                    }
                    _ => {}
                }
                anyhow::Ok(self.set_finalizer(false).await?)
            };
            let Err(error) = attempt.await else { return };
            let message = format!(
                "cannot release its parents: {error:#}; `trimtab release {}` does it with your rights",
                self.name()
            );
            error!(reconciler = self.name(), "{message}");
            self.publish(status, &State { reason: ReadyReason::ReleaseFailed, message }).await;
            tokio::time::sleep(RETRIES.pause(failures)).await;
            if self
                .shared
                .cluster
                .api
                .get::<Value>(&reconciler_url(self.name()))
                .await
                .is_ok_and(|live| live.is_none_or(|live| live.uid() != object.uid()))
            {
                return;
            }
        }
    }
}
