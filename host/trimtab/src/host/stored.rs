//! The host's writes to a Reconciler in the cluster: its status and its finalizer.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tracing::error;
use trimtab_plan::{Object, finalizer_patch};

use super::Host;
use super::departure::let_go_of;
use super::deployment::Fault;
use super::state::State;
use crate::cluster::{Api, ApiError, Event, Url, WriteRequest};
use crate::spec::{API_VERSION, Condition, Status};

const FINALIZER: &str = "trimtab.dev/release-parents";
const MANAGER: &str = "trimtab";
const ATTEMPTS: usize = 8;

/// With no name, the collection.
pub fn reconciler_url(name: &str) -> Url {
    Url::group(API_VERSION).segment("reconcilers").segment(name)
}

/// Adds or removes the finalizer of the Reconciler that has this name and UID.
pub async fn set_reconciler_finalizer(api: &Api, identity: &Value, wanted: bool) -> Result<(), ApiError> {
    let url = reconciler_url(identity.metadata()["name"].text());
    let mut attempts = 1..ATTEMPTS;
    loop {
        let live = api.get::<Value>(&url).await?.filter(|live| live.uid() == identity.uid());
        let Some(patch) = live.and_then(|live| finalizer_patch(&live, &[FINALIZER], wanted)) else { return Ok(()) };
        match api.write(url.clone(), MANAGER, WriteRequest::MergePatch(&patch)).await {
            Err(error) if error.is_conflict() && attempts.next().is_some() => {}
            written => return written.map(drop),
        }
    }
}

pub struct Stored {
    host: Arc<Host>,
    identity: Value,
    published: Status,
    has_credentials: bool,
    last_error: Option<ApiError>,
}

impl Stored {
    pub fn new(host: &Arc<Host>, object: &Value) -> Self {
        let metadata = json!({"name": object.metadata()["name"], "uid": object.uid()});
        let identity = json!({"apiVersion": API_VERSION, "kind": "Reconciler", "metadata": metadata});
        Self {
            host: host.clone(),
            identity,
            published: Status::of(object).unwrap_or_default(),
            has_credentials: Status::has_credentials(object),
            last_error: None,
        }
    }

    fn name(&self) -> &str {
        self.identity.metadata()["name"].text()
    }

    /// The object as it is now. Another host may have written its status.
    pub async fn reload(&mut self) -> Value {
        loop {
            if let Ok(Some(live)) = self.host.cluster.api.get::<Value>(&reconciler_url(self.name())).await {
                self.published = Status::of(&live).unwrap_or_default();
                return live;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub async fn set_finalizer(&self, wanted: bool) -> Result<(), ApiError> {
        set_reconciler_finalizer(&self.host.cluster.api, &self.identity, wanted).await
    }

    /// Writes the status if it has changed. A failure is made up for by the next call.
    pub async fn publish(&mut self, status: &Status, State { ready, told }: &State) {
        let holds = if *ready { "True" } else { "False" };
        let before = self.published.conditions.first();
        let since = before.filter(|before| before.status == holds).map(|before| before.last_transition_time.clone());
        let new_reason = before.map_or("Running", |before| &before.reason) != told.reason;
        let condition = Condition {
            r#type: "Ready".into(),
            status: holds.into(),
            reason: told.reason.into(),
            message: told.message.clone(),
            observed_generation: status.observed_generation,
            last_transition_time: since.unwrap_or_else(|| format!("{:.0}", jiff::Timestamp::now())),
        };
        let status = Status { conditions: vec![condition], request: self.published.request.clone(), ..status.clone() };
        if status == self.published && !self.has_credentials {
            return;
        }
        match self.write(&status).await {
            Ok(()) => (self.published, self.has_credentials, self.last_error) = (status, false, None),
            Err(error) if self.last_error.replace(error.clone()).as_ref() == Some(&error) => return,
            Err(error) => return error!(reconciler = self.name(), "cannot write its status: {error}"),
        }
        if new_reason {
            let event = Event { warning: !ready, reason: told.reason.into(), message: told.message.clone() };
            self.host.cluster.events.record(MANAGER, &self.identity, &event);
        }
    }

    /// Replaces the status whole, but for a request that a command may have just put there.
    async fn write(&self, status: &Status) -> Result<(), ApiError> {
        let (api, url) = (&self.host.cluster.api, reconciler_url(self.name()));
        let mut attempts = 1..ATTEMPTS;
        while let Some(live) = api.get::<Value>(&url).await?.filter(|live| live.uid() == self.identity.uid()) {
            let mut stored = status.to_stored();
            if let Some(request) = live["status"].get("request") {
                stored["request"] = request.clone();
            }
            let patch = json!([
                {"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()},
                {"op": "add", "path": "/status", "value": stored},
            ]);
            match api.write(url.clone().segment("status"), MANAGER, WriteRequest::JsonPatch(&patch)).await {
                Err(error) if error.is_conflict() && attempts.next().is_some() => {}
                written => return written.map(drop),
            }
        }
        Ok(())
    }

    /// Releases the parents and then the Reconciler, trying until it works.
    pub async fn depart(&mut self, object: &Value, status: &Status) {
        // One that never ran has put its finalizer on nothing, and may lack the rights to look.
        let accepted = status.accepted_spec.as_ref().and_then(|spec| serde_json::to_value(spec).ok());
        let mut pause = Duration::from_secs(1);
        loop {
            let attempt = async {
                let by_spec = let_go_of(&self.host, self.name(), &object["spec"], &[]).await;
                match &accepted {
                    Some(accepted)
                        if by_spec.is_err()
                            || accepted["resource"]["namespaces"] != object["spec"]["resource"]["namespaces"] =>
                    {
                        let_go_of(&self.host, self.name(), accepted, &[]).await?;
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
            self.publish(status, &State { ready: false, told: Fault { reason: "ReleaseFailed", message } }).await;
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(60));
            if self
                .host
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
