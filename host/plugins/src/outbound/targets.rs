//! Finds the pod that a request names, as the server has it now, and checks that it descends from the parent.

use std::net::{IpAddr, SocketAddr};

use serde_json::Value;
use trimtab_cluster::{ApiError, Key, Url};
use trimtab_controller::Context;
use trimtab_plan::{Object, ObjectId, is_ours, text};
use trimtab_spec::is_dns_label;

/// A pod of a Deployment of another operator's resource has three above it.
const MAX_OWNERS: usize = 5;
/// Of a Service's ready pods, these many are checked for one that is the parent's.
const MAX_CANDIDATES: usize = 10;

pub enum Miss {
    NotGranted(String),
    Unreachable(String),
}

impl From<ApiError> for Miss {
    fn from(error: ApiError) -> Self {
        Self::Unreachable(error.to_string())
    }
}

pub struct Listener {
    pub pod: Key,
    pub address: SocketAddr,
    /// What its certificate must be for.
    pub server_name: String,
}

pub async fn port_of_pod(context: &Context, target: &str, port: u16) -> Result<Listener, Miss> {
    let pod = running_pod(context, target).await?;
    let name = match ["hostname", "subdomain"].map(|field| pod["spec"][field].as_str()) {
        [Some(host), Some(domain)] => format!("{host}.{domain}.{}.svc", pod.metadata()["namespace"].text()),
        _ => pod["status"]["podIP"].text().into(),
    };
    listener(&pod, port, name)
}

/// The host picks the pod itself, since a Service's address may lead anywhere.
pub async fn port_of_service(context: &Context, target: &str, port: u16) -> Result<Listener, Miss> {
    let service = descendant(context, "Service", "services", target).await?;
    let ObjectId { namespace, name, .. } = ObjectId::of(&service);
    let is_wanted = |one: &&Value| one["port"] == port && one["protocol"] == "TCP";
    let exposed = service["spec"]["ports"].items().iter().find(is_wanted);
    let labels = service["spec"]["selector"].members().map(|(key, value)| format!("{key}={}", value.text()));
    let selector = Vec::from_iter(labels).join(",");
    let Some(exposed) = exposed.filter(|_| !selector.is_empty() && service["spec"]["type"] != "ExternalName") else {
        return Err(Miss::NotGranted(format!("Service/{name} does not select pods on the port {port}")));
    };
    let is_ready = |pod: &Value| {
        let mut conditions = pod["status"]["conditions"].items().iter();
        !pod.is_terminating() && conditions.any(|one| one["type"] == "Ready" && one["status"] == "True")
    };
    let url = collection(&namespace, "pods").query("labelSelector", &selector);
    let pods = context.bound.cluster.api.list(&url, false, |pod| Some(pod).filter(is_ready)).await?;
    for pod in pods.iter().take(MAX_CANDIDATES) {
        if let Some(port) = target_port(pod, &exposed["targetPort"])
            && descends(context, pod, "Pod").await?
        {
            return listener(pod, port, format!("{name}.{namespace}.svc"));
        }
    }
    Err(Miss::Unreachable(format!("Service/{name} has no ready pod that descends from the parent")))
}

/// A pod that has ended keeps its address, which may be another's by now.
pub async fn running_pod(context: &Context, target: &str) -> Result<Value, Miss> {
    let pod = descendant(context, "Pod", "pods", target).await?;
    match pod["status"]["phase"] == "Running" {
        true => Ok(pod),
        false => Err(Miss::Unreachable(format!("Pod/{target} is not running"))),
    }
}

fn listener(pod: &Value, port: u16, server_name: String) -> Result<Listener, Miss> {
    let key = Key::of(&ObjectId::of(pod));
    if pod["spec"]["hostNetwork"] == true {
        return Err(Miss::NotGranted(format!("Pod/{} has hostNetwork, so its ports are the node's", key.name)));
    }
    match pod["status"]["podIP"].text().parse::<IpAddr>() {
        Ok(address) => Ok(Listener { pod: key, address: (address, port).into(), server_name }),
        Err(_) => Err(Miss::Unreachable(format!("Pod/{} has no address", key.name))),
    }
}

fn target_port(pod: &Value, wanted: &Value) -> Option<u16> {
    let mut ports = ["containers", "initContainers"]
        .into_iter()
        .flat_map(|list| pod["spec"][list].items())
        .flat_map(|container| container["ports"].items());
    let number =
        if wanted.is_string() { &ports.find(|port| port["name"] == *wanted)?["containerPort"] } else { wanted };
    number.as_u64()?.try_into().ok()
}

async fn descendant(context: &Context, kind: &str, plural: &str, target: &str) -> Result<Value, Miss> {
    let (namespace, name) = target.split_once('/').unwrap_or((context.parent.own_namespace().unwrap_or(""), target));
    if !(is_dns_label(namespace) && ObjectId::is_valid_segment(name)) {
        return Err(Miss::NotGranted(format!(
            "{} is not the name, or namespace/name, of a {kind}",
            text::line(target, 100)
        )));
    }
    let foreign = || Miss::NotGranted(format!("{kind}/{target} does not descend from the parent"));
    // Otherwise the two errors would tell what exists in other namespaces.
    let has_part_there = |id: &ObjectId| id.namespace == namespace;
    if !(has_part_there(&context.parent.id) || context.live.keys().any(has_part_there)) {
        return Err(foreign());
    }
    let found = context.bound.cluster.api.get(&collection(namespace, plural).segment(name)).await?;
    let found = found.ok_or_else(|| Miss::Unreachable(format!("{kind}/{target} does not exist")))?;
    if descends(context, &found, kind).await? { Ok(found) } else { Err(foreign()) }
}

/// Follows controller references up to the parent or one of its dependents.
async fn descends(context: &Context, object: &Value, kind: &str) -> Result<bool, Miss> {
    let (cluster, parent, namespace) = (&context.bound.cluster, &context.parent, object.metadata()["namespace"].text());
    let own = context.live.values().filter(|live| is_ours(context.policy(), parent, live)).chain([&parent.object]);
    // An owner is in the same namespace, or in none.
    let own = own.filter(|own| ["", namespace].contains(&own.metadata()["namespace"].text()));
    let own = Vec::from_iter(own.map(Object::uid));
    let controller = |object: &Value| {
        object.metadata()["ownerReferences"].items().iter().find(|owner| owner["controller"] == true).cloned()
    };
    if own.contains(&object.uid()) {
        return Ok(true);
    }
    let mut owner = controller(object);
    for _ in 0..MAX_OWNERS {
        let Some(reference) = owner.take() else { break };
        if own.contains(&reference["uid"].text()) {
            return Ok(true);
        }
        let info = cluster.discovery.kind_if_served(reference["apiVersion"].text(), reference["kind"].text()).await?;
        let name = reference["name"].text();
        let Some(info) = info.filter(|_| ObjectId::is_valid_segment(name)) else { break };
        let url = Url::object(&info, if info.namespaced { namespace } else { "" }, name);
        let unknown = |error| Miss::Unreachable(format!("cannot tell whose {kind} it is: {error}"));
        let found: Option<Value> = cluster.api.get(&url).await.map_err(unknown)?;
        owner = found.filter(|found| reference["uid"] == found.uid()).as_ref().and_then(controller);
    }
    Ok(false)
}

fn collection(namespace: &str, plural: &str) -> Url {
    Url::group("v1").segment("namespaces").segment(namespace).segment(plural)
}
