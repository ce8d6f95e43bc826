//! Runs the Reconcilers in the cluster as they come and go.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tracing::warn;
use trimtab_plan::{KindInfo, Object};

use super::Host;
use super::runner::{Runner, Wanted};
use crate::cluster::{Filter, Listener, WatchSet};
use crate::spec::API_VERSION;

pub const NO_CRD: &str = "the cluster has no Reconciler CRD; `trimtab manifests | kubectl apply -f -` installs it";

pub async fn run_in_cluster(host: &Arc<Host>) -> Result<()> {
    let reconcilers = host.cluster.watches.open(&reconciler_kind(host).await?, None, Filter::EVERYTHING);
    let changed = Arc::new(Notify::new());
    let notify = changed.clone();
    let listener: Arc<Listener> = Arc::new(move |_| notify.notify_one());
    reconcilers.listen(&listener);
    reconcilers.started().await;
    let mut uids = HashMap::new();
    loop {
        hand_over(host, &reconcilers, &mut uids);
        *host.has_reconcilers.lock() = reconcilers.failure(None).is_none();
        let _ = tokio::time::timeout(Duration::from_secs(10), changed.notified()).await;
    }
}

async fn reconciler_kind(host: &Host) -> Result<Arc<KindInfo>> {
    let catalog = &host.cluster.catalog;
    let (mut changes, mut told) = (catalog.changes(), false);
    loop {
        if let Some(info) = catalog.kinds(&[(API_VERSION, "Reconciler")]).await?.pop().flatten() {
            return Ok(info);
        }
        if !std::mem::replace(&mut told, true) {
            warn!("waiting: {NO_CRD}");
        }
        changes.changed().await?;
    }
}

fn hand_over(host: &Arc<Host>, reconcilers: &WatchSet, uids: &mut HashMap<String, Box<str>>) {
    let mut runners = host.runners.lock();
    let (mut previous, previous_uids) = (std::mem::take(&mut *runners), std::mem::take(uids));
    for (cached, object) in
        reconcilers.list(None).into_iter().filter_map(|cached| Some((cached.clone(), cached.value()?)))
    {
        let name = cached.key.name.to_string();
        if !host.options.selector.matches(|key| cached.label(key)) {
            previous.remove(&name).inspect(|runner| runner.want(Wanted::Elsewhere));
            continue;
        }
        let wanted = Wanted::FromCluster(essentials(&object).into());
        let same = previous_uids.get(&name) == Some(&cached.uid);
        let runner = same.then(|| previous.remove(&name)).flatten();
        let runner = runner.unwrap_or_else(|| Runner::start(host, &name, wanted.clone(), Some(&object), false));
        runner.want(wanted);
        runner.object.send_if_modified(|known| {
            known.resource_version() != object.resource_version() && {
                *known = object.into();
                true
            }
        });
        uids.insert(name.clone(), cached.uid.clone());
        runners.insert(name, runner);
    }
    previous.values().for_each(|removed| removed.want(Wanted::Removed));
}

fn essentials(object: &Value) -> Value {
    let kept = ["name", "uid", "generation", "labels", "annotations", "deletionTimestamp"];
    let metadata: Value = kept.into_iter().map(|key| (key, object.metadata()[key].clone())).collect();
    json!({"metadata": metadata, "spec": object["spec"], "status": {"request": object["status"]["request"]}})
}
