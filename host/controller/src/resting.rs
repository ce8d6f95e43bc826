//! A parent whose last reconcile left nothing to do. News of a dependent's status then costs no call and no plan.

use std::collections::HashMap;

use serde_json::Value;
use trimtab_cluster::{Key, Stamp, now_rfc3339};
use trimtab_plan::{GroupKind, ObjectId, Parent, ParentWriter, Part, Readiness, Reason, Summary, Unawaited, UserRules};

use crate::bound_spec::BoundSpec;
use crate::memory::ParentMemory;
use crate::metrics::Metrics;
use crate::plugin::ParentChange;
use crate::queue::Trigger;
use crate::report::Report;
use crate::writer::{Live, ObjectWrite, Writer};

pub type RestingParents = HashMap<Key, Box<Resting>>;

pub struct Resting {
    /// The kinds of dependent that the plugin has read.
    kinds_read: Box<[GroupKind]>,
    unawaited: Unawaited,
    /// Absent if a change of readiness needs a reconcile.
    pub status: Option<RestingStatus>,
}

/// What it takes to write the parent's status again with another `Ready`.
#[derive(Clone)]
pub struct RestingStatus {
    summary: Summary,
    /// The plugin's fields of the parent, as JSON text, which is several times smaller than a tree.
    fields: Option<Box<str>>,
}

impl Resting {
    /// `None` unless the parent is at rest. With `needs_calls`, each change of readiness gets a reconcile.
    pub fn after(report: &mut Report, needs_calls: bool) -> Option<Self> {
        let Report { reason, context, progress, requeue, .. } = report;
        // A plugin that sends requests may learn something new when a dependent reports.
        let is_at_rest = *reason == Some(Reason::Synced)
            && progress.summary.deferred.is_empty()
            && context.requests.sent().is_none()
            && !(requeue.retry.is_some() || requeue.damped.is_some() || requeue.read_own_write);
        let is_plain = !needs_calls
            && matches!(progress.parent, ParentChange::None | ParentChange::Set(_))
            && progress.users.own.is_empty()
            && !progress.summary.conditions_are_refused;
        is_at_rest.then(|| Self {
            kinds_read: context.kinds_read.lock().iter().cloned().collect(),
            unawaited: std::mem::take(&mut progress.unawaited),
            status: is_plain.then(|| RestingStatus {
                summary: progress.summary.clone(),
                fields: progress.parent.fields().map(|fields| fields.to_string().into()),
            }),
        })
    }

    pub fn has_read(&self, kind: &GroupKind) -> bool {
        self.kinds_read.contains(kind)
    }

    /// Takes in a dependent's new readiness, and returns the work that follows from it.
    pub fn note(&mut self, parent: &ObjectId, id: &ObjectId, readiness: &Readiness, stamp: Stamp) -> Option<Trigger> {
        let place = self.unawaited.place_of(id).filter(|_| !matches!(readiness, Readiness::Failed(_)));
        let Some((place, RestingStatus { summary, .. })) = place.zip(self.status.as_mut()) else {
            return Some(Trigger::Dependent(stamp));
        };
        let before = summary.unready();
        summary.set_readiness(place, &id.shown_to(parent), readiness);
        (summary.unready() != before).then_some(Trigger::Readiness)
    }
}

impl RestingStatus {
    /// Returns the parent's version afterwards. `None` if anything is amiss, which a reconcile will deal with and report.
    pub async fn write(
        &self,
        bound: &BoundSpec,
        metrics: &Metrics,
        key: &Key,
        memory: &mut ParentMemory,
    ) -> Option<Stamp> {
        let (version, settled) = (&mut memory.settling.get_mut().parent, &mut memory.parent_writes.get_mut().settled);
        let cached = bound.parents.get(key).filter(|cached| Some(cached.stamp) == *version)?;
        let (policy, parent) = (&bound.policy, Parent::new(serde_json::from_str(&cached.without_spec()?).ok()?));
        let fields: Option<Value> = self.fields.as_deref().map(serde_json::from_str).transpose().ok()?;
        let planner = ParentWriter {
            policy,
            parent: &parent,
            users: &UserRules::default(),
            fields: fields.as_ref(),
            summary: Some(&self.summary),
            now: &now_rfc3339(),
            verbose: false,
        };
        let plan = planner.plan(Part::Status, &parent.object, settled.status);
        let has_two_steps = plan.write.as_ref().is_some_and(|write| write.first.is_some());
        if has_two_steps || plan.problem.is_some() || policy.other_controller(&parent.object).is_some() {
            return None;
        }
        if let Some(write) = &plan.write {
            let write = ObjectWrite::new(&policy.parent.info, &parent.id, Some(&parent.object), write.into());
            let write = ObjectWrite { subresource: Part::Status.subresource(), ..write };
            let response = Live { bound, metrics }.send(write).await.ok()?;
            *version = Some(response.cached.stamp);
            settled.status = plan.settled(policy, Part::Status, &response.cached.without_spec()?);
        }
        memory.counted = Some(metrics.count_parent(Reason::Synced, self.summary.is_ready()));
        *version
    }
}
