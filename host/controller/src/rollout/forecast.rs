//! What one reconcile would do for one parent, in a form that can be compared with another's.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::Value;
use trimtab_cluster::{Key, is_outline};
use trimtab_contract::Cause;
use trimtab_plan::external::{OwnershipRecord, retains};
use trimtab_plan::{Need, Object, ObjectId, Problem, Reason, Summary, marks, need, stash};

use super::outcomes::shows_ready;
use crate::bound_spec::BoundSpec;
use crate::conditions::{condition, is_outdated};
use crate::dry_run;
use crate::fingerprint::fingerprint;
use crate::plugin::Plugin;
use crate::preview::{Intent, Preview, PreviewedObject};
use crate::reconcile::resource_id;
use crate::stand_ins::SkipFinalize;

/// A plugin with the spec that it runs under.
#[derive(Clone)]
pub struct Revision {
    pub bound: Arc<BoundSpec>,
    pub plugin: Arc<dyn Plugin>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Deletion {
    /// Only if the server finds the change immutable, and then it is created again.
    Replacement,
    /// Once a failure or a wait has passed.
    Later,
    Now,
}

#[derive(Default)]
pub struct Forecast {
    /// The plugin's failure, which leaves the rest unknown.
    pub failure: Option<Problem>,
    /// Why another dry run may give another result.
    pub passing_error: Option<String>,
    pub deletions: BTreeMap<ObjectId, Deletion>,
    pub creations: BTreeSet<ObjectId>,
    /// A hash of what each dependent would be.
    pub output: BTreeMap<ObjectId, u64>,
    /// A hash of each patch and eviction, in their order.
    pub references: Vec<u64>,
    /// Some dependent is not as the plugin wants it.
    pub is_pending: bool,
    /// A dependent was written for another output than this one.
    pub redeclares: bool,
    /// Why the parent is not `Ready` under this revision, with the reason that `Synced` would have.
    pub unready: Option<Problem>,
    /// The parent is one to sync, at least once it is not paused.
    pub is_synced: bool,
    pub is_paused: bool,
    /// The plugin waits or fails, so the dependents stay as they are.
    pub is_stopped: bool,
    pub ends_at_action: bool,
    /// Only if the output is unknown, because the plugin was not called or ended at an action: whether the parent is ready as it is.
    pub shows_ready: Option<bool>,
}

impl Revision {
    /// Whether a dry run may call the plugin.
    pub fn can_be_tried(&self) -> bool {
        let abilities = self.plugin.abilities();
        abilities.reconciles && !abilities.has_effects
    }

    /// Whether only real reconciles can show what the plugin does.
    pub fn has_effects(&self) -> bool {
        self.plugin.abilities().has_effects
    }

    /// Whether it may have an output that no dry run shows: it has effects, or may first send an action.
    pub fn may_hide_output(&self) -> bool {
        self.has_effects() || (!self.bound.spec().endpoints().is_empty() && self.plugin.external().is_none())
    }

    pub(super) async fn forecast(&self, parent: &Value) -> Forecast {
        let Self { bound, plugin } = self;
        // A brief call never waits, and other tasks share this thread.
        tokio::task::yield_now().await;
        // The deletions of a terminating parent are the user's own wish.
        if parent.is_terminating() || !bound.spec().resource.watches(parent.metadata()["namespace"].text()) {
            return Forecast::default();
        }
        // It may come from the cache of another revision, which does not select it.
        let whole =
            is_outline(parent).then(|| bound.parents.get(&Key::of(&ObjectId::of(parent)))?.value_or_cut()).flatten();
        let parent = whole.as_ref().unwrap_or(parent);
        let actual = need(&bound.policy, parent, plugin.abilities(), false);
        let need = match actual.clone() {
            Need::Nothing => return Forecast::default(),
            // Nothing would try the module again when the parent resumes.
            Need::Paused if bound.policy.observe => Need::Observe(Cause::Changed),
            Need::Paused => Need::Sync,
            need => need,
        };
        let finalizes = matches!(need, Need::Finalize { .. });
        let callee = SkipFinalize { plugin: &**plugin, calls_reconcile: self.can_be_tried() };
        let mut preview = dry_run(bound, &callee, parent.clone(), need, false).await;
        preview.excuse_conflicts_among_parents();
        let mut forecast = Forecast {
            is_synced: matches!(actual, Need::Sync | Need::Paused),
            is_paused: actual == Need::Paused,
            is_stopped: preview.stopped_by.is_some() && !preview.ends_at_action,
            ends_at_action: preview.ends_at_action,
            shows_ready: (self.has_effects() || preview.ends_at_action).then(|| shows_ready(bound, parent)),
            ..Forecast::of(&preview)
        };
        match preview.stopped_by {
            // The service does not answer now, and the resource would be deleted once it does.
            Some(_) if finalizes => {
                let has_resource =
                    plugin.external().is_some() && OwnershipRecord::of(parent, None).is_some() && !retains(parent);
                forecast.deletions.extend(has_resource.then(|| (resource_id(&preview.parent.id), Deletion::Later)));
            }
            Some(problem) if problem.reason.is_failure() => {
                let is_outside =
                    plugin.external().is_some() || preview.has_sent_requests || problem.reason == Reason::ApplyFailed;
                forecast.passing_error =
                    forecast.passing_error.or((is_outside && problem.retry).then(|| problem.message.clone()));
                forecast.failure = Some(problem);
            }
            _ => {}
        }
        forecast
    }
}

impl Forecast {
    /// Whether this shows the revision at work on dependents that exist.
    pub fn is_telling(&self) -> bool {
        self.is_synced && !self.is_paused && !self.is_stopped && (self.shows_ready.is_some() || !self.is_new())
    }

