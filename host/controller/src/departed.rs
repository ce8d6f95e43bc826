//! What is left to do for a parent that no longer exists.
//!
//! The API server checks for finalizers once, at the start of a deletion. If the first one is added after that, the
//! write succeeds and the object is removed all the same (kubernetes/kubernetes#77988). The watch then reports a last
//! state with the finalizer and no `deletionTimestamp`, which neither an orphan deletion nor a removal of the finalizer
//! can leave.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use trimtab_cluster::{Cached, Change, Key, Origin, now_rfc3339};
use trimtab_contract::Level;
use trimtab_plan::external::{OwnershipRecord, retains};
use trimtab_plan::{
    DeletionPolicy, Need, Object, ObjectId, Policy, annotations, is_removable, is_unproven, need, parent_uid_on, text,
};

use crate::context::Context;
use crate::memory::ParentMemory;
use crate::queue::{LONGEST_RETRY, Requeue};
use crate::reconcile::{Reconciling, read_unwatched, reconcile};
use crate::reporter::EventReason;
use crate::routing::{MissedEvents, Router};
use crate::strays;

/// How long the host tries to finalize a parent that exists only in its memory.
const PATIENCE: Duration = Duration::from_secs(3600);

/// A parent that has vanished while it had the finalizer, and was not terminating.
pub struct Unfinalized {
    last: Arc<Cached>,
    /// Otherwise the watch has missed its end, and someone may have removed the finalizer on purpose.
    is_final_state: bool,
    /// From the first attempt to finalize it.
    attempts: Option<(Instant, ParentMemory)>,
}

impl Unfinalized {
    pub fn of(policy: &Policy, change: &Change) -> Option<Self> {
        let last = change.before.as_ref().filter(|_| !policy.observe)?;
        // A response shows only the host's own deletions, which have a precondition.
        let is_gone = change.after.as_ref().map_or(change.origin != Origin::Response, |after| after.uid != last.uid);
        let object = is_gone.then(|| last.value_or_cut()).flatten()?;
        let is_final_state = change.after.is_none() && change.origin == Origin::Watch;
        (policy.holds(&object) && !object.is_terminating()).then(|| Self {
            last: last.clone(),
            is_final_state,
            attempts: None,
        })
    }
}

pub struct Departed<'a> {
    pub with: Reconciling<'a>,
    pub router: &'a Router,
}

