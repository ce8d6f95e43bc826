//! The Bundle operator in native kube-rs. Its one argument, if any, is the namespace to watch.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::core::NamespaceResourceScope;
use kube::runtime::controller::{Action, Config};
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const NAME: &str = "bench";

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize)]
#[kube(
    group = "examples.trimtab.dev",
    version = "v1",
    kind = "Bundle",
    namespaced,
    status = "BundleStatus",
    schema = "disabled"
)]
struct BundleSpec {
    objects: Vec<DynamicObject>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct BundleStatus {
    objects: usize,
}

async fn reconcile(bundle: Arc<Bundle>, client: Arc<Client>) -> kube::Result<Action> {
    let (namespace, apply) = (bundle.namespace().unwrap_or_default(), PatchParams::apply(NAME).force());
    for mut object in bundle.spec.objects.iter().cloned() {
        let Some(kind) = object.types.as_ref().and_then(|types| GroupVersionKind::try_from(types).ok()) else {
            continue;
        };
        object.labels_mut().insert(MANAGED_BY.into(), NAME.into());
        object.owner_references_mut().extend(bundle.controller_owner_ref(&()));
        let api = Api::<DynamicObject>::namespaced_with((*client).clone(), &namespace, &ApiResource::from_gvk(&kind));
        api.patch(&object.name_any(), &apply, &Patch::Apply(&object)).await?;
    }
    let objects = bundle.spec.objects.len();
    if bundle.status.as_ref().is_none_or(|status| status.objects != objects) {
        let status = json!({"apiVersion": "examples.trimtab.dev/v1", "kind": "Bundle", "status": {"objects": objects}});
        Api::<Bundle>::namespaced((*client).clone(), &namespace)
            .patch_status(&bundle.name_any(), &apply, &Patch::Apply(status))
            .await?;
    }
    Ok(Action::await_change())
}

fn watched<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(client: &Client) -> Api<K> {
    std::env::args()
        .nth(1)
        .map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), &namespace))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = Client::try_default().await?;
    let ours = watcher::Config::default().labels(&format!("{MANAGED_BY}={NAME}"));
    Controller::new(watched::<Bundle>(&client), watcher::Config::default())
        .owns(watched::<Deployment>(&client), ours.clone())
        .owns(watched::<ConfigMap>(&client), ours)
        .with_config(Config::default().concurrency(16))
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(1)), Arc::new(client))
        .for_each(async |result| _ = result.inspect_err(|error| eprintln!("{error}")))
        .await;
    Ok(())
}