    /// Whether it concerns no object that exists.
    fn is_new(&self) -> bool {
        self.output.len() == self.creations.len() && self.references.is_empty()
    }

    fn of(preview: &Preview) -> Self {
        let mut forecast = Self { passing_error: preview.failed_read.clone(), ..Self::default() };
        let mut unwritten = None;
        for object in preview.objects().filter(|object| !stash::is_named(&object.id.name)) {
            let id = object.id.clone();
            let deletion = match object.intent {
                _ if object.is_run => None,
                Intent::Delete(_) => Some(Deletion::Now),
                Intent::DeleteLater => Some(Deletion::Later),
                _ => object.may_be_replaced.then_some(Deletion::Replacement),
            };
            forecast.deletions.extend(deletion.map(|deletion| (id.clone(), deletion)));
            forecast.creations.extend((object.intent == Intent::Create).then(|| id.clone()));
            forecast.redeclares |= object.is_redeclared;
            forecast.is_pending |= !matches!(object.intent, Intent::Nothing | Intent::Keep(_) | Intent::Retain);
            if matches!(object.intent, Intent::Create | Intent::Update | Intent::Delete(_)) {
                unwritten = Some(format!("{} has a write pending", id.shown_to(&preview.parent.id)));
            }
            forecast.output.insert(id, hash(object));
        }
        for object in preview.references.iter().filter(|object| !matches!(object.intent, Intent::Keep(_))) {
            forecast.redeclares |= object.is_redeclared || object.intent == Intent::Evict;
            forecast.is_pending |= object.intent != Intent::Nothing;
            if matches!(object.intent, Intent::Patch(_) | Intent::Evict) {
                unwritten = Some(format!("{} has a write pending", object.id.shown_to(&preview.parent.id)));
            }
            forecast.references.push(fingerprint((&object.id, hash(object))));
        }
        let why = why_unready(&preview.summary, preview.parent.body.as_ref());
        // What the dry run took to be written may well look ready.
        forecast.unready = match unwritten {
            Some(why) => Some(Reason::Waiting.because(why)),
            None => why.map(|why| preview.summary.reason().because(why)),
        };
        forecast
    }
}

/// `fields` are what the plugin sets on the parent, which may include `Ready`.
pub fn why_unready(summary: &Summary, fields: Option<&Value>) -> Option<String> {
    let own = fields.map_or(&Value::Null, |fields| condition(fields, "Ready"));
    match own["status"].as_str() {
        Some("True") if summary.problems.is_empty() => None,
        Some("False" | "Unknown") => {
            Some(format!("its plugin says {} {}", own["reason"].text(), own["message"].text()))
        }
        _ => summary.why_unready(),
    }
}

/// The state annotation is left out, since a change to it alone is none that a workload could notice.
fn hash(object: &PreviewedObject) -> u64 {
    let (mut hasher, mut body) = (DefaultHasher::new(), object.body.clone());
    if let Some(Value::Object(annotations)) = body.as_mut().and_then(|body| body.pointer_mut("/metadata/annotations")) {
        annotations.remove(marks::STATE);
    }
    match (&body, &object.intent) {
        (Some(body), _) => body.hash(&mut hasher),
        (None, Intent::Act(shown)) => shown.hash(&mut hasher),
        (None, intent) => std::mem::discriminant(intent).hash(&mut hasher),
    }
    hasher.finish()
}

/// A parent whose dependents a new revision changes.
#[derive(Clone, Copy)]
pub struct Change {
    pub was_ready: bool,
    /// It is paused or its plugin waits, so what the change does to it would show only later.
    pub is_deferred: bool,
}

/// `None` if the parent need not wait for a wave. `new` is its forecast under the new revision.
pub async fn change(parent: &Value, new: &Forecast, old: Option<&Revision>) -> Option<Change> {
    // With nothing to compare, an action is no sign of a change.
    let is_comparable = !new.ends_at_action || old.is_some_and(|old| old.plugin.abilities().reconciles);
    if let Some(shows_ready) = new.shows_ready.filter(|_| is_comparable) {
        // Any parent may change. With no old revision to run it meanwhile, only one that has something to lose waits.
        let waits = new.is_synced && (shows_ready || old.is_some_and(|old| old.plugin.abilities().reconciles));
        return waits.then_some(Change { was_ready: shows_ready && !new.is_paused, is_deferred: new.is_paused });
    }
    if !new.is_pending && new.failure.is_none() {
        return None;
    }
    let Some(old) = old.filter(|old| old.can_be_tried()) else {
        // With nothing to compare, an edit explains any change, and only the conditions tell how the parent was.
        let ready = condition(parent, "Ready");
        let was_ready = ready["status"] == "True" && !is_outdated(parent, ready);
        return (new.redeclares && was_ready)
            .then_some(Change { was_ready: new.is_synced && !new.is_paused, is_deferred: false });
    };
    let old = old.forecast(parent).await;
    let is_new = old.is_new() && new.is_new();
    let is_unknown = old.is_stopped && new.is_stopped;
    let is_deferred = is_unknown || old.is_paused;
    let was_ready = old.is_synced && !is_deferred && old.shows_ready.unwrap_or(old.unready.is_none());
    ((is_unknown || old.output != new.output || old.references != new.references) && !is_new)
        .then_some(Change { was_ready, is_deferred })
}
