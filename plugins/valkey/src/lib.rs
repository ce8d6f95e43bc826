//! Replicated Valkey. It picks the primary, labels it for the Service, fails over, and upgrades one pod at a time.

mod election;
mod server;
mod workloads;

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use election::{Choice, choose};
use serde::Deserialize;
use server::{Info, NO_ONE, NOWHERE, PORT, Server};
use trimtab_sdk::{Condition, Context, Dependent, Error, Eviction, Object, Output, Patch, Result, Value, json};

const ROLE: &str = "examples.trimtab.dev/role";
/// With fewer, no pod can be upgraded while writes go on.
const MIN_REPLICAS: u64 = 3;
const MAX_REPLICAS: u64 = 9;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Spec {
    /// An image of Valkey.
    image: String,
    /// The size of each volume, such as 10Gi. It cannot change.
    storage: String,
    /// How many servers, the primary included. From 3 to 9 run, and none that has joined is removed.
    replicas: u64,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
struct Status {
    /// The pod that takes writes.
    primary: String,
    /// The pods that may have confirmed a write. A failover needs an answer from each but the primary.
    members: Vec<String>,
}

fn reconcile(cx: &Context, valkey: Object<Spec, Status>) -> Result<Output> {
    let (name, spec, mut status) = (&valkey.metadata.name, &valkey.spec, valkey.status.unwrap_or_default());
    let set: Value = cx.get(("apps/v1", "StatefulSet"), None, name)?.unwrap_or_default();
    // A member may be the only replica that has a confirmed write. Without a status, any pod may be one.
    let joined = status.members.iter().filter_map(|pod| pod.rsplit('-').next()?.parse::<u64>().ok());
    let joined = joined.max().map(|ordinal| ordinal + 1).or(set["spec"]["replicas"].as_u64());
    let replicas = spec.replicas.clamp(MIN_REPLICAS, MAX_REPLICAS).max(joined.unwrap_or(0));
    if replicas != spec.replicas {
        cx.warning("ReplicasAdjusted", &format!("it runs {replicas}: 3 to 9, and each that has joined"));
    }
    let secret: Value = cx.get(("v1", "Secret"), None, name)?.unwrap_or_default();
    let password = match secret["data"]["password"].as_str() {
        Some(stored) => String::from_utf8(STANDARD.decode(stored)?)?,
        None if set.is_null() => cx.random(24).iter().map(|byte| format!("{byte:02x}")).collect(),
        None => return Err(Error::new("PasswordLost", format!("the servers exist, but Secret/{name} is empty"))),
    };
    let mut servers = Vec::new();
    for pod_name in (0..replicas).map(|ordinal| format!("{name}-{ordinal}")) {
        let pod: Option<Value> = cx.get(("v1", "Pod"), None, &pod_name)?;
        let pod =
            pod.filter(|pod| !set.is_null() && pod["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"]);
        servers.push(Server::look_at(cx, pod_name, pod.unwrap_or_default(), &password));
    }

    let trouble = replicate(cx, &mut servers, &mut status).unwrap_or_else(|error| Some(error.to_string()));
    // The old primary loses its label first, and is upgraded last.
    servers.sort_by_key(|server| server.name == status.primary);
    let outdated = outdated(&set, &servers, trouble.is_none());
    let ready = match (trouble, outdated) {
        (Some(why), _) => Condition::new("Ready", false, "NotReplicating", why),
        (_, Some(server)) => Condition::new("Ready", false, "Upgrading", format!("{} is next", server.name)),
        _ if !is_observed(&set) => Condition::new("Ready", false, "Upgrading", "the StatefulSet has changed"),
        _ => Condition::new("Ready", true, "Replicating", ""),
    };
    // A server can hang with no change to its pod.
    cx.requeue_after(Duration::from_secs(if ready.is_true() { 2 } else { 1 }));
    cx.set_status(json!({"primary": status.primary, "members": status.members, "conditions": [ready]}))?;

    let label = |server: &Server| {
        let role = if server.name == status.primary { "primary" } else { "replica" };
        Patch::of(&server.pod, json!({"metadata": {"labels": {ROLE: role}}}))
    };
    let labels = servers.iter().filter(|server| !server.pod.is_null()).map(label).collect::<Result<Vec<_>>>()?;
    Output::new()
        .with(Dependent::new(workloads::secret(name, &password))?.ignore_field_drift("data.password"))?
        .with(Dependent::new(workloads::servers(name, spec, replicas))?.after(("v1", "Secret"), name))?
        .with_all(workloads::around_servers(name))?
        .with_all(labels)?
        .with_all(outdated.map(|server| Eviction::of(&server.pod)).transpose()?)
}

/// Takes the next steps towards one primary that all others follow, and says what is still amiss.
fn replicate(cx: &Context, servers: &mut [Server], status: &mut Status) -> Result<Option<String>> {
    let is_member = |server: &Server| status.members.is_empty() || status.members.contains(&server.name);
    servers.sort_by_key(|server| !is_member(server));
    let members = servers.iter().filter(|server| is_member(server)).count();
    let elect = |servers: &[Server]| {
        let infos = Vec::from_iter(servers[..members].iter().map(|server| server.info.as_ref()));
        choose(&infos, servers[..members].iter().position(|server| server.name == status.primary))
    };
    if let Choice::Promote(_) = elect(servers) {
        // Once no replica follows it, the old primary can confirm no more writes. Only then are the offsets final.
        let follows = |info: &Info| !info.is_primary() && !info.follows(NOWHERE);
        let mut followers = servers.iter_mut().filter(|server| server.info.as_ref().is_some_and(follows));
        followers.try_for_each(|server| server.follow(NOWHERE))?;
    }
    let primary = match elect(servers) {
        Choice::Wait(why) => return Ok(Some(why.into())),
        Choice::Keep(index) => index,
        Choice::Promote(index) => {
            servers[index].follow(NO_ONE)?;
            cx.event("Promoted", &format!("{} is the primary", servers[index].name));
            index
        }
    };
    let (name, address) = (servers[primary].name.clone(), servers[primary].address().to_owned());
    let id = servers[primary].info.as_ref().map(|info| info.id.clone()).unwrap_or_default();
    let joined = servers.iter().filter(|server| is_member(server) || server.info.is_some());
    let joined = Vec::from_iter(joined.map(|server| server.name.clone()));
    if name != status.primary || joined.len() != status.members.len() {
        // A primary takes no writes without a replica, and gets one only once the status names both.
        *status = Status { primary: name, members: joined };
        cx.requeue_after(Duration::ZERO);
        return Ok(Some("the members or their primary have changed".into()));
    }
    let mut behind = Vec::new();
    for server in servers.iter_mut().filter(|server| server.name != name) {
        if server.info.as_ref().is_some_and(|info| !info.follows([&address, PORT])) {
            server.follow([&address, PORT]).unwrap_or_else(|error| cx.warning("NotFollowing", &error.to_string()));
        }
        if !server.info.as_ref().is_some_and(|info| info.is_linked && info.id == id) {
            behind.push(format!("{} is not in sync{}", server.name, server.error));
        }
    }
    Ok(Some(behind.join("; ")).filter(|behind| !behind.is_empty()))
}

fn is_observed(set: &Value) -> bool {
    set["status"]["observedGeneration"] == set["metadata"]["generation"]
}

/// The pod to evict. One that does not run can always go, or a broken image could never be replaced.
fn outdated<'s>(set: &Value, servers: &'s [Server<'s>], all_in_sync: bool) -> Option<&'s Server<'s>> {
    let is_going = |server: &Server| server.pod["metadata"]["deletionTimestamp"].is_string();
    let may_lose_one = all_in_sync && !servers.iter().any(is_going);
    servers.iter().filter(|server| is_observed(set) && !server.pod.is_null() && !is_going(server)).find(|server| {
        server.pod["metadata"]["labels"]["controller-revision-hash"] != set["status"]["updateRevision"]
            && (may_lose_one || !server.is_running())
    })
}

trimtab_sdk::export!(reconcile);

#[test]
fn the_crd_is_current() -> Result<()> {
    trimtab_sdk::Crd::new::<Spec, Status>(("examples.trimtab.dev/v1", "Valkey"), "valkeys")
        .keep_in("../../examples/valkey/crd.yaml")
}
