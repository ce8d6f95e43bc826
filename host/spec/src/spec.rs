//! A Reconciler's `spec`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_plan::{
    ConflictPolicy, DependentOptions, GroupKind, Object, OnUnmatch, PolicyOptions, Selection, Selector, or_default,
};

use crate::{Auth, DependentDefaults, Endpoint, External, NamePath, ObjectName, Period, PluginSpec, Rollout, Size};

pub(crate) const MAX_CONCURRENCY: usize = 128;

/// Which objects to watch, which plugin to call for them, and what it may do.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// The parents: the objects that the plugin is called for.
    pub resource: Resource,
    /// The WebAssembly module, or a handler.
    pub plugin: PluginSpec,
    /// The only kinds that the plugin may return.
    #[serde(default, deserialize_with = "or_default")]
    pub dependents: Vec<DependentOptions>,
    /// Options for each entry of `dependents` that does not set them itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependent_defaults: Option<DependentDefaults>,
    /// The only other kinds that the plugin may read, patch or evict.
    #[serde(default, deserialize_with = "or_default")]
    pub references: Vec<Reference>,
    /// What the plugin may reach besides the API server.
    pub external: Option<External>,
    /// Call the plugin, deletions included, and apply nothing.
    #[serde(default, deserialize_with = "or_default")]
    pub observe: bool,
    /// Call the plugin this often even if nothing has changed, such as `10m`, which is the default with `external`.
    pub resync_period: Option<Period>,
    /// How many parents are reconciled at once. By default 16.
    #[schemars(range(min = 1, max = MAX_CONCURRENCY))]
    pub concurrency: Option<usize>,
    /// What one call of the plugin may use.
    #[serde(default, deserialize_with = "or_default")]
    pub limits: Limits,
    /// Read and write as this account, in place of the host's.
    pub service_account: Option<ObjectName>,
    /// How a change takes effect, and how much may be deleted.
    #[serde(default, deserialize_with = "or_default")]
    pub rollout: Rollout,
    #[serde(skip)]
    pub options: PolicyOptions,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Resource {
    /// The group and version of the parents. The group cannot change.
    #[schemars(length(max = 317))]
    pub api_version: String,
    /// The kind of the parents. It cannot change.
    #[schemars(length(max = 63))]
    pub kind: String,
    /// The namespaces to watch. By default, all.
    pub namespaces: Option<Vec<String>>,
    /// Only parents with these labels.
    #[serde(default, deserialize_with = "or_default")]
    pub selector: Selector,
    /// Only parents with these annotations.
    #[serde(default, deserialize_with = "or_default")]
    pub annotation_selector: Selector,
    /// By default `Controller` for custom resources, and `Decorator`, which sets no conditions, for built-in kinds.
    pub role: Option<Role>,
    /// Paths that the plugin may set on the parent, or `*` for any. By default `status`, or nothing for a Decorator.
    pub writable: Option<Vec<String>>,
    /// Paths of the parent's own that users' annotations may name, or `*` for any.
    #[serde(default, deserialize_with = "or_default")]
    pub ignorable: Vec<String>,
    /// With `external`: paths that are set at creation, and afterwards left as they are.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub ignore_field_drift: Vec<String>,
    /// With `external`: paths that are never set and never reported.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub ignore_fields: Vec<String>,
    /// With `external`: lists in which only the declared members are added and removed.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub additive_members: Vec<String>,
    /// Whether a parent that stops matching is left alone or treated as deleted.
    #[serde(default, deserialize_with = "or_default")]
    pub on_unmatch: OnUnmatch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Role {
    Controller,
    Decorator,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reference {
    /// The group and version to read.
    pub api_version: String,
    /// The kind to read.
    pub kind: String,
    /// A JSONPath into the parent. Only the objects named there can be read.
    #[schemars(with = "Option<String>")]
    pub name_field_path: Option<NamePath>,
    /// Namespaces, as globs, that can be read. `.` is the parent's own, which is the default.
    pub namespaces: Option<Vec<String>>,
    /// Paths that the plugin may patch on the objects that it can read, or `*` for any.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub writable: Vec<String>,
    /// Whether the plugin may evict the Pods that it can read.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "std::ops::Not::not")]
    pub evictable: bool,
    /// With `writable`: what to do when another manager holds a different value. By default the patch fails, unless
    /// the field was its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_conflict: Option<ConflictPolicy>,
    /// With `writable`: managers, as globs, whose values are left alone.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub yield_to: Vec<String>,
    /// With `writable`: paths that are set once, and afterwards never corrected, changed or removed.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub ignore_field_drift: Vec<String>,
    /// With `writable`: paths that are never set and never reported.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub ignore_fields: Vec<String>,
    /// With `writable`: atomic lists in which only the declared members are added and removed.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub additive_members: Vec<String>,
    /// With `writable`: paths that users' annotations on the object may name, or `*` for any.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub ignorable: Vec<String>,
}

impl Reference {
    /// Its paths, in the form that the planner takes for a dependent.
    pub fn options(&self) -> DependentOptions {
        DependentOptions {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            namespaces: self.namespaces.clone(),
            writable: Some(self.writable.clone()),
            yield_to: self.yield_to.clone(),
            ignore_field_drift: self.ignore_field_drift.clone(),
            ignore_fields: self.ignore_fields.clone(),
            additive_members: self.additive_members.clone(),
            ignorable: self.ignorable.clone(),
            ..DependentOptions::default()
        }
    }

    pub(crate) fn rules(&self) -> [&[String]; 5] {
        [&self.yield_to, &self.ignore_field_drift, &self.ignore_fields, &self.additive_members, &self.ignorable]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// Memory of one instance. By default `128Mi`.
    pub memory: Option<Size>,
    /// Time for one call. By default `10s`.
    pub timeout: Option<Period>,
    /// Size of what one call returns. By default `16Mi`.
    pub output: Option<Size>,
}

impl Spec {
    /// With `external` it has a default, because no watch reports changes outside the cluster.
    pub fn resync_period(&self) -> Option<Duration> {
        self.resync_period.map(|period| period.0).or(self.external.as_ref().map(|_| Duration::from_secs(600)))
    }

    pub fn endpoints(&self) -> &[Endpoint] {
        self.external.as_ref().map_or(&[], |external| &external.endpoints)
    }

    /// Whether the answers of an endpoint are hidden as Secrets are.
    pub fn is_sensitive(&self, endpoint: &Endpoint) -> bool {
        let writes_secrets =
            || self.dependents.iter().any(|entry| GroupKind::new(&entry.api_version, &entry.kind).is_secret());
        endpoint.sensitive.unwrap_or_else(|| endpoint.auth != Auth::default() || writes_secrets())
    }

    /// Whether it suits a plugin that manages a resource outside the cluster. Only the module tells whether it is one.
    pub fn suits_external_resource(&self) -> bool {
        let is_hosts = |endpoint: &Endpoint| endpoint.url.is_some() && endpoint.auth.parent_secret.is_none();
        self.external.is_some()
            && self.endpoints().iter().all(is_hosts)
            && self.dependents.is_empty()
            && self.references.is_empty()
            && !self.observe
    }

    /// The `apiVersion` and `kind` of the parents, then of the dependents, then of the references.
    pub fn kinds(&self) -> Vec<(&str, &str)> {
        std::iter::once((&*self.resource.api_version, &*self.resource.kind))
            .chain(self.dependents.iter().map(|entry| (&*entry.api_version, &*entry.kind)))
            .chain(self.references.iter().map(|entry| (&*entry.api_version, &*entry.kind)))
            .collect()
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency.unwrap_or(16)
    }

    pub fn limits(&self) -> trimtab_contract::Limits {
        let (given, default) = (&self.limits, trimtab_contract::Limits::default());
        trimtab_contract::Limits {
            memory: given.memory.map_or(default.memory, |size| size.0),
            timeout: given.timeout.map_or(default.timeout, |period| period.0),
            output: given.output.map_or(default.output, |size| size.0),
        }
    }
}

impl Resource {
    pub fn group_kind(&self) -> GroupKind {
        GroupKind::new(&self.api_version, &self.kind)
    }

    pub fn rules(&self) -> [&[String]; 3] {
        [&self.ignore_field_drift, &self.ignore_fields, &self.additive_members]
    }

    pub fn selection(&self) -> Selection {
        let (labels, annotations) = (self.selector.clone(), self.annotation_selector.clone());
        Selection { labels, annotations, on_unmatch: self.on_unmatch }
    }

    pub fn is_parent(&self, object: &Value) -> bool {
        GroupKind::of(object) == self.group_kind()
            && self.watches(object.metadata()["namespace"].text())
            && self.selection().selects(object)
    }

    pub fn watches(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.iter().any(|watched| watched == namespace))
    }

    pub fn role(&self) -> Role {
        self.role.unwrap_or(if self.group_kind().is_built_in() { Role::Decorator } else { Role::Controller })
    }
}
