//! The documents of a package, and what they may hold. Every later release must read this form.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_plan::{GroupKind, Object, ObjectId};
use trimtab_plugins::Loader;
use trimtab_spec::{API_VERSION, OciReference, Reconciler, is_dns_label};

use super::CRD;
use crate::manifests::grants::is_rbac;

const MAX_OBJECTS: usize = 256;
/// The fields by which a module or an asset names its source, besides `sha256`.
pub(super) const SOURCE_FIELDS: [&str; 9] =
    ["file", "oci", "url", "configMap", "helm", "interval", "pullSecrets", "plainHttp", "verify"];
/// The only annotation of a Reconciler that is the author's to set.
pub(super) const PREVIEW: &str = "trimtab.dev/preview-allowed";

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Contents {
    pub crds: Vec<Value>,
    /// Each module and asset is named by `sha256` alone, and is a layer.
    pub reconcilers: Vec<Value>,
    pub samples: Vec<Value>,
    pub readme: String,
}

pub struct Package {
    /// With its digest.
    pub reference: OciReference,
    pub contents: Contents,
    /// The size of each module and asset, by its digest.
    pub layers: BTreeMap<String, u64>,
}

impl Package {
    pub async fn pull(loader: &Loader, reference: &OciReference, plain_http: bool) -> Result<Self> {
        let pull = async {
            let artifact = loader.package(reference, plain_http).await?;
            let contents: Contents = serde_json::from_slice(&artifact.config).context("its documents are damaged")?;
            contents.check(|digest| artifact.layers.contains_key(digest))?;
            anyhow::Ok(Self { reference: artifact.reference, contents, layers: artifact.layers })
        };
        pull.await.with_context(|| format!("cannot use the package {reference}"))
    }
}

/// Calls `visit` for the module's entry and for each asset's.
pub(super) fn each_file(reconciler: &mut Value, mut visit: impl FnMut(&mut serde_json::Map<String, Value>)) {
    if let Some(plugin) = reconciler.pointer_mut("/spec/plugin").and_then(Value::as_object_mut) {
        visit(plugin);
        let assets = plugin.get_mut("assets").and_then(Value::as_object_mut).into_iter().flatten();
        assets.filter_map(|(_, asset)| asset.as_object_mut()).for_each(visit);
    }
}

impl Contents {
    /// That of its first Reconciler.
    pub fn name(&self) -> &str {
        self.reconcilers.first().map_or("", |first| first.metadata()["name"].text())
    }

    pub(super) fn check(&self, has_layer: impl Fn(&str) -> bool) -> Result<()> {
        ensure!(!self.reconcilers.is_empty(), "it has no Reconciler");
        let installed = self.crds.iter().chain(&self.reconcilers);
        ensure!(installed.clone().count() <= MAX_OBJECTS, "it has more than {MAX_OBJECTS} CRDs and Reconcilers");
        let mut seen = HashSet::new();
        if let Some(id) = installed.map(ObjectId::of).find(|id| !seen.insert(id.clone())) {
            bail!("it has {id} twice");
        }
        let named = |object: &Value| ObjectId::of(object).to_string();
        self.crds.iter().try_for_each(|crd| check_crd(crd).with_context(|| named(crd)))?;
        self.reconcilers.iter().try_for_each(|one| check_reconciler(one, &has_layer).with_context(|| named(one)))?;
        match self.samples.iter().find(|sample| !self.may_have_sample(sample)) {
            Some(sample) => bail!("a package cannot have the sample {}", named(sample)),
            None => Ok(()),
        }
    }

    /// Of a kind that it defines or works with, and that holds no credentials and grants no rights.
    pub(super) fn may_have_sample(&self, sample: &Value) -> bool {
        let kind = GroupKind::of(sample);
        let is_used = |spec: &Value| {
            let others = ["dependents", "references"].into_iter().flat_map(|list| spec[list].items());
            others.chain([&spec["resource"]]).any(|entry| GroupKind::of(entry) == kind)
        };
        let is_defined = |spec: &Value| kind.is(spec["group"].text(), spec["names"]["kind"].text());
        !(has_secret(sample) || is_rbac(&kind))
            && (self.reconcilers.iter().any(|one| is_used(&one["spec"]))
                || self.crds.iter().any(|crd| is_defined(&crd["spec"])))
    }
}

fn has_secret(value: &Value) -> bool {
    GroupKind::of(value).is_secret()
        || value.items().iter().chain(value.members().map(|(_, inner)| inner)).any(has_secret)
}

fn check_outline(object: &Value, api_version: &str, kind: &str) -> Result<()> {
    ensure!(
        object["apiVersion"] == api_version && object["kind"] == kind,
        "only a {kind} of {api_version} can be in its place in a package"
    );
    let top = object
        .members()
        .map(|(key, _)| key)
        .filter(|key| !["apiVersion", "kind", "metadata", "spec"].contains(&key.as_str()));
    let metadata = object.metadata().members().map(|(key, _)| key);
    let extra = top.chain(metadata.filter(|key| !["name", "labels", "annotations"].contains(&key.as_str()))).next();
    ensure!(extra.is_none(), "a package cannot set its {}", extra.map_or("", String::as_str));
    for map in ["labels", "annotations"].map(|name| &object.metadata()[name]) {
        ensure!(map.is_null() || map.is_object(), "its labels and annotations must be maps");
        if let Some((key, _)) = map.members().find(|(key, _)| key.contains("trimtab.dev/") && *key != PREVIEW) {
            bail!("a package cannot set {key}");
        }
    }
    Ok(())
}

