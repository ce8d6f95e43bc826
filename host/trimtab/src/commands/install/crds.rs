//! The objects of a package's CRDs, and what becomes of a CRD that loses its plugin.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_cluster::{Api, Url, WriteRequest};
use trimtab_plan::{GroupKind, KindInfo, Object, ObjectId};

use super::objects::{Applier, shown, url};
use crate::package::manager;
use crate::server::authority::Target;

/// The objects of a CRD in one of its versions.
pub fn instances(crd: &Value, version: &Value) -> Url {
    let spec = &crd["spec"];
    Url::group(&format!("{}/{}", spec["group"].text(), version["name"].text())).segment(spec["names"]["plural"].text())
}

pub fn stored_version(crd: &Value) -> &Value {
    crd["spec"]["versions"].items().iter().find(|version| version["storage"] == true).unwrap_or(&Value::Null)
}

/// The stored version needs no conversion, but may not be served.
fn readable_version(crd: &Value) -> &Value {
    let mut versions = [stored_version(crd)].into_iter().chain(crd["spec"]["versions"].items());
    versions.find(|version| version["served"] == true).unwrap_or(&Value::Null)
}

pub fn converts(crd: &Value) -> bool {
    crd["spec"]["conversion"]["strategy"] == "Webhook"
}

pub fn defines(crd: &Value, kind: &GroupKind) -> bool {
    kind.is(crd["spec"]["group"].text(), crd["spec"]["names"]["kind"].text())
}

/// Whether these objects of it can still be read once no plugin converts.
pub fn check_without_plugin(crd: &Value, has_objects: bool) -> Result<()> {
    ensure!(
        !(has_objects && converts(crd) && crd["status"]["storedVersions"].items().len() > 1),
        "{} has objects in several versions, which no one could read without its plugin; write each once more, and \
         leave one version in its status.storedVersions",
        shown(crd)
    );
    Ok(())
}

pub fn url_of(crd: &Value, object: &Value) -> Url {
    let (id, group) = (ObjectId::of(object), Url::group(object["apiVersion"].text()));
    let scope = if id.namespace.is_empty() { group } else { group.segment("namespaces").segment(&id.namespace) };
    scope.segment(crd["spec"]["names"]["plural"].text()).segment(&id.name)
}

/// Their metadata.
pub async fn objects_of(api: &Api, crd: &Value) -> Result<Vec<Value>> {
    let listed = api.list(&instances(crd, readable_version(crd)), true, Some).await;
    let mut listed = listed.with_context(|| format!("cannot list the objects of {}", shown(crd)))?;
    for object in &mut listed {
        object["apiVersion"] =
            format!("{}/{}", crd["spec"]["group"].text(), readable_version(crd)["name"].text()).into();
        object["kind"] = crd["spec"]["names"]["kind"].clone();
    }
    Ok(listed)
}

/// The preferred version may need the host.
pub async fn readable(api: &Api, info: &KindInfo) -> Result<KindInfo> {
    let name = format!("{}.{}", info.plural, info.kind.group);
    let crd = api.get::<Value>(&Url::object(&Target::Crd.info(), "", &name)).await?;
    let api_version = crd.map(|crd| format!("{}/{}", info.kind.group, readable_version(&crd)["name"].text()));
    Ok(KindInfo { api_version: api_version.unwrap_or(info.api_version.clone()), ..info.clone() })
}

/// A version that nothing converts to would fail every client, the garbage collector among them.
pub async fn serve_stored_version(api: &Api, package: &str, crd: &Value) -> Result<()> {
    if !converts(crd) {
        return Ok(());
    }
    let metadata = ["name", "labels", "annotations"].map(|key| (key, crd.metadata()[key].clone()));
    let mut plain = json!({"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": Value::from_iter(metadata), "spec": crd["spec"]});
    plain["spec"]["conversion"] = json!({"strategy": "None"});
    let versions = plain["spec"]["versions"].as_array_mut().into_iter().flatten();
    versions.for_each(|version| version["served"] = version["storage"].clone());
    let unwire = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": null}}}}});
    let manager = &manager(package);
    // An apply alone would leave the host's `caBundle`.
    api.write(url(crd), manager, WriteRequest::MergePatch(&unwire)).await?;
    Applier { api, manager, force: true }.apply(&plain).await
}
