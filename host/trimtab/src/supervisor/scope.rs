//! Where a spec may have made objects, and what a file's host would leave behind there if it started with another.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab_cluster::{Cluster, Territory};
use trimtab_controller::{BindError, BoundSpec, abandoned, abandonment, retain_left};
use trimtab_plan::{DeletionPolicy, DependentOptions, GroupKind};
use trimtab_spec::{ObjectName, Reconciler, Reference, Spec};

/// Part of a [record](super::record::Record), so every later release must read this form.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    resource: Place,
    dependents: Vec<Place>,
    /// The references that are `writable`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    patched: Vec<Place>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    external: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    service_account: Option<ObjectName>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Place {
    api_version: String,
    kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespaces: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deletion_policy: Option<DeletionPolicy>,
}

impl Scope {
    pub fn of(bound: &BoundSpec) -> Self {
        let Spec { resource, references, service_account, observe, .. } = bound.spec();
        let dependents = bound.policy.dependents.iter().filter(|_| !observe).map(|kind| {
            let DependentOptions { api_version, kind, namespaces, deletion_policy, .. } = kind.options.clone();
            Place { api_version, kind, namespaces, deletion_policy }
        });
        let patched = references.iter().filter(|entry| !entry.writable.is_empty() && !observe).map(|entry| {
            let Reference { api_version, kind, namespaces, .. } = entry.clone();
            Place { api_version, kind, namespaces, deletion_policy: None }
        });
        Self {
            patched: patched.collect(),
            resource: Place {
                api_version: resource.api_version.clone(),
                kind: resource.kind.clone(),
                namespaces: resource.namespaces.clone(),
                deletion_policy: None,
            },
            dependents: dependents.collect(),
            external: bound.policy.external.is_some(),
            service_account: service_account.clone(),
        }
    }

    /// The fields of a spec that have it.
    pub fn to_spec(&self) -> Value {
        let reference = |place: &Place| {
            let mut entry = json!(place);
            entry["writable"] = json!(["*"]);
            entry
        };
        json!({
            "references": Value::from_iter(self.patched.iter().map(reference)),
            "resource": self.resource, "dependents": self.dependents, "serviceAccount": self.service_account,
            "external": self.external.then(|| json!({})),
        })
    }

    /// Whether the spec keeps only some of its namespaces. If it keeps none, they may be another host's.
    pub fn is_narrowed_by(&self, Spec { resource, .. }: &Spec) -> bool {
        let Place { api_version, kind, namespaces, .. } = &self.resource;
        let drops = |names: &Vec<String>| {
            names.iter().any(|name| resource.watches(name)) && !names.iter().all(|name| resource.watches(name))
        };
        GroupKind::new(api_version, kind) == resource.group_kind()
            && resource.namespaces.is_some()
            && namespaces.as_ref().is_none_or(drops)
    }

    /// Whether `wider` plainly reaches all that this does. That spares the watches in the usual case.
    fn is_within(&self, wider: &Self) -> bool {
        let is_within = |place: &Place, wider: &Place| {
            GroupKind::new(&place.api_version, &place.kind) == GroupKind::new(&wider.api_version, &wider.kind)
                && match (&place.namespaces, &wider.namespaces) {
                    (Some(names), Some(more)) => names.iter().all(|name| more.contains(name)),
                    (names, more) => names == more,
                }
        };
        is_within(&self.resource, &wider.resource)
            && self.dependents.iter().all(|place| wider.dependents.iter().any(|wider| is_within(place, wider)))
            && self.patched.iter().all(|place| wider.patched.iter().any(|wider| is_within(place, wider)))
            && (wider.external || !self.external)
    }

    /// `None` if the parents' kind is gone, and they with it.
    async fn bind(&self, new: &BoundSpec, cluster: &Arc<Cluster>) -> Result<Option<Arc<BoundSpec>>, String> {
        let mut spec = self.to_spec();
        spec["plugin"] = json!(new.spec().plugin);
        let resource = &mut spec["resource"];
        let served = cluster.discovery.in_any_version(&GroupKind::of(resource)).await;
        let Some(served) = served.map_err(|error| error.to_string())? else { return Ok(None) };
        resource["apiVersion"] = served.api_version.as_str().into();
        let mut old = Reconciler::clone(&new.reconciler);
        old.spec = serde_json::from_value(spec).map_err(|error| error.to_string())?;
        old.spec.options = new.spec().options.clone();
        let bound = async { BoundSpec::bind(old.into(), cluster, true).await?.for_all_shards(cluster).await };
        let bound = bound.await.map_err(|error: BindError| error.to_string())?;
        bound.watch_error().map_or(Ok(Some(bound)), |error| Err(error.to_string()))
    }

    fn shown(&self) -> String {
        let kinds =
            [&self.resource].into_iter().chain(&self.dependents).chain(&self.patched).map(|place| place.kind.clone());
        Vec::from_iter(kinds).join(", ")
    }
}

/// Why `new` may not follow the `earlier` scopes. `neighbours` are what other live hosts run under the same name.
pub async fn check_start(
    earlier: &[Scope],
    new: &BoundSpec,
    cluster: &Arc<Cluster>,
    neighbours: &[Territory],
) -> Option<String> {
    let (mut left, scope) = (BTreeSet::new(), Scope::of(new));
    for earlier in earlier.iter().filter(|earlier| !earlier.is_within(&scope)) {
        match earlier.bind(new, cluster).await {
            Ok(None) => {}
            Ok(Some(old)) => {
                let kind = old.parents.info.kind.to_string();
                let found = abandoned(&old, new, |namespace| neighbours.iter().any(|one| one.has(&kind, namespace)));
                // They count until the next look, which sees them without their owner references.
                if let Some(term) = cluster.leadership.term()
                    && let Some(Err(error)) = cluster.leadership.during(Some(term), retain_left(&old, &found)).await
                {
                    return Some(format!("it drops a kind or namespace whose objects it cannot retain: {error}"));
                }
                left.extend(found);
            }
            Err(error) => {
                let shown = earlier.shown();
                return Some(format!("it drops a kind or namespace of {shown}, and cannot tell what is left: {error}"));
            }
        }
    }
    abandonment(&left)
}
