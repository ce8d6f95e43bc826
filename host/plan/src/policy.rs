//! What a Reconciler allows, checked against the cluster's schemas.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::rules::Ignorable;
use crate::schema::Purpose;
use crate::{
    Effect, GroupKind, KindInfo, Object, Parent, Path, PathError, Propagation, Rule, Schema, Selection, Source, marks,
    or_default,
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
    /// Namespaces, as globs, where objects may go. By default, the parent's own.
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
}

impl DependentOptions {
    /// Takes on the deletion policy of an entry for the same kind, if that keeps more.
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
        let holds_data = kind.holds_others() || kind.is("", "PersistentVolumeClaim") || kind.is("", "PersistentVolume");
        let default_policy = if holds_data { DeletionPolicy::Retain } else { DeletionPolicy::Delete };
        let mut checked = Self {
            deletion_policy: options.deletion_policy.unwrap_or(default_policy),
            schema: info.as_ref().map(|info| info.schema.clone()).unwrap_or_default(),
            rules: Vec::new(),
            ignorable: Ignorable::Under(Vec::new()),
            writable: None,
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
        self.rules = reconciler_rules(
            [&options.ignore_field_drift, &options.ignore_fields, &options.additive_members],
            &self.kind,
            &self.schema,
        )?;
        self.ignorable = ignorable(&options.ignorable, &self.kind, &self.schema)?;
        self.writable = options.writable.as_ref().map(|paths| writable(paths, &self.kind, &self.schema)).transpose()?;
        Ok(())
    }

    pub(crate) fn rule(&self, effect: Effect, path: &str, source: Source) -> Result<Rule, PathError> {
        Rule::new(effect, path, source, &self.kind, &self.schema)
    }
}

/// The `resource` of a Reconciler with its paths checked.
#[derive(Clone, Debug, PartialEq)]
pub struct ParentKind {
    pub info: Arc<KindInfo>,
    /// The host sets conditions on it, which a Decorator does not.
    pub controller: bool,
    pub(crate) writable: Vec<Path>,
    pub(crate) ignorable: Ignorable,
}

impl ParentKind {
    /// Whether anything may be written to the status subresource, or else to the object itself.
    pub fn is_written(&self, status: bool) -> bool {
        let has_status = self.info.status_subresource;
        let reaches = |path: &Path| {
            if path.0.is_empty() {
                has_status || !status
            } else {
                (has_status && path.starts_with(&["status"])) == status
            }
        };
        (status && self.holds_conditions()) || self.writable.iter().any(reaches)
    }

    pub fn new(
        info: Arc<KindInfo>,
        controller: bool,
        writable_paths: Option<&[String]>,
        ignorable_paths: &[String],
    ) -> Result<Self, String> {
        let writable = match writable_paths {
            Some(paths) => writable(paths, &info.kind, &info.schema)?,
            None => "status".parse().into_iter().filter(|_| controller).collect(),
        };
        Ok(Self { ignorable: ignorable(ignorable_paths, &info.kind, &info.schema)?, info, controller, writable })
    }
}

/// From `ignoreFieldDrift`, `ignoreFields` and `additiveMembers`, in that order.
pub fn reconciler_rules(options: [&[String]; 3], kind: &GroupKind, schema: &Schema) -> Result<Vec<Rule>, String> {
    let effects = [Effect::IgnoreFieldDrift, Effect::IgnoreFields, Effect::AdditiveMembers].into_iter().zip(options);
    let rule = |effect: Effect, path: &String| {
        Rule::new(effect, path, Source::Reconciler, kind, schema)
            .map_err(|error| format!("{}: {error}", effect.option()))
    };
    effects.flat_map(|(effect, paths)| paths.iter().map(move |path| rule(effect, path))).collect()
}

fn writable(paths: &[String], kind: &GroupKind, schema: &Schema) -> Result<Vec<Path>, String> {
    // The path with no steps covers everything.
    let checked = paths
        .iter()
        .map(|path| if path == "*" { Ok(Path::default()) } else { schema.path(kind, path, Purpose::Write) });
    checked.collect::<Result<_, _>>().map_err(|error| format!("writable: {error}"))
}

fn ignorable(paths: &[String], kind: &GroupKind, schema: &Schema) -> Result<Ignorable, String> {
    Ignorable::new(paths, kind, schema).map_err(|error| format!("ignorable: {error}"))
}

/// Rules that a Reconciler's document cannot set. They let it take over from another controller.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicyOptions {
    /// Objects without marks are adopted if the parent controls them, or if they are retained and a superseded
    /// manager wrote them.
    pub adopts_unmarked: bool,
    /// The other controller's finalizer, which ours replaces.
    pub former_finalizer: Option<String>,
    /// The plugin's fields on the parent are forced, unless the parent has changed since the call.
    pub forces_parent_fields: bool,
    /// Owner references in an output are dropped, unless the kind is retained.
    pub drops_declared_owners: bool,
    /// The dependents of a cluster-scoped parent may be in any namespace by default.
    pub reaches_all_namespaces: bool,
    /// Absent where the user has no such option to set.
    pub may_delete_parent: Option<bool>,
}

/// One Reconciler's rules.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub reconciler: String,
    pub manager: String,
    pub parent: ParentKind,
    /// The declared entries, then copies of them for other versions that an output uses.
    pub dependents: Vec<Arc<DependentKind>>,
    pub selection: Selection,
    /// The plugin is called, and nothing is written.
    pub observe: bool,
    /// Ours, then the one that it replaces.
    pub finalizers: Vec<String>,
    pub options: PolicyOptions,
    /// For a resource outside the cluster, the Reconciler's rules on the parent's `spec`.
    pub external: Option<Vec<Rule>>,
}

impl Policy {
    pub fn new(reconciler: &str, parent: ParentKind, dependents: Vec<Arc<DependentKind>>) -> Self {
        Self {
            reconciler: reconciler.to_owned(),
            manager: marks::manager(reconciler),
            parent,
            dependents,
            selection: Selection::default(),
            observe: false,
            finalizers: vec![marks::finalizer(reconciler)],
            options: PolicyOptions::default(),
            external: None,
        }
    }

    /// Whether the parent has one of our finalizers.
    pub fn holds(&self, parent: &Value) -> bool {
        self.finalizers.iter().any(|name| parent.has_finalizer(name))
    }

    pub fn propagation(&self, parent: &Value) -> Propagation {
        Propagation::of(parent, &self.finalizers[0])
    }

    pub fn dependent(&self, kind: &GroupKind) -> Option<&Arc<DependentKind>> {
        self.dependents.iter().find(|declared| declared.kind == *kind)
    }

    pub fn dependent_in_version(&self, kind: &GroupKind, api_version: &str) -> Option<&Arc<DependentKind>> {
        self.dependents.iter().find(|declared| declared.kind == *kind && declared.options.api_version == api_version)
    }
}

impl Parent {
    /// Whether a `namespaces` option reaches this namespace.
    pub fn reaches(&self, globs: Option<&[String]>, namespace: &str) -> bool {
        globs.map_or(self.own_namespace() == Some(namespace), |globs| any_glob_matches(globs, namespace))
    }
}

pub(crate) fn any_glob_matches(globs: &[String], text: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new(glob).matches(text))
}
