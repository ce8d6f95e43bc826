//! A dependent that several parents share. Each holds its fields as a patch does, and its entry is its share.
//!
//! It has no owner reference. So only the host deletes it, and only in a version that shows no other share.
//! A share that must stay is renamed, and goes on counting: nobody forces its fields or deletes the object.

use serde_json::{Value, json};

use super::handover::without_marks;
use super::planner::{PatchAction, PatchMemory, PatchPlan, Planner};
use crate::entries::{Entry, entries, entries_patch};
use crate::field_set::{Key, has_apply_entry};
use crate::finalizer::metadata_patch;
use crate::ownership::{Ownership, asked_policy, names_parent, ownership};
use crate::{
    DeletionPolicy, DependentKind, Desired, FieldSet, GroupKind, Object, ObjectId, Parent, Policy, Problem, Reason,
    UserRules, hand_over, is_restored, marks,
};

/// Each has an entry in `managedFields`, and is reconciled when the object changes.
const MAX_SHARES: usize = 256;

#[derive(Clone, Copy)]
pub struct Share<'a> {
    pub policy: &'a Policy,
    pub parent: &'a Parent,
    pub users: &'a UserRules,
    pub kind: &'a DependentKind,
    pub id: &'a ObjectId,
    pub memory: &'a PatchMemory,
}

impl Share<'_> {
    pub fn manager(&self) -> String {
        marks::sharing_manager(&self.policy.reconciler, &self.parent.id)
    }

    fn left_manager(&self) -> String {
        marks::left_manager(&self.policy.reconciler, &self.parent.id)
    }

    /// Takes a share with the marks alone, so that the object stays for a parent whose fields wait or conflict.
    pub fn join(&self, live: &Value) -> PatchPlan {
        let (Self { policy, parent, kind, .. }, shown) = (*self, self.id.shown_to(&self.parent.id));
        let converted = || PatchPlan::only(PatchAction::Prepare(self.conversion(live)));
        let blocked = |problem: Problem| PatchPlan::only(PatchAction::Blocked(problem.retried()));
        match ownership(policy, kind, parent, live) {
            _ if live.is_terminating() => self.plan(Some(&json!({})), live),
            _ if has_apply_entry(live, &self.left_manager()) => renamed(live, &self.left_manager(), &self.manager()),
            _ if sharers(policy, live).count() >= MAX_SHARES => {
                blocked(Reason::LimitExceeded.because(format!("{shown} is shared by {MAX_SHARES} parents already")))
            }
            _ if is_shared(policy, live) => self.plan(Some(&json!({})), live),
            Ownership::Ours => converted(),
            _ if is_restored(policy, parent, live) => converted(),
            Ownership::Adoptable => self.plan(Some(&json!({})), live),
            Ownership::Foreign(why) => blocked(Reason::ObjectNotOwned.because(format!("{shown} {why}"))),
        }
    }

    /// For an object that is missing, or that the parent has joined.
    pub fn declare(&self, desired: &Desired, live: Option<&Value>) -> PatchPlan {
        self.plan(Some(&desired.object), live.unwrap_or(&Value::Null))
    }

    /// Gives the share up. With `keeps`, under retention, or if it is the last, it is left behind.
    pub fn leave(&self, live: &Value, keeps: bool) -> PatchPlan {
        let (manager, is_retained) =
            (self.manager(), asked_policy(self.kind, self.parent, live) == DeletionPolicy::Retain);
        if keeps || is_retained || is_last_share(self.policy, live) {
            return renamed(live, &manager, &self.left_manager());
        }
        self.transfer_fields(live, &manager)
            .map_or_else(|| self.plan(None, live), |patch| PatchPlan::only(PatchAction::Prepare(patch)))
    }

    /// Gives up a share whose fields the server does not let go. They stay until the object goes.
    pub fn abandon(&self, live: &Value) -> PatchPlan {
        PatchPlan::only(hand_over(live, &self.manager()).map_or(PatchAction::Unchanged, PatchAction::HandOver))
    }

    fn plan(&self, fields: Option<&Value>, live: &Value) -> PatchPlan {
        let (Self { policy, kind, id, memory, .. }, shown) = (*self, &self.id.shown_to(&self.parent.id));
        if fields.is_some() && live.is_terminating() {
            let problem = Reason::Waiting.because(format!("{shown} is being deleted")).retried();
            return PatchPlan::only(PatchAction::Blocked(problem));
        }
        if fields.is_some() && live.label(marks::SHARD).is_some() {
            return PatchPlan::only(PatchAction::Prepare(metadata_patch(live, "labels", without_shard())));
        }
        let planner = Planner {
            manager: &self.manager(),
            kind,
            id,
            shown,
            fields: fields.unwrap_or(&Value::Null),
            live,
            memory,
            is_withdrawal: fields.is_none(),
            takes_back_own: false,
            shared_by: Some((&policy.reconciler, self.users)),
        };
        planner.plan()
    }

    /// A merge patch that makes an ordinary dependent of this parent a shared one.
    fn conversion(&self, live: &Value) -> Value {
        let (manager, mut all) = (self.manager(), entries(live));
        all.iter_mut()
            .filter(|entry| entry.is_main_apply_of(&self.policy.manager))
            .for_each(|ours| ours.manager = &manager);
        let keys = ["metadata", "labels", marks::RECONCILER].map(|name| Key::Field(name.into()));
        let label = FieldSet { member: true, ..FieldSet::default() }.under(&keys);
        all.push(Entry::new(&manager, true, live["apiVersion"].text(), label));
        let mut patch = entries_patch(live, all).unwrap_or_default();
        let owners = live.metadata()["ownerReferences"].items().iter();
        let others = Vec::from_iter(owners.filter(|owner| !names_parent(owner, self.parent, live)));
        patch["metadata"]["ownerReferences"] = json!(Some(others).filter(|others| !others.is_empty()));
        patch["metadata"]["annotations"] = json!({marks::PARENT: null, marks::STATE: null});
        if live.label(marks::SHARD).is_some() {
            patch["metadata"]["labels"] = without_shard();
        }
        patch
    }

    /// A merge patch that gives our fields to those who have only joined so far. They may yet want them, such as a
    /// password that their plugin is about to read, and their next apply removes the rest.
    fn transfer_fields(&self, live: &Value, manager: &str) -> Option<Value> {
        let has_only_marks = |entry: &Entry<'_>| without_marks(entry.fields.clone(), entry.manager).is_empty();
        let mut all = entries(live);
        let ours = all.iter().find(|entry| entry.is_main_apply_of(manager)).filter(|ours| !has_only_marks(ours))?;
        let fields = without_marks(ours.fields.clone(), manager);
        let sharers = Vec::from_iter(sharers(self.policy, live).filter(|sharer| !marks::is_left_manager(sharer)));
        for heir in all.iter_mut().filter(|entry| sharers.contains(&entry.manager) && has_only_marks(entry)) {
            heir.fields.add(fields.clone());
        }
        entries_patch(live, all)
    }
}

