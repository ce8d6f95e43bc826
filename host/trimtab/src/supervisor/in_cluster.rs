//! Runs the Reconcilers in the cluster as they come and go.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tracing::warn;
use trimtab_cluster::{Filter, Listener, WatchSet};
use trimtab_plan::{KindInfo, Object};
use trimtab_spec::API_VERSION;

use super::handle::ReconcilerHandle;
use super::reconcilers::Supervisor;
use super::wanted::Wanted;

pub const NO_CRD: &str = "the cluster has no Reconciler CRD; `trimtab manifests | kubectl apply -f -` installs it";

pub async fn run_in_cluster(supervisor: &Arc<Supervisor>) -> Result<()> {
    let reconcilers =
        supervisor.shared.cluster.watches.open(&reconciler_kind(supervisor).await?, None, Filter::EVERYTHING);
    let changed = Arc::new(Notify::new());
    let notify = changed.clone();
    let listener: Arc<Listener> = Arc::new(move |_| notify.notify_one());
    reconcilers.listen(&listener);
    reconcilers.started().await;
    let mut uids = HashMap::new();
    loop {
        hand_over(supervisor, &reconcilers, &mut uids);
        *supervisor.has_reconcilers.lock() = reconcilers.failure(None).is_none();
        let _ = tokio::time::timeout(Duration::from_secs(10), changed.notified()).await;
    }
}

async fn reconciler_kind(supervisor: &Supervisor) -> Result<Arc<KindInfo>> {
    let discovery = &supervisor.shared.cluster.discovery;
    let (mut changes, mut told) = (discovery.changes(), false);
    loop {
        if let Some(info) = discovery.kinds(&[(API_VERSION, "Reconciler")]).await?.pop().flatten() {
            return Ok(info);
        }
        if !std::mem::replace(&mut told, true) {
            warn!("waiting: {NO_CRD}");
        }
        changes.changed().await?;
    }
}

fn hand_over(supervisor: &Arc<Supervisor>, reconcilers: &WatchSet, uids: &mut HashMap<String, Box<str>>) {
    let mut handles = supervisor.handles.lock();
    let (mut previous, previous_uids) = (std::mem::take(&mut *handles), std::mem::take(uids));
    for (cached, object) in
        reconcilers.list(None).into_iter().filter_map(|cached| Some((cached.clone(), cached.value()?)))
    {
        let name = cached.key.name.to_string();
        if !supervisor.shared.options.selector.matches(|key| cached.label(key)) {
            previous.remove(&name).inspect(|handle| handle.want(Wanted::Elsewhere));
            continue;
        }
        let wanted = Wanted::FromCluster(essentials(&object).into());
        let same = previous_uids.get(&name) == Some(&cached.uid);
        let handle = same.then(|| previous.remove(&name)).flatten();
        let handle = handle.unwrap_or_else(|| {
            ReconcilerHandle::start(&supervisor.shared, &name, wanted.clone(), Some(&object), false)
        });
        handle.want(wanted);
        handle.object.send_if_modified(|known| {
            known.resource_version() != object.resource_version() && {
                *known = object.into();
                true
            }
        });
        uids.insert(name.clone(), cached.uid.clone());
        handles.insert(name, handle);
    }
    previous.values().for_each(|removed| removed.want(Wanted::Removed));
}

fn essentials(object: &Value) -> Value {
    let kept = ["name", "uid", "generation", "labels", "annotations", "deletionTimestamp"];
    let metadata: Value = kept.into_iter().map(|key| (key, object.metadata()[key].clone())).collect();
    json!({"metadata": metadata, "spec": object["spec"], "status": {"request": object["status"]["request"]}})
}
