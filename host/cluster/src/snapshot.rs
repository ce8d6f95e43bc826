//! Answers reads from objects in files, so that offline commands run the same code as a host.

use std::collections::BTreeMap;

use anyhow::Result;
use http::{Method, Uri};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use trimtab_plan::{ApiStatus, GroupKind, Object, Selector};

use crate::ApiError;

/// `cargo xtask schemas` writes it.
const BUILT_IN: &str = include_str!("built-in.json");
/// The release that those schemas are from.
const VERSION: &str = "v1.34.0";

#[derive(Deserialize)]
pub struct Snapshot {
    /// By API version.
    kinds: BTreeMap<String, Vec<Kind>>,
    schemas: Map<String, Value>,
    #[serde(skip)]
    pub objects: Mutex<Vec<Value>>,
    /// What plugins are told, in place of [`VERSION`].
    #[serde(skip)]
    pub version: Option<String>,
    /// The same for the kinds in each API version.
    #[serde(skip)]
    pub served: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(Deserialize)]
struct Kind {
    kind: String,
    plural: String,
    namespaced: bool,
    status: bool,
    /// A key of `schemas`.
    schema: String,
    /// Only a Reconciler names it, so a plugin that asks is not told that it is served.
    #[serde(skip)]
    is_assumed: bool,
}

/// The likely resource name of a kind.
pub fn guess_plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'i', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if ["s", "x", "z", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => kind + "es",
        None => kind + "s",
    }
}

impl Snapshot {
    /// A kind that is `wanted`, but neither built in nor defined by one of the objects, is taken to be a
    /// namespaced custom resource with a status and no schema.
    pub fn new(objects: Vec<Value>, wanted: &[(&str, &str)]) -> Result<Self> {
        let mut snapshot: Self = serde_json::from_str(BUILT_IN)?;
        for spec in objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition").map(|crd| &crd["spec"])
        {
            for version in spec["versions"].items() {
                let kind = Kind {
                    kind: spec["names"]["kind"].text().into(),
                    plural: spec["names"]["plural"].text().into(),
                    namespaced: spec["scope"] != "Cluster",
                    status: version["subresources"]["status"].is_object(),
                    schema: String::new(),
                    is_assumed: false,
                };
                let api_version = format!("{}/{}", spec["group"].text(), version["name"].text());
                snapshot.define(&api_version, kind, &version["schema"]["openAPIV3Schema"]);
            }
        }
        for (api_version, kind) in
            wanted.iter().filter(|(api_version, kind)| !GroupKind::new(api_version, kind).is_built_in())
        {
            let kind = Kind {
                kind: (*kind).into(),
                plural: guess_plural(kind),
                namespaced: true,
                status: true,
                schema: String::new(),
                is_assumed: true,
            };
            snapshot.define(api_version, kind, &Value::Null);
        }
        Ok(Self { objects: objects.into(), ..snapshot })
    }

    /// The API version in which the kind is served, and the latest if there are several.
    pub fn api_version_of(&self, kind: &str) -> Option<&str> {
        let mut serving = self.kinds.iter().filter(|(_, kinds)| kinds.iter().any(|known| known.kind == kind));
        serving.next_back().map(|(api_version, _)| api_version.as_str())
    }

    pub fn is_namespaced(&self, object: &Value) -> bool {
        self.kinds
            .get(object["apiVersion"].text())
            .into_iter()
            .flatten()
            .find(|known| object["kind"] == known.kind)
            .is_none_or(|known| known.namespaced)
    }

    fn define(&mut self, api_version: &str, kind: Kind, schema: &Value) {
        let known = self.kinds.entry(api_version.to_owned()).or_default();
        // A kind in another case is a typo of the known one, and must not pass for a new one.
        if known.iter().all(|known| !known.kind.eq_ignore_ascii_case(&kind.kind)) {
            let name = format!("{api_version}.{}", kind.kind);
            self.schemas.insert(name.clone(), schema.as_object().cloned().unwrap_or_default().into());
            known.push(Kind { schema: name, ..kind });
        }
    }

