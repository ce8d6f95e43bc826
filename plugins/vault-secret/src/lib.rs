//! Keeps a Secret equal to an entry of Vault's KV version 2 engine. Any failure leaves the Secret as it is.

use std::collections::BTreeMap;

use trimtab_sdk::external::encode;
use trimtab_sdk::{Context, Error, Object, Output, Result, Value, json};

#[derive(serde::Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Spec {
    /// The entry's path under secret/<namespace>/, such as shop/database.
    path: String,
}

fn reconcile(cx: &Context, parent: Object<Spec>) -> Result<Output> {
    let (name, namespace) = (parent.metadata.name, parent.metadata.namespace.unwrap_or_default());
    let segments = Vec::from_iter([&*namespace].into_iter().chain(parent.spec.path.split('/')));
    // One token serves all namespaces, so the path must not lead out of this one's folder.
    if segments.iter().any(|segment| ["", ".", ".."].contains(segment)) {
        return Err(Error::terminal("InvalidPath", "spec.path must be names between slashes, such as shop/database"));
    }
    let path = Vec::from_iter(segments.iter().copied().map(encode)).join("/");
    let response = cx.endpoint("vault").http("GET", &format!("/v1/secret/data/{path}")).query()?;
    if response.status == 404 {
        return Err(Error::new("NotFound", format!("Vault has no entry secret/{}", segments.join("/"))));
    }
    let entry = response.json::<Value>()?["data"].take();
    let values =
        entry["data"].as_object().ok_or_else(|| Error::new("NoData", "the answer is no KV version 2 entry"))?;
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let data = BTreeMap::from_iter(values.iter().map(|(key, value)| (key, text(value))));
    cx.set_status_on_success(json!({"version": entry["metadata"]["version"]}))?;
    Output::new().with(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}))
}

trimtab_sdk::export!(reconcile);

#[test]
fn the_crd_is_current() -> Result<()> {
    #[derive(schemars::JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Status {
        /// The version of the entry that the Secret has.
        version: u32,
    }
    let crd = trimtab_sdk::Crd::new::<Spec, Status>(("examples.trimtab.dev/v1", "VaultSecret"), "vaultsecrets");
    crd.keep_in("../../examples/vault-secret/crd.yaml")
}