impl Departed<'_> {
    /// `present` is the parent that has the name now. What has to be tried again goes back to the router.
    pub async fn settle(&self, key: &Key, missed: &mut MissedEvents, present: Option<&Cached>) -> Requeue {
        let mut requeue = Requeue::default();
        if let Some(mut gone) = missed.unfinalized.take()
            // A restore of etcd may have brought it back.
            && present.is_none_or(|present| present.uid != gone.last.uid)
            && let Some(again) = Box::pin(self.finalize(&mut gone, present.is_some())).await
        {
            self.router.missed.lock().entry(key.clone()).or_default().unfinalized.get_or_insert(gone);
            requeue = again;
        }
        if missed.has_no_parent
            && present.is_none()
            && Box::pin(self.retain_dependents(key, &mut missed.vanished)).await.is_err()
        {
            let mut all = self.router.missed.lock();
            let again = all.entry(key.clone()).or_default();
            again.has_no_parent = true;
            again.vanished.extend(missed.vanished.drain());
            requeue.retry = Some(LONGEST_RETRY);
        }
        requeue
    }

    /// Returns when to try again. Once there is a namesake, a plugin that cleans up by name would take what is its.
    async fn finalize(&self, gone: &mut Unfinalized, has_namesake: bool) -> Option<Requeue> {
        let (mut parent, with) = (gone.last.value_or_cut()?, self.with);
        mark_deleted(&mut parent);
        if !gone.is_final_state {
            warn(with, &parent, "the parent vanished unseen, and its finalizer may have been removed on purpose");
            return None;
        }
        let (since, memory) = gone.attempts.get_or_insert_with(|| {
            // Said first, since a crash would leave no other trace.
            let context = Context::of(with.bound.clone(), parent.clone());
            let left = leftovers(with, &context).unwrap_or("nothing".into());
            let message = format!("the API server removed the parent in spite of its finalizer; cleaning up {left}");
            context.log(Level::Warning, &message);
            (Instant::now(), ParentMemory { is_gone: true, ..ParentMemory::default() })
        });
        let need = need(&with.bound.policy, &parent, with.plugin.abilities(), false);
        let report = reconcile(with, parent.clone(), need, memory).await;
        report.reason?;
        if has_namesake || since.elapsed() > PATIENCE {
            let why = report.progress.summary.message();
            warn(with, &parent, &format!("the parent is gone, and could not be finalized ({why})"));
            return None;
        }
        Some(Requeue { retry: Some(LONGEST_RETRY), ..report.requeue })
    }

    /// An annotated dependent outlives its parent if admission stops the garbage collector, which then keeps trying.
    async fn retain_dependents(&self, key: &Key, vanished: &mut HashSet<ObjectId>) -> Result<(), ()> {
        let (bound, info) = (self.with.bound, &self.with.bound.parents.info);
        let mark = key.id(info).mark();
        // A kind that cannot be watched may stay so for good.
        let searched = strays::search(bound).await.or_else(|_| bound.watch_error().map(drop).ok_or(()));
        let strays = read_unwatched(self.with, key, vanished).await.map_err(drop)?;
        let marked = bound.dependents.iter().flat_map(|watches| watches.of_parent(&mark));
        let mut retained = marked.filter_map(|cached| cached.value_or_cut()).chain(strays).filter(annotations::retains);
        let Some(uid) = retained.find_map(|live| parent_uid_on(&live)) else { return searched };
        let metadata = json!({"namespace": &*key.namespace, "name": &*key.name, "uid": uid});
        let mut parent = json!({"apiVersion": info.api_version, "kind": info.kind.kind, "metadata": metadata});
        mark_deleted(&mut parent);
        let report = reconcile(self.with, parent, Need::Nothing, &mut ParentMemory::default()).await;
        report.requeue.retry.map_or(Ok(()), |_| Err(()))
    }
}

fn mark_deleted(parent: &mut Value) {
    parent["metadata"]["deletionTimestamp"] = now_rfc3339().into();
}

fn warn(with: Reconciling<'_>, parent: &Value, why: &str) {
    let context = Context::of(with.bound.clone(), parent.clone());
    if let Some(left) = leftovers(with, &context) {
        let event = EventReason::Kept.warning(format!("{why}, so this may stay: {left}"));
        context.log(Level::Warning, &event.message);
        with.bound.cluster.events.record(&context.policy().manager, parent, &event);
    }
}

/// Names what only the finalizer removes.
fn leftovers(with: Reconciling<'_>, context: &Context) -> Option<String> {
    let (policy, parent) = (context.policy(), &context.parent);
    let claim = OwnershipRecord::of(&parent.object, None).filter(|_| !retains(&parent.object));
    let has_hook = with.plugin.external().is_none() && with.plugin.abilities().finalizes;
    let is_left = |(id, live): &(&_, &Value)| {
        let is_doomed = is_removable(policy, parent, live).is_some_and(|asked| asked != DeletionPolicy::Retain);
        !parent.can_own(id) && (is_doomed || is_unproven(policy, parent, live))
    };
    let resource = claim.map(|claim| format!("the resource {}", claim.shown()));
    let dependents = context.live.iter().filter(is_left).map(|(id, _)| id.shown_to(&parent.id));
    let patches = context.bound.references.iter().flatten().flat_map(|watches| {
        let patched = watches.of_parent(&context.parents_manager()).into_iter();
        patched.map(|object| format!("the patch of {}", object.key.id(&watches.info).shown_to(&parent.id)))
    });
    let hook = has_hook.then(|| "what the plugin's finalize removes".into());
    let all = resource.into_iter().chain(hook).chain(dependents).chain(patches);
    Some(text::first_few(all, ", ")).filter(|all| !all.is_empty())
}
