//! What a Reconciler allows, checked against the cluster's schemas.

use std::sync::Arc;

use serde_json::Value;

use crate::conflict_rules::ConflictRules;
use crate::field_set::Managers;
use crate::object::{is_empty_collection, map_at};
use crate::summary::is_hosts;
use crate::{
    ConflictPolicy, DependentKind, FieldSet, GroupKind, Object, ParentKind, Part, Propagation, ReferenceKind, Rule,
    Selection, marks,
};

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
    /// The parent's `status.observedGeneration` is left to the plugin.
    pub leaves_generation: bool,
    /// Owner references in an output are dropped, unless the kind is retained.
    pub drops_declared_owners: bool,
    /// The dependents of a cluster-scoped parent may be in any namespace by default.
    pub reaches_all_namespaces: bool,
    /// Whether the plugin may delete its parent. `None` if the configuration has no such option.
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
    /// Only the entries that are writable or evictable.
    pub references: Vec<Arc<ReferenceKind>>,
    pub selection: Selection,
    /// The plugin is called, and nothing is written.
    pub observe: bool,
    /// Dependents get the [label of their shard](crate::shard) with their next write.
    pub is_sharded: bool,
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
            references: Vec::new(),
            selection: Selection::default(),
            observe: false,
            is_sharded: false,
            finalizers: vec![marks::finalizer(reconciler)],
            options: PolicyOptions::default(),
            external: None,
        }
    }

    /// The policy for the status that is stored once the writes have worked. It has a manager of its own, so that no
    /// other write to the status removes it.
    pub fn on_success(&self) -> Self {
        let parent = ParentKind { controller: false, ..self.parent.clone() };
        Self { manager: format!("{}{}", self.manager, marks::ON_SUCCESS), parent, ..self.clone() }
    }

    /// Whether the parent has one of our finalizers.
    pub fn holds(&self, parent: &Value) -> bool {
        self.finalizers.iter().any(|name| parent.has_finalizer(name))
    }

    /// Whether the host sets the parent's `status.observedGeneration`.
    pub(crate) fn sets_generation(&self) -> bool {
        self.parent.holds_generation() && !self.options.leaves_generation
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

    /// The fields of the parent that the plugin manages.
    pub fn managed(&self, live: &Value) -> Value {
        let mut managed =
            self.without_host_conditions(self.held_on_parent(live).extract(live, self.parent.info.schema.root()));
        map_at(&mut managed, &[]).retain(|_, value| !is_empty_collection(value));
        managed
    }

    pub(crate) fn held_on_parent<'v>(&self, live: &'v Value) -> FieldSet<'v> {
        let mut held = FieldSet::default();
        // If the parent is also a dependent of this Reconciler, our main entry holds its fields as a dependent.
        let parts =
            [Part::Main, Part::Status].into_iter().filter(|part| *part == Part::Status || !self.also_keeps(live));
        parts
            .filter_map(|part| Managers::of(live, &self.manager, part.subresource()).ours)
            .for_each(|ours| held.add(ours));
        held
    }

    pub(crate) fn without_host_conditions(&self, mut parent: Value) -> Value {
        if let Some(Value::Object(status)) = parent.get_mut("status").filter(|_| self.parent.holds_conditions())
            && let Some(Value::Array(conditions)) = status.get_mut("conditions")
        {
            conditions.retain(|condition| !is_hosts(condition));
            status.retain(|name, value| name != "conditions" || !is_empty_collection(value));
            map_at(&mut parent, &[]).retain(|name, value| name != "status" || !is_empty_collection(value));
        }
        parent
    }

    pub(crate) fn also_keeps(&self, parent: &Value) -> bool {
        parent.label(marks::RECONCILER) == Some(&self.reconciler)
    }

    /// Another Reconciler that sets the conditions of this parent.
    pub fn other_controller<'v>(&self, live: &'v Value) -> Option<&'v str> {
        live["status"]["conditions"].items().iter().find(|condition| condition["type"] == "Synced")?;
        let superseded: Vec<String> = self.superseded();
        let conflict_rules = self.parent_conflict_rules(&superseded);
        let holds_synced = |entry: &&Value| {
            let held = &entry["fieldsV1"]["f:status"]["f:conditions"];
            is_empty_collection(held) || held.get(r#"k:{"type":"Synced"}"#).is_some()
        };
        let holders = live.metadata()["managedFields"].items().iter().filter(holds_synced);
        holders.map(|entry| entry["manager"].text()).find(|name| self.parent.controller && conflict_rules.is_peer(name))
    }

    pub(crate) fn superseded(&self) -> Vec<String> {
        self.dependents.iter().flat_map(|kind| kind.options.supersedes.iter().cloned()).collect()
    }

    pub(crate) fn parent_conflict_rules<'a>(&'a self, supersedes: &'a [String]) -> ConflictRules<'a> {
        ConflictRules {
            manager: &self.manager,
            on_conflict: if self.options.forces_parent_fields { ConflictPolicy::Force } else { ConflictPolicy::Fail },
            yield_to: &[],
            supersedes,
            force_status: true,
        }
    }
}
