//! Copies a Secret into the namespaces that match a selector, follows changes, and withdraws copies.

use serde::{Deserialize, Serialize};
use trimtab_sdk::{Condition, Context, Dependent, Error, Kind, Object, Output, Result, Selector, Value, json};

const SECRET: Kind = ("v1", "Secret");

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Spec {
    source: Source,
    /// Where the copies go. With {} they go everywhere.
    // The server would drop a misspelt key and leave {}. Kept, it is one too many beside the two that have defaults.
    #[cfg_attr(test, schemars(required, extend("x-kubernetes-preserve-unknown-fields" = true, "maxProperties" = 2)))]
    namespace_selector: Option<Selector>,
    /// The name of the copies. By default that of the source.
    name: Option<String>,
}

/// The Secret to copy.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Source {
    namespace: String,
    name: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Status {
    /// How many namespaces should have a copy.
    namespaces: usize,
}

fn reconcile(cx: &Context, sync: Object<Spec>) -> Result<Output> {
    let Spec { source, namespace_selector, name } = sync.spec;
    // A read that fails is an error, which keeps the copies. Only a Secret that is known to be gone withdraws them.
    let Some(secret) = cx.get::<Value>(SECRET, Some(&source.namespace), &source.name)? else {
        let missing = format!("Secret {}/{} does not exist", source.namespace, source.name);
        cx.set_status(
            json!({"namespaces": 0, "conditions": [Condition::new("Ready", false, "SourceMissing", missing)]}),
        )?;
        return Ok(Output::new());
    };
    if secret["type"] == "kubernetes.io/service-account-token" {
        return Err(Error::terminal(
            "NotCopyable",
            "the token of a service account is valid only in its own namespace",
        ));
    }

    let name = name.unwrap_or(source.name.clone());
    let namespaces: Vec<Value> = cx.select(("v1", "Namespace"), None, namespace_selector.as_ref())?;
    let targets: Vec<&str> = namespaces
        .iter()
        .filter(|namespace| namespace["metadata"]["deletionTimestamp"].is_null())
        .filter_map(|namespace| namespace["metadata"]["name"].as_str())
        .filter(|namespace| *namespace != source.namespace || name != source.name)
        .collect();
    cx.set_status(Status { namespaces: targets.len() })?;
    let copy = Dependent::copy_of(secret)?.named(&name);
    Output::new().with_all(targets.into_iter().map(|namespace| copy.clone().in_namespace(namespace)))
}

trimtab_sdk::export!(reconcile);

#[cfg(test)]
mod tests {
    use trimtab_sdk::Crd;
    use trimtab_sdk::testing::Scene;

    use super::*;

    fn scene(selector: Value) -> Scene {
        let spec = json!({"source": {"namespace": "shared", "name": "s"}, "namespaceSelector": selector});
        let object = |kind, metadata| json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
        Scene::new(json!({"metadata": {"name": "p"}, "spec": spec}))
            .reference(object("Secret", json!({"namespace": "shared", "name": "s"})))
            .reference(object("Namespace", json!({"name": "shared"})))
            .reference(object("Namespace", json!({"name": "leaving", "deletionTimestamp": "2000-01-01T00:00:00Z"})))
            .reference(object("Namespace", json!({"name": "shop"})))
    }

    #[test]
    fn an_empty_selector_reaches_all_but_the_source_and_an_absent_one_nothing() {
        let copies = scene(json!({})).call(reconcile).unwrap().objects();
        assert_eq!(Vec::from_iter(copies.iter().map(|copy| &copy["metadata"]["namespace"])), ["shop"]);
        assert!(scene(Value::Null).call(reconcile).unwrap().objects().is_empty());
    }

    #[test]
    fn a_source_that_cannot_be_read_withdraws_nothing() {
        assert_eq!(scene(json!({})).unreadable(SECRET).call(reconcile).unwrap_err().reason(), "Unavailable");
    }

    #[test]
    fn the_crd_is_current() -> Result<()> {
        let crd = Crd::new::<Spec, Status>(("examples.trimtab.dev/v1", "SecretSync"), "secretsyncs");
        crd.cluster_scoped().keep_in("../../examples/secret-sync/crd.yaml")
    }
}
