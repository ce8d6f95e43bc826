//! The floor: one list, and then only the three applies that each Bundle needs. It watches nothing.

use anyhow::Result;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use trimtab_plan::Object;

use crate::cluster::{BUNDLES, Client, collection};

pub async fn write_all() -> Result<()> {
    let client = Client(kube::Client::try_default().await?);
    let bundles: Value = serde_json::from_str(&client.get(BUNDLES).await?)?;
    stream::iter(bundles["items"].items())
        .map(|bundle| write(&client, bundle))
        .buffer_unordered(16)
        .try_collect::<()>()
        .await?;
    std::future::pending().await
}

async fn write(client: &Client, bundle: &Value) -> Result<()> {
    let apply = async |object: Value, subresource: &str| {
        let url =
            format!("{}/{}{subresource}?fieldManager=bench", collection(&object), object.metadata()["name"].text());
        client.write("PATCH", &url, "application/apply-patch+yaml", &object).await
    };
    let (metadata, objects) = (bundle.metadata(), bundle["spec"]["objects"].items());
    let owner = json!({"apiVersion": bundle["apiVersion"], "kind": "Bundle", "name": metadata["name"], "uid": metadata["uid"], "controller": true});
    let dependents = objects.iter().cloned().map(|mut object| {
        object["metadata"]["namespace"] = metadata["namespace"].clone();
        object["metadata"]["ownerReferences"] = json!([owner]);
        apply(object, "")
    });
    try_join_all(dependents).await?;
    let identity = json!({"namespace": metadata["namespace"], "name": metadata["name"]});
    apply(json!({"apiVersion": bundle["apiVersion"], "kind": "Bundle", "metadata": identity, "status": {"objects": objects.len()}}), "/status").await
}