fn check_crd(crd: &Value) -> Result<()> {
    check_outline(crd, "apiextensions.k8s.io/v1", CRD)?;
    let (spec, name) = (&crd["spec"], crd.metadata()["name"].text());
    let (group, plural) = (spec["group"].text(), spec["names"]["plural"].text());
    ensure!(
        name.split('.').all(is_dns_label) && name == format!("{plural}.{group}"),
        "its name must be its plural and its group"
    );
    ensure!(["Namespaced", "Cluster"].contains(&spec["scope"].text()), "spec.scope must be Namespaced or Cluster");
    ensure!(group != "trimtab.dev", "a package cannot define a kind of trimtab's own");
    ensure!(spec["conversion"].is_null(), "a package cannot name a conversion webhook");
    Ok(())
}

fn check_reconciler(object: &Value, has_layer: impl Fn(&str) -> bool) -> Result<()> {
    check_outline(object, API_VERSION, "Reconciler")?;
    ensure!(object["spec"]["serviceAccount"].is_null(), "a package cannot choose a serviceAccount");
    let (mut placed, mut fault) = (object.clone(), None);
    each_file(&mut placed, |file| {
        if let Some(field) = SOURCE_FIELDS.iter().chain(&["exec", "http"]).find(|field| file.contains_key(**field)) {
            fault = Some(format!("its `{field}` leads outside the package"));
        } else if !has_layer(file.get("sha256").map_or("", Object::text)) {
            fault = Some("it names a file that the package lacks".into());
        }
        file.insert("oci".into(), "localhost/package".into());
    });
    fault.map_or(Ok(()), |fault| Err(anyhow::anyhow!(fault)))?;
    Reconciler::from_object(&placed, &placed["spec"]).map(drop)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stored_package_opens_and_nothing_else_gets_in() {
        let stored: Value =
            serde_json::from_str(include_str!("../../../../tests/fixtures/package-v1/config.json")).unwrap();
        let check = |edit: Value| {
            let mut edited = stored.clone();
            let (pointer, patch) = edit.members().next().unwrap();
            json_patch::merge(edited.pointer_mut(pointer).unwrap(), patch);
            let contents: Contents = serde_json::from_value(edited).unwrap();
            contents
                .check(|digest| stored.to_string().contains(digest) && !digest.is_empty())
                .map_err(|error| format!("{error:#}"))
        };
        assert_eq!(check(json!({"": {}})), Ok(()));
        for (edit, said) in [
            (json!({"": {"reconcilers": []}}), "no Reconciler"),
            (json!({"": {"crds": [stored["crds"][0], stored["crds"][0]]}}), "twice"),
            (json!({"/crds/0": {"kind": "ClusterRoleBinding"}}), "only a CustomResourceDefinition"),
            (json!({"/crds/0": {"metadata": {"name": "../a"}}}), "its name must be"),
            (json!({"/crds/0": {"metadata": {"ownerReferences": []}}}), "cannot set its ownerReferences"),
            (json!({"/crds/0": {"metadata": {"labels": 1}}}), "must be maps"),
            (json!({"/crds/0/spec": {"conversion": {"strategy": "Webhook"}}}), "conversion webhook"),
            (json!({"/crds/0": {"metadata": {"name": "shops.trimtab.dev"}, "spec": {"group": "trimtab.dev"}}}), "own"),
            (json!({"/reconcilers/0": {"kind": "Pod"}}), "only a Reconciler"),
            (json!({"/reconcilers/0": {"status": {}}}), "cannot set its status"),
            (json!({"/reconcilers/0/metadata": {"annotations": {"trimtab.dev/promote": "a"}}}), "promote"),
            (json!({"/reconcilers/0/spec": {"serviceAccount": {}}}), "serviceAccount"),
            (json!({"/reconcilers/0/spec": {"plugin": []}}), "spec.plugin"),
            (json!({"/reconcilers/0/spec/plugin": {"file": "/etc/passwd"}}), "`file` leads outside"),
            (json!({"/reconcilers/0/spec/plugin": {"exec": {}}}), "`exec` leads outside"),
            (json!({"/reconcilers/0/spec/plugin/assets/chart": {"url": "https://a.example"}}), "`url` leads outside"),
            (json!({"/reconcilers/0/spec/plugin/assets/chart": {"sha256": null}}), "the package lacks"),
            (json!({"/samples/0": {"apiVersion": "v1", "kind": "Secret"}}), "sample Secret"),
            (json!({"/samples/0/spec": {"a": [{"apiVersion": "v1", "kind": "Secret"}]}}), "sample Shop"),
            (json!({"/samples/0": {"apiVersion": "v1", "kind": "Pod"}}), "sample Pod"),
        ] {
            let found = check(edit.clone());
            assert!(found.as_ref().is_err_and(|error| error.contains(said)), "{edit}: {found:?}");
        }
    }
}
