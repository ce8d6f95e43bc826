//! The floors: one list, and then only the three applies that each Bundle needs.

use anyhow::Result;
use futures::future::{try_join, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use trimtab_plan::{Object, marks};

use crate::cluster::{BUNDLES, Client, Watch, collection};

#[derive(Clone, Copy, PartialEq)]
pub enum Floor {
    Bare,
    /// What trimtab's rules ask of the server: its marks, its conditions and its watches, whose events are dropped.
    Marked,
}

pub async fn write_all(floor: Floor) -> Result<()> {
    let client = Client(kube::Client::try_default().await?);
    let bundles: Value = serde_json::from_str(&client.get(BUNDLES).await?)?;
    let watched =
        [BUNDLES, "/api/v1/configmaps", "/apis/apps/v1/deployments"].into_iter().filter(|_| floor == Floor::Marked);
    let watches = try_join_all(watched.map(|collection| client.watch(collection))).await?.into_iter().map(drain);
    let writes =
        stream::iter(bundles["items"].items()).map(|bundle| write(&client, bundle, floor)).buffer_unordered(16);
    try_join(try_join_all(watches), writes.try_collect::<()>()).await?;
    std::future::pending().await
}

async fn drain(mut watch: Watch) -> Result<()> {
    loop {
        watch.next().await?;
    }
}

async fn write(client: &Client, bundle: &Value, floor: Floor) -> Result<()> {
    let apply = async |object: Value, subresource: &str| {
        let url =
            format!("{}/{}{subresource}?fieldManager=bench", collection(&object), object.metadata()["name"].text());
        // As trimtab spells it, which the server parses faster. No string here has a brace before a quote.
        let body = object.to_string().replace("{\"", "{\n\"");
        client.send_text("PATCH", &url, "application/apply-patch+yaml", body).await?.collect_bytes().await?;
        anyhow::Ok(())
    };
    let (metadata, objects) = (bundle.metadata(), bundle["spec"]["objects"].items());
    let owner = json!({"apiVersion": bundle["apiVersion"], "kind": "Bundle", "name": metadata["name"], "uid": metadata["uid"], "controller": true});
    let dependents = objects.iter().cloned().map(|mut object| {
        object["metadata"]["namespace"] = metadata["namespace"].clone();
        object["metadata"]["ownerReferences"] = json!([owner]);
        if floor == Floor::Marked {
            mark(&mut object["metadata"]);
        }
        apply(object, "")
    });
    try_join_all(dependents).await?;
    let identity = json!({"namespace": metadata["namespace"], "name": metadata["name"]});
    let mut parent = json!({"apiVersion": bundle["apiVersion"], "kind": "Bundle", "metadata": identity, "status": {"objects": objects.len()}});
    if floor == Floor::Marked {
        parent["status"]["conditions"] = conditions(metadata);
    }
    apply(parent, "/status").await
}

fn mark(metadata: &mut Value) {
    let parent = format!("Bundle.examples.trimtab.dev/{}/{}", metadata["namespace"].text(), metadata["name"].text());
    metadata["labels"] = json!({marks::RECONCILER: "r0"});
    metadata["annotations"] = json!({marks::PARENT: parent, "state.trimtab.dev/v1": json!({"digest": "x".repeat(24), "secrets": false, "after": []}).to_string()});
    metadata["ownerReferences"][0]["blockOwnerDeletion"] = true.into();
}

fn conditions(metadata: &Value) -> Value {
    let unready = format!("Deployment/{} has replicas that are not ready", metadata["name"].text());
    let condition = |[kind, status, reason, message]: [&str; 4]| {
        json!({"type": kind, "status": status, "reason": reason, "message": message,
            "observedGeneration": metadata["generation"], "lastTransitionTime": metadata["creationTimestamp"]})
    };
    let all = [
        ["Synced", "True", "Synced", ""],
        ["Ready", "False", "DependentsNotReady", &unready],
        ["Drifted", "False", "NoDrift", ""],
    ];
    all.into_iter().map(condition).collect()
}
