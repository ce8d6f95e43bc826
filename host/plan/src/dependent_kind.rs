//! An entry of `dependents`, as written and as checked against the kind's schema.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use trimtab_object::readiness_by;

use crate::object::is_empty_collection;
use crate::ready_when::ReadyWhen;
use crate::rules::{Ignorable, ignorable, writable};
use crate::settled::Scope;
use crate::{
    Effect, GroupKind, KindInfo, Object, Path, PathError, Readiness, Rule, Schema, Settled, Source, or_default,
    readiness, reconciler_rules, run,
};

/// A kind that the plugin may return, and the rules for its objects.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct DependentOptions {
    /// The group and version to watch. The plugin may return other versions too.
    pub api_version: String,
    /// The kind that the plugin may return.
    pub kind: String,
    /// Paths that are set once, and afterwards never corrected, changed or removed.
    #[serde(default, deserialize_with = "or_default")]
    pub ignore_field_drift: Vec<String>,
    /// Paths that are never set and never reported.
    #[serde(default, deserialize_with = "or_default")]
    pub ignore_fields: Vec<String>,
    /// Atomic lists in which only the declared members are added and removed.
    #[serde(default, deserialize_with = "or_default")]
    pub additive_members: Vec<String>,
    /// Paths that users' annotations may name, or `*` for any.
    #[serde(default, deserialize_with = "or_default")]
    pub ignorable: Vec<String>,
    /// What to do when another manager holds a different value.
    #[serde(default, deserialize_with = "or_default")]
    pub on_conflict: ConflictPolicy,
    /// Managers, as globs, whose values are left alone.
    #[serde(default, deserialize_with = "or_default")]
    pub yield_to: Vec<String>,
    /// Paths that the plugin may set, or `*` for any. By default, all but finalizers and owner references.
    pub writable: Option<Vec<String>>,
    /// Namespaces, as globs, where objects may go. `.` is the parent's own, which is the default.
    pub namespaces: Option<Vec<String>>,
    /// Whether an object that exists already may be taken over.
    #[serde(default, deserialize_with = "or_default")]
    pub adoption_policy: AdoptionPolicy,
    /// Managers whose fields are taken over at adoption.
    #[serde(default, deserialize_with = "or_default")]
    pub supersedes: Vec<String>,
    /// When objects are deleted. By default `Delete`, but `Retain` for volumes, claims, Namespaces and CRDs.
    pub deletion_policy: Option<DeletionPolicy>,
    /// What to do when a field that cannot change has changed.
    #[serde(default, deserialize_with = "or_default")]
    pub on_immutable: ImmutablePolicy,
    /// A CEL expression that is true when the object, `self`, is ready. By default, the kstatus conventions decide.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_when: Option<String>,
    /// Whether several parents may return the same object, which then goes with the last of them.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ConflictPolicy {
    #[default]
    Force,
    Fail,
    Yield,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum AdoptionPolicy {
    #[default]
    Never,
    IfUnowned,
    IfAnnotated,
}

// Ordered from the least careful to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub enum DeletionPolicy {
    Delete,
    WithParent,
    Retain,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ImmutablePolicy {
    #[default]
    Fail,
    Recreate,
}

/// A `dependents` entry with its paths checked.
#[derive(Debug, PartialEq)]
pub struct DependentKind {
    pub kind: GroupKind,
    pub options: DependentOptions,
    /// Absent while the cluster does not serve the kind.
    pub info: Option<Arc<KindInfo>>,
    /// Why the entry does not fit the kind's schema.
    pub fault: Option<String>,
    pub deletion_policy: DeletionPolicy,
    pub(crate) schema: Schema,
    pub(crate) rules: Vec<Rule>,
    pub(crate) ignorable: Ignorable,
    pub(crate) writable: Option<Vec<Path>>,
    ready_when: Option<ReadyWhen>,
}