/// A merge patch to the labels, since every shard must see a shared object.
fn without_shard() -> Value {
    json!({marks::SHARD: null})
}

fn renamed(live: &Value, old: &str, new: &str) -> PatchPlan {
    let mut all = entries(live);
    all.iter_mut().filter(|entry| entry.is_main_apply_of(old)).for_each(|entry| entry.manager = new);
    PatchPlan::only(entries_patch(live, all).map_or(PatchAction::Unchanged, PatchAction::Prepare))
}

fn sharers<'v>(policy: &Policy, live: &'v Value) -> impl Iterator<Item = &'v str> {
    let managers = live.metadata()["managedFields"].items().iter().filter(|entry| entry["operation"] == "Apply");
    let is_ours = |manager: &&str| marks::sharing_reconciler(manager) == Some(&policy.reconciler);
    managers.map(|entry| entry["manager"].text()).filter(is_ours)
}

fn has_marks(policy: &Policy, live: &Value) -> bool {
    live.label(marks::RECONCILER) == Some(&policy.reconciler) && live.flag(marks::SHARED)
}

/// Whether any parent of the Reconciler may join it. The marks are enough, as after a restore.
pub fn is_shared(policy: &Policy, live: &Value) -> bool {
    sharers(policy, live).next().is_some() || has_marks(policy, live)
}

pub fn is_shared_by(policy: &Policy, parent: &Parent, live: &Value) -> bool {
    sharers(policy, live).next().is_some()
        && has_apply_entry(live, &marks::sharing_manager(&policy.reconciler, &parent.id))
}

/// The parents that have a share in an object that no watch reports. A name that had to be shortened does not tell.
pub(crate) fn parents_of_unlabelled(policy: &Policy, live: &Value) -> Vec<ObjectId> {
    let is_labelled = live.label(marks::RECONCILER) == Some(&policy.reconciler);
    let parent = |manager| {
        let (namespace, name) = marks::split_parents_manager(manager)?.1.split_once('/')?;
        Some(ObjectId { kind: policy.parent.info.kind.clone(), namespace: namespace.into(), name: name.into() })
    };
    let tells = |manager: &&str| !(is_labelled || marks::is_left_manager(manager) || manager.contains('%'));
    sharers(policy, live).filter(tells).filter_map(parent).collect()
}

pub fn is_last_share(policy: &Policy, live: &Value) -> bool {
    sharers(policy, live).count() == 1
}

/// The deletion policy of an object that the parent shares, if no one else has a claim on it.
pub(crate) fn policy_of_last(policy: &Policy, parent: &Parent, live: &Value) -> Option<DeletionPolicy> {
    let is_controlled = live.metadata()["ownerReferences"].items().iter().any(|owner| owner["controller"] == true);
    let kind = policy.dependent(&GroupKind::of(live))?;
    (is_last_share(policy, live) && has_marks(policy, live) && !is_controlled).then(|| asked_policy(kind, parent, live))
}
