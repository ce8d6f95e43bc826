//! A dependent as the plugin wants it.

use std::sync::Arc;

use serde::Deserializer;
use serde_json::Value;

use crate::conflict_rules::ConflictRules;
use crate::object::map_at;
use crate::settled::Scope;
use crate::{
    After, ApiStatus, ConflictPolicy, DeletionPolicy, DependentKind, GroupKind, ImmutablePolicy, Object, ObjectId,
    Parent, Path, Policy, Problem, Reason, Rule, Selector, Settled, Write, annotations,
};

/// One cleaned object of an admitted output.
#[derive(Debug)]
pub struct Desired {
    pub id: ObjectId,
    /// How messages name it.
    pub shown: String,
    pub kind: Arc<DependentKind>,
    pub object: Value,
    pub hold: bool,
    /// It was derived from the live object, so changes are found by comparing values and not digests.
    pub echoed: bool,
    /// The plugin's own rules for it.
    pub(crate) rules: Vec<Rule>,
    /// Ignored fields that get a value again whenever they have none.
    pub(crate) generated: Vec<Path>,
    pub(crate) deletion_policy: DeletionPolicy,
    /// Objects of the same output, by index.
    pub(crate) after: Vec<usize>,
    /// The same objects, in the form that outlasts the output.
    pub follows: After,
    /// It waits for all objects of lower stages. Pruning comes after stage 0.
    pub stage: i16,
    /// Within a stage, lower waves are written first.
    pub(crate) wave: usize,
}

impl Desired {
    pub(crate) fn has_owner_reference(&self, parent: &Parent) -> bool {
        self.deletion_policy != DeletionPolicy::Retain && parent.can_own(&self.id)
    }

    /// Whether only the host can remove it, or the parent's share in it, when the parent goes.
    pub fn needs_finalizer(&self, parent: &Parent) -> bool {
        self.kind.options.shared || (self.deletion_policy != DeletionPolicy::Retain && !parent.can_own(&self.id))
    }

    pub(crate) fn settled<'j>(&self, policy: &Policy, intent: u64, live: impl Deserializer<'j>) -> Option<Settled> {
        let scope = if self.object.get("status").is_some() { Scope::Both } else { Scope::Main };
        Settled::new(intent, live, &policy.manager, scope)
    }

    pub(crate) fn conflict_rules<'a>(&'a self, policy: &'a Policy) -> ConflictRules<'a> {
        let options = &self.kind.options;
        ConflictRules {
            manager: &policy.manager,
            on_conflict: options.on_conflict,
            yield_to: &options.yield_to,
            supersedes: &[],
            force_status: false,
        }
    }

    /// Answers a conflict that the planner could not foresee, such as with an entry of another API version.
    pub fn settle_conflict(
        &self,
        policy: &Policy,
        mut write: Write,
        live: &Value,
        status: &ApiStatus,
    ) -> Result<Write, Problem> {
        if self.conflict_rules(policy).toward(status.rivals(), false) != ConflictPolicy::Force {
            return Err(Reason::FieldConflict.because(format!("{}: {}", self.shown, status.describe())));
        }
        write.force = true;
        map_at(&mut write.body, &["metadata"]).insert("resourceVersion".into(), live.resource_version().into());
        Ok(write)
    }

    pub fn may_be_recreated(&self) -> bool {
        self.kind.options.on_immutable == ImmutablePolicy::Recreate && self.deletion_policy == DeletionPolicy::Delete
    }

    /// Why the live object must not be deleted and recreated, even if its kind allows that.
    pub fn why_irreplaceable(&self, parent: &Parent, live: &Value) -> Option<&'static str> {
        let takes_claims = live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
        if annotations::retains(live) || annotations::retains(&parent.object) {
            Some("it is retained")
        } else if is_stateful_set(live) && takes_claims && !self.hands_on_pods(live) {
            Some("its claims would go with it; set persistentVolumeClaimRetentionPolicy.whenDeleted to Retain first")
        } else {
            None
        }
    }

    /// Whether the replacement will adopt the old object's pods, which are therefore orphaned and not deleted.
    pub fn hands_on_pods(&self, live: &Value) -> bool {
        let selector = |object: &Value| serde_json::from_value::<Selector>(object["spec"]["selector"].clone()).ok();
        is_stateful_set(live) && selector(live) == selector(&self.object)
    }
}

fn is_stateful_set(object: &Value) -> bool {
    GroupKind::of(object).is("apps", "StatefulSet")
}
