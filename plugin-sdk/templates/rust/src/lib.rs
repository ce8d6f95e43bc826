use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_sdk::{Context, Object, Output, Result, json};

#[derive(Deserialize, JsonSchema)]
struct Spec {
    /// Whom to greet.
    who: String,
}

#[derive(Serialize, JsonSchema)]
struct Status {
    greeting: String,
}

/// Returns all the objects that should exist for one parent.
fn reconcile(cx: &Context, parent: Object<Spec>) -> Result<Output> {
    let greeting = format!("Hello, {}!", parent.spec.who);
    cx.set_status(Status { greeting: greeting.clone() })?;
    Output::new().with(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": parent.metadata.name},
        "data": {"greeting": greeting},
    }))
}

trimtab_sdk::export!(reconcile);
trimtab_sdk::crd!(Spec, Status);

#[test]
fn greets_by_name() -> Result<()> {
    let scene = trimtab_sdk::testing::Scene::new(json!({"metadata": {"name": "a"}, "spec": {"who": "you"}}));
    assert_eq!(scene.call(reconcile)?.object("ConfigMap", "a")["data"]["greeting"], "Hello, you!");
    Ok(())
}