impl DependentOptions {
    /// Takes the deletion policy of another entry for the same kind, if that one deletes less.
    pub fn keep_as_much_as(&mut self, other: &Self) {
        let [own, other] = [&*self, other].map(|options| DependentKind::new(options.clone(), None));
        if own.kind == other.kind && own.deletion_policy < other.deletion_policy {
            (self.deletion_policy, self.on_immutable) = (Some(other.deletion_policy), ImmutablePolicy::default());
        }
    }
}

impl DependentKind {
    pub fn new(options: DependentOptions, info: Option<Arc<KindInfo>>) -> Self {
        let kind = GroupKind::new(&options.api_version, &options.kind);
        let default_policy = if kind.holds_data() { DeletionPolicy::Retain } else { DeletionPolicy::Delete };
        let mut checked = Self {
            deletion_policy: options.deletion_policy.unwrap_or(default_policy),
            schema: info.as_ref().map(|info| info.schema.clone()).unwrap_or_default(),
            rules: Vec::new(),
            ignorable: Ignorable::Under(Vec::new()),
            writable: None,
            ready_when: None,
            fault: None,
            kind,
            options,
            info,
        };
        checked.fault = checked.check().err();
        checked
    }

    fn check(&mut self) -> Result<(), String> {
        let options = &self.options;
        if options.on_immutable == ImmutablePolicy::Recreate && self.deletion_policy != DeletionPolicy::Delete {
            return Err("onImmutable: Recreate deletes objects, so it needs deletionPolicy: Delete".into());
        }
        if options.shared && (options.on_immutable == ImmutablePolicy::Recreate || !options.supersedes.is_empty()) {
            return Err("shared goes with neither onImmutable: Recreate nor supersedes".into());
        }
        self.rules = reconciler_rules(
            [&options.ignore_field_drift, &options.ignore_fields, &options.additive_members],
            &self.kind,
            &self.schema,
        )?;
        self.ignorable = ignorable(&options.ignorable, &self.kind, &self.schema)?;
        self.writable = options.writable.as_ref().map(|paths| writable(paths, &self.kind, &self.schema)).transpose()?;
        let ready_when = options.ready_when.as_deref().map(ReadyWhen::new).transpose();
        self.ready_when = ready_when.map_err(|fault| format!("readyWhen {fault}"))?;
        Ok(())
    }

    pub fn readiness(&self, live: &Value) -> Readiness {
        let usual = match &self.ready_when {
            Some(ready_when) => readiness_by(live, || ready_when.check(live)),
            None => match readiness(live) {
                Readiness::Ready if self.awaits_status(live) => Readiness::Pending("has no status yet".into()),
                judged => judged,
            },
        };
        if run::is_run(live) { run::readiness(live, usual) } else { usual }
    }

    /// Whether only the status subresource has changed. No plan then differs.
    pub fn is_status_change<'j>(&self, manager: &str, versions: [impl Deserializer<'j>; 2]) -> bool {
        let has_subresource = self.info.as_ref().is_some_and(|info| info.status_subresource);
        let [before, after] = versions.map(|live| Settled::new(0, live, manager, Scope::Main));
        has_subresource && before.is_some() && before == after
    }

    /// Whether the schema promises that a controller reports on the object, and none has.
    fn awaits_status(&self, live: &Value) -> bool {
        let (schema, status) = (self.schema.root().field("status"), &live["status"]);
        let is_listed = |name| schema.allows_field(name) && !schema.leaves_open(name);
        let is_default = |(name, value): (&String, &Value)| {
            schema.field(name).default() == Some(value)
                || schema.default().is_some_and(|default| default[name] == *value)
                || is_empty_collection(value)
        };
        schema.is_struct()
            && ["conditions", "observedGeneration"].into_iter().any(is_listed)
            && !self.kind.is_built_in()
            && status.members().all(is_default)
    }

    pub(crate) fn rule(&self, effect: Effect, path: &str, source: Source) -> Result<Rule, PathError> {
        Rule::new(effect, path, source, &self.kind, &self.schema)
    }
}
