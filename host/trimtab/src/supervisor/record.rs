//! What a host must still know of a Reconciler after a restart, and has no status for.
//!
//! A record is an annotation on a Lease that no one holds, since every host has the right to Leases. Without that right
//! it is a file in the cache. Every later release must read this form.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::info;
use trimtab_cluster::{ApiError, COMMON_NAMESPACE, Leases, Territory, WriteRequest};
use trimtab_contract::digest;
use trimtab_controller::RecentLosses;
use trimtab_plan::Object;

use super::scope::Scope;
use super::shared::Shared;

/// Its value is the Reconciler's name.
const LABEL: &str = "trimtab.dev/record-of";
const ANNOTATION: &str = "state.trimtab.dev/record-v1";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Record {
    /// Hosts with no parent in common may run Reconcilers of one name, and each has a record of its own.
    pub territory: Territory,
    /// As in `0-of-1`.
    pub shard: String,
    /// Those that a file's host last ran. There are two during a rollout.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<Scope>,
    /// A digest of the plugin that a file's host last gave to all parents, and of the rules for its dependents.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub plugin: String,
    #[serde(skip_serializing_if = "RecentLosses::is_empty")]
    pub losses: RecentLosses,
}

#[derive(Clone)]
pub struct Stored {
    pub record: Record,
    /// Null for the file.
    lease: Value,
}

pub struct Records {
    shared: Arc<Shared>,
    reconciler: String,
    file: PathBuf,
}

impl Records {
    pub fn new(shared: &Arc<Shared>, reconciler: &str) -> Self {
        let file = super::last_run::path(shared, reconciler).with_extension("record");
        Self { shared: shared.clone(), reconciler: reconciler.into(), file }
    }

    fn namespaces(&self) -> Vec<&str> {
        let mut namespaces = vec![&*self.shared.claims.host_namespace, COMMON_NAMESPACE];
        namespaces.dedup();
        namespaces
    }

    /// Those of all hosts and shards.
    pub async fn read(&self) -> Result<Vec<Stored>, ApiError> {
        let (mut found, selector) = (Vec::new(), format!("{LABEL}={}", self.reconciler));
        for namespace in self.namespaces() {
            let open = |lease: Value| {
                Some(Stored { record: serde_json::from_str(lease.annotation(ANNOTATION)?).ok()?, lease })
            };
            let url = Leases::url(namespace, "").query("labelSelector", &selector);
            match self.shared.cluster.api.list(&url, true, open).await {
                Err(error) if error.is_final() => {}
                listed => found.extend(listed?),
            }
        }
        if found.is_empty() {
            let record = std::fs::read(&self.file).ok().and_then(|json| serde_json::from_slice(&json).ok());
            found.extend(record.map(|record| Stored { record, lease: Value::Null }));
        }
        Ok(found)
    }

    pub async fn write(&self, record: Record) -> Result<Stored, ApiError> {
        let (json, key) =
            (json!(record).to_string(), digest(json!([record.territory, record.shard]).to_string().as_bytes()));
        let name = format!("trimtab-record-{}", &key.trim_start_matches("sha256:")[..20]);
        let metadata = json!({"name": name, "labels": {LABEL: self.reconciler}, "annotations": {ANNOTATION: json}});
        let body = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
        let mut refusal = String::new();
        for namespace in self.namespaces() {
            let request = WriteRequest::Apply { body: &body, force: true };
            match self.shared.cluster.api.write(Leases::url(namespace, &name), "trimtab", request).await {
                Err(error) if error.is_final() => refusal = error.to_string(),
                written => {
                    let lease = written?.object()?;
                    let _ = std::fs::remove_file(&self.file);
                    return Ok(Stored { record, lease });
                }
            }
        }
        if !self.file.exists() {
            info!(reconciler = self.reconciler, "its record is only in the cache: {refusal}");
        }
        let next = self.file.with_extension("next");
        let _ = std::fs::write(&next, json).and_then(|()| std::fs::rename(&next, &self.file));
        Ok(Stored { record, lease: Value::Null })
    }

    pub async fn remove(&self, Stored { lease, .. }: &Stored) -> Result<(), ApiError> {
        if lease.is_null() {
            let _ = std::fs::remove_file(&self.file);
            return Ok(());
        }
        let url = Leases::url(lease.metadata()["namespace"].text(), lease.metadata()["name"].text());
        let removed =
            self.shared.cluster.api.write(url, "trimtab", WriteRequest::Delete { live: lease, orphan: false });
        removed
            .await
            .map(drop)
            .or_else(|error| if error.is_final() || error.is_conflict() { Ok(()) } else { Err(error) })
    }
}

impl Stored {
    pub fn is_in_place_of(&self, other: &Self) -> bool {
        ["namespace", "name"].iter().all(|key| self.lease.metadata()[key] == other.lease.metadata()[key])
    }
}
