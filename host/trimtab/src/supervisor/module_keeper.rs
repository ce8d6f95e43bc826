//! Keeps in the cluster the modules and assets that a Reconciler's status names, for a host that starts with an empty cache.
//!
//! Reconcilers with the same module share its pieces. Each is an owner of them, and marks them with a label.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tracing::{debug, warn};
use trimtab_cluster::{ApiError, MAX_ATTEMPTS, Url, WriteRequest};
use trimtab_plan::{Backoff, Object};
use trimtab_plugins::kept;
use trimtab_spec::{API_VERSION, Location, Status};

use super::shared::Shared;
use super::status_writer::reconciler_url;

const MANAGER: &str = "trimtab-modules";
/// The longest is also how soon a piece that was deleted is made again.
const PAUSES: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(300) };

/// The running one comes first.
fn needed_by(object: &Value) -> Result<Vec<Location>> {
    let Status { plugin, previous, candidate, .. } = Status::of(object)?;
    let named = [plugin, previous, candidate.map(|candidate| candidate.module)];
    Ok(named.into_iter().flatten().flat_map(|record| record.files()).filter(kept::is_needed_for).collect())
}

#[derive(Clone)]
pub struct ModuleKeeper {
    shared: Arc<Shared>,
    namespace: String,
    /// The owner reference to the Reconciler.
    owner: Value,
    /// Why a module is not kept.
    trouble: Arc<Mutex<Option<String>>>,
}