    pub(crate) fn respond(&self, method: &Method, uri: &Uri) -> Result<Vec<u8>, ApiError> {
        let segments: Vec<_> =
            uri.path().split('/').skip(1).map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
        let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let selector = uri.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("labelSelector="));
        let selector = percent_decode_str(selector.unwrap_or_default()).decode_utf8_lossy().parse().unwrap_or_default();
        let body = match segments[..] {
            _ if method != Method::GET => None,
            ["version"] => Some(json!({"gitVersion": self.version.as_deref().unwrap_or(VERSION)})),
            [root @ ("api" | "apis")] => Some(self.all_groups(root == "api")),
            ["openapi", "v3", _, ref api_version @ ..] => self.document(&api_version.join("/")),
            ["api", version, ref rest @ ..] => self.read(version, rest, &selector),
            ["apis", group, version, ref rest @ ..] => self.read(&format!("{group}/{version}"), rest, &selector),
            _ => None,
        };
        let missing = || ApiStatus { name: uri.path().into(), ..ApiStatus::parse(404, b"it is not among the inputs") };
        body.map(|json| json.to_string().into()).ok_or_else(|| ApiError::Refused(missing()))
    }

    fn all_groups(&self, core: bool) -> Value {
        let known = self.kinds.iter().filter(|(_, kinds)| kinds.iter().any(|kind| !kind.is_assumed));
        let groups = known.filter(|(api_version, _)| api_version.contains('/') != core).map(|(api_version, kinds)| {
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            let resource = |kind: &Kind| {
                let scope = if kind.namespaced { "Namespaced" } else { "Cluster" };
                json!({"resource": kind.plural, "responseKind": {"kind": kind.kind}, "scope": scope, "verbs": ["list"]})
            };
            let resources = Value::from_iter(kinds.iter().filter(|kind| !kind.is_assumed).map(resource));
            json!({"metadata": {"name": group}, "versions": [{"version": version, "resources": resources}]})
        });
        json!({"items": Value::from_iter(groups)})
    }

    fn document(&self, api_version: &str) -> Option<Value> {
        let mut schemas = self.schemas.clone();
        for Kind { kind, schema, .. } in self.kinds.get(api_version)? {
            let group = GroupKind::new(api_version, kind).group;
            schemas.get_mut(schema)?["x-kubernetes-group-version-kind"] = json!([{"group": group, "kind": kind}]);
        }
        Some(json!({"components": {"schemas": schemas}}))
    }

    fn read(&self, api_version: &str, path: &[&str], selector: &Selector) -> Option<Value> {
        let kinds = self.kinds.get(api_version)?;
        let (namespace, plural, name) = match *path {
            [] => {
                let resources = kinds.iter().flat_map(|kind| {
                    let names = [Some(kind.plural.clone()), kind.status.then(|| format!("{}/status", kind.plural))];
                    names
                        .into_iter()
                        .flatten()
                        .map(|name| json!({"name": name, "kind": kind.kind, "namespaced": kind.namespaced}))
                });
                return Some(json!({"resources": Value::from_iter(resources)}));
            }
            ["namespaces", namespace, plural, ref name @ ..] => (Some(namespace), plural, name.first()),
            [plural, ref name @ ..] => (None, plural, name.first()),
        };
        let kind = GroupKind::new(api_version, &kinds.iter().find(|kind| kind.plural == plural)?.kind);
        let objects = self.objects.lock();
        let mut found = objects.iter().filter(|object| {
            GroupKind::of(object) == kind
                && namespace.is_none_or(|namespace| object.metadata()["namespace"] == namespace)
                && selector.matches(|key| object.label(key))
        });
        match name {
            Some(name) => found.find(|object| object.metadata()["name"] == *name).cloned(),
            None => Some(json!({"metadata": {}, "items": Value::from_iter(found.cloned())})),
        }
    }
}
