use trimtab_sdk::{Context, Object, Output, Result, json};

#[derive(serde::Deserialize)]
struct Spec {
    who: String,
}

/// Returns all the objects that should exist for one parent.
fn reconcile(cx: &Context, parent: Object<Spec>) -> Result<Output> {
    let greeting = format!("Hello, {}!", parent.spec.who);
    cx.set_status(json!({"greeting": greeting}))?;
    Output::new().with(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": parent.metadata.name},
        "data": {"greeting": greeting},
    }))
}

trimtab_sdk::export!(reconcile);

#[test]
fn greets_by_name() -> Result<()> {
    let scene = trimtab_sdk::testing::Scene::new(json!({"metadata": {"name": "a"}, "spec": {"who": "you"}}));
    assert_eq!(scene.call(reconcile)?.object("ConfigMap", "a")["data"]["greeting"], "Hello, you!");
    Ok(())
}