impl ModuleKeeper {
    pub fn new(shared: &Arc<Shared>, object: &Value) -> Option<Self> {
        let (namespace, name) = (shared.loader.host_namespace()?.to_owned(), &object.metadata()["name"]);
        let owner = json!({"apiVersion": API_VERSION, "kind": "Reconciler", "name": name, "uid": object.uid()});
        Some(Self { shared: shared.clone(), namespace, owner, trouble: Arc::default() })
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Only for the host that writes the status.
    pub async fn follow(self, mut objects: watch::Receiver<Arc<Value>>) -> Infallible {
        let mut failures = 0;
        loop {
            let seen = needed_by(&objects.borrow_and_update()).ok();
            let mut outcome = Box::pin(self.bring_up_to_date()).await;
            for _ in 1..MAX_ATTEMPTS {
                // Another Reconciler with the same module got to a piece first.
                if outcome.as_ref().is_err_and(|error| error.downcast_ref().and_then(ApiError::code) == Some(409)) {
                    outcome = Box::pin(self.bring_up_to_date()).await;
                }
            }
            let trouble = outcome.err().map(|error| format!("{error:#}"));
            if std::mem::replace(&mut *self.trouble.lock(), trouble.clone()) != trouble {
                trouble.iter().for_each(|trouble| warn!(reconciler = self.name(), "{trouble}"));
            }
            let pause = if trouble.is_some() { PAUSES.pause(failures) } else { PAUSES.longest };
            failures = if trouble.is_some() { failures + 1 } else { 0 };
            let changed = async { objects.wait_for(|object| needed_by(object).ok() != seen).await.is_ok() };
            // The sender goes when the host exits.
            if tokio::time::timeout(pause, changed).await == Ok(false) {
                std::future::pending::<()>().await;
            }
        }
    }

    /// What this leaves, the garbage collector removes.
    pub async fn remove_all(&self) {
        let remove = async {
            for piece in self.pieces().await?.values() {
                self.let_go(piece).await?;
            }
            Ok::<_, ApiError>(())
        };
        remove.await.unwrap_or_else(|error| debug!(reconciler = self.name(), "cannot remove its modules: {error}"));
    }

    async fn bring_up_to_date(&self) -> Result<()> {
        let failed = || format!("its modules are not kept in {}, so a new pod may not find them", self.namespace);
        // The watch may be behind, and a module that is removed in error is lost.
        let live = self.shared.cluster.api.get::<Value>(&reconciler_url(self.name())).await.with_context(failed)?;
        let Some(live) = live.filter(|live| self.owner["uid"] == live.uid()) else { return Ok(()) };
        let needed = needed_by(&live).with_context(failed)?;
        let mut pieces = match self.pieces().await {
            Err(error) if needed.is_empty() && error.code() == Some(403) => return Ok(()),
            pieces => pieces.with_context(failed)?,
        };
        let mut outcome = Ok(());
        for file in &needed {
            let count = pieces.get(&kept::name(&file.sha256, 0)).and_then(kept::count);
            let has_all = |count| (0..count).all(|index| pieces.contains_key(&kept::name(&file.sha256, index)));
            if !count.is_some_and(has_all) {
                let failed =
                    || format!("{} is not kept in {}, so a new pod may not find it", file.sha256, self.namespace);
                outcome = outcome.and(self.keep(file).await.with_context(failed));
            }
        }
        pieces.retain(|name, _| {
            let index = name.rsplit('-').next().and_then(|index| index.parse().ok()).unwrap_or_default();
            !needed.iter().any(|file| kept::name(&file.sha256, index) == *name)
        });
        for piece in pieces.values() {
            outcome = outcome.and(self.let_go(piece).await.context("cannot remove a module that it no longer needs"));
        }
        outcome
    }

    /// The metadata of this Reconciler's pieces, by name.
    async fn pieces(&self) -> Result<BTreeMap<String, Value>, ApiError> {
        let named = |piece: Value| Some((piece.metadata()["name"].text().to_owned(), piece));
        let url = self.url("").query("labelSelector", &self.label());
        Ok(self.shared.cluster.api.list(&url, true, named).await?.into_iter().collect())
    }

    async fn keep(&self, file: &Location) -> Result<()> {
        let wasm = self.shared.loader.bytes_of(file).await?;
        ensure!(
            wasm.len() <= kept::MAX_BYTES,
            "it is larger than {}Mi; serve it from a registry",
            kept::MAX_BYTES >> 20
        );
        let chunks = wasm.chunks(kept::PIECE_BYTES);
        let count = chunks.len();
        for (index, bytes) in chunks.enumerate() {
            self.keep_piece(kept::name(&file.sha256, index), count, bytes.to_vec()).await?;
        }
        Ok(())
    }

    async fn keep_piece(&self, name: String, count: usize, bytes: Vec<u8>) -> Result<()> {
        let live = self.shared.cluster.api.get::<Value>(&self.url(&name)).await?;
        match live {
            Some(live) if kept::count(&live) == Some(count) && kept::unpack(&live).as_ref() == Some(&bytes) => {
                let owners = [self.other_owners(&live), vec![self.owner.clone()]].concat();
                return Ok(self.set_owners(&live, owners, "".into()).await?);
            }
            // Its data cannot be changed.
            Some(live) => self.write(&name, WriteRequest::Delete { live: &live, orphan: false }).await?,
            None => {}
        }
        let mut piece = tokio::task::spawn_blocking(move || kept::pack(&name, count, &bytes)).await?;
        piece["metadata"]["labels"] = json!({self.label(): ""});
        piece["metadata"]["ownerReferences"] = json!([self.owner]);
        Ok(self.write("", WriteRequest::Create { body: &piece, dry_run: false }).await?)
    }

    async fn let_go(&self, piece: &Value) -> Result<(), ApiError> {
        match self.other_owners(piece) {
            others if others.is_empty() => {
                self.write(piece.metadata()["name"].text(), WriteRequest::Delete { live: piece, orphan: false }).await
            }
            others => self.set_owners(piece, others, Value::Null).await,
        }
    }

    fn other_owners(&self, piece: &Value) -> Vec<Value> {
        let owners = piece.metadata()["ownerReferences"].items().iter();
        owners.filter(|owner| owner["uid"] != self.owner["uid"]).cloned().collect()
    }

    async fn set_owners(&self, piece: &Value, owners: Vec<Value>, label: Value) -> Result<(), ApiError> {
        let (version, labels) = (piece.resource_version(), json!({self.label(): label}));
        let patch = json!({"metadata": {"resourceVersion": version, "ownerReferences": owners, "labels": labels}});
        self.write(piece.metadata()["name"].text(), WriteRequest::MergePatch(&patch)).await
    }

    async fn write(&self, name: &str, request: WriteRequest<'_>) -> Result<(), ApiError> {
        self.shared.cluster.api.write(self.url(name), MANAGER, request).await.map(drop)
    }

    fn url(&self, name: &str) -> Url {
        kept::url(&self.namespace, name)
    }

    fn name(&self) -> &str {
        self.owner["name"].text()
    }

    fn label(&self) -> String {
        format!("modules.trimtab.dev/{}", self.owner["uid"].text())
    }
}
