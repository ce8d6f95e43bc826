//! Finds the hosts that run in the cluster, by their Deployments.

use std::collections::BTreeMap;

use serde_json::Value;
use trimtab_cluster::{Api, ApiError, Url};
use trimtab_plan::Object;

use crate::manifests::Installation;
use crate::manifests::webhooks::{Address, Authority};

/// Those that run the cluster's Reconcilers, each with the address of its webhooks if it serves any.
pub async fn hosts(api: &Api) -> Result<BTreeMap<Installation, Option<Address>>, ApiError> {
    Ok(api.list(&Url::group("apps/v1").segment("deployments"), false, |one| host_of(&one)).await?.into_iter().collect())
}

/// Where modules are kept, if there is no doubt.
pub async fn host_namespace(api: &Api) -> Option<String> {
    let mut hosts = hosts(api).await.ok().filter(|hosts| hosts.len() == 1)?;
    hosts.pop_first().map(|(host, _)| host.namespace)
}

fn host_of(deployment: &Value) -> Option<(Installation, Option<Address>)> {
    let template = &deployment["spec"]["template"];
    let containers = template["spec"]["containers"].items();
    let container = containers.iter().find(|_| template.label("app.kubernetes.io/name") == Some("trimtab"))?;
    let arguments = Vec::from_iter(container["args"].items().iter().map(Object::text));
    let flag = |name: &str| arguments.iter().find_map(|one| one.strip_prefix(name)?.strip_prefix('='));
    let name = template["spec"]["serviceAccountName"].as_str().filter(|_| flag("--plugin-dir").is_some())?;
    let host = Installation { name: name.into(), namespace: deployment.metadata()["namespace"].text().into() };
    let address = flag("--webhook-listen").map(|_| Address {
        host: host.clone(),
        url: flag("--webhook-url").map(String::from),
        authority: if flag("--webhook-cert").is_some() { Authority::CertManager } else { Authority::Host },
    });
    Some((host, address))
}
