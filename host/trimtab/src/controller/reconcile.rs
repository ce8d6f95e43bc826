//! One reconcile of one parent.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use trimtab_plan::{
    DeletionPolicy, Desired, Object, ObjectId, Parent, Policy, Problem, Reason, Summary, UserRules, annotations,
    is_removable, marks,
};
use trimtab_sandbox::Hook;

use super::apply::PARALLEL_WRITES;
use super::evaluate::{Output, Wishes};
use super::external::Hooks;
use super::memory::Memory;
use super::queue::{LONGEST_RETRY, Next};
use super::reads::View;
use super::{Module, Revision, Setup, Shared};
use crate::cluster::{Answer, Key};
use crate::metrics::Metrics;
use crate::spec::OnUnmatch;

/// The longest pause between reads of an object that no watch sees.
const LONGEST_UNWATCHED: Duration = Duration::from_secs(30);
/// Keeps a plugin that asks for no delay from taking a core.
const SHORTEST_REQUEUE: Duration = Duration::from_millis(100);

pub(super) struct Work<'a> {
    pub view: Arc<View>,
    /// Absent while no module can run; then only deletions are seen to.
    pub module: Option<&'a Module>,
    pub has_finalize_hook: bool,
    pub only_deletions: bool,
    pub metrics: &'a Metrics,
    pub memory: Mutex<Memory>,
    pub next: Mutex<Next>,
    pub latest: Mutex<Latest>,
    /// The resource version up to which the cache of parents was complete at the start.
    pub parents_version: u64,
    /// Objects that a write found changed by someone else.
    pub overtaken: Mutex<HashSet<ObjectId>>,
    /// How `hold_parent` went.
    pub held: tokio::sync::OnceCell<Result<(), Problem>>,
    /// What it has written and how it ended, for `dev`.
    pub steps: Mutex<Vec<String>>,
}

/// The parent as a write of ours left it or found it.
#[derive(Default)]
pub(super) struct Latest {
    pub parent: Option<Arc<Parent>>,
    /// Newer still. The last write of a reconcile is never read.
    pub unread: Option<Answer>,
}

/// What a reconcile has to tell, and to set on the parent.
#[derive(Default)]
pub(super) struct Report {
    pub summary: Summary,
    pub users: UserRules,
    pub wishes: Wishes,
    /// The parent with the spec that this reconcile gave it, of which the conditions then speak.
    pub edited_parent: Option<Parent>,
    /// Fingerprints of the drift seen.
    pub drift: HashSet<u64>,
}

impl Report {
    pub fn has_failed_write(&self) -> bool {
        let stops_a_write = |reason: Reason| {
            reason.is_failure()
                && !matches!(reason, Reason::DependentFailed | Reason::PathNotAllowed | Reason::InvalidAnnotation)
        };
        self.summary.problems.iter().any(|problem| stops_a_write(problem.reason))
    }
}

pub(super) async fn reconcile(shared: &Shared, setup: &Setup, key: &Key) -> Next {
    let started = Instant::now();
    let revision = &setup.revision;
    let sightings = shared.sightings.lock().remove(key).unwrap_or_default();
    let remembered = shared.memories.lock().remove(key);
    shared.interests.lock().forget(key);
    let (parents_version, cached) = (revision.parents.version(), revision.parents.get(key));
    let module = cached.as_ref().or(sightings.deleted.as_ref()).and_then(|parent| setup.module_for(parent));
    let begin = |parent: Value, unwatched, memory| Work {
        latest: Mutex::default(),
        parents_version,
        overtaken: Mutex::default(),
        held: Default::default(),
        module,
        has_finalize_hook: module.map_or(setup.has_finalize_hook, Module::finalizes),
        only_deletions: setup.only_deletions,
        view: View::new(revision.clone(), parent, unwatched, Some(shared.interests.clone())),
        metrics: &shared.metrics,
        memory: Mutex::new(memory),
        next: Mutex::default(),
        steps: Mutex::default(),
    };

    if let Some(last) =
        sightings.deleted.and_then(|last| last.value()).filter(|last| revision.spec().resource.selects(last))
    {
        begin(last, Vec::new(), Memory::default()).observe("Deleted").await;
        shared.interests.lock().forget(key);
    }
    let Some(cached) = cached else { return Next::default() };
    let Some(parent) = cached.value() else {
        tracing::error!(reconciler = revision.name(), parent = %key, "skipped: it is nested more than 128 levels deep");
        return Next::default();
    };
    let has_dependents = || {
        let mark = ObjectId::of(&parent).mark();
        revision.dependents.iter().any(|watches| !watches.of_parent(&mark).is_empty())
    };
    if !revision.spec().resource.selects(&parent)
        && remembered.is_none()
        && !revision.holds(&parent)
        && !has_dependents()
    {
        return Next::default();
    }
    let fresh = || Memory { uid: cached.uid.clone(), ..Memory::default() };
    let mut memory = remembered.filter(|memory| memory.uid == cached.uid).unwrap_or_else(fresh);
    memory.doubts.next_reconcile();
    memory.unwatched.extend(sightings.vanished);
    memory.unwatched.extend(revision.leftovers(&cached.uid));

    let unwatched = read_unwatched(revision, &mut memory).await;
    if let Ok(found) = &unwatched {
        let is_left = |id: &ObjectId| {
            found.iter().any(|live| ObjectId::of(live) == *id && live.label(marks::RECONCILER).is_none())
        };
        revision.retain_leftovers(&cached.uid, is_left);
    }
    let work = begin(parent, unwatched.clone().unwrap_or_default(), memory);
    let reason = match unwatched {
        Ok(_) => work.run().await,
        Err(problem) => Some(work.conclude(Report { summary: problem.into(), ..Report::default() }).await),
    };

    work.log_summary(reason, started.elapsed());
    let Work { memory, next, .. } = work;
    let (memory, mut next) = (memory.into_inner(), next.into_inner());
    let Some(reason) = reason else { return next };
    if !memory.unwatched.is_empty() {
        next.retry = Some(LONGEST_UNWATCHED);
    }
    // A service that has refused for good is not asked the same again.
    let is_refused = revision.spec().external.is_some() && reason == Reason::PluginError && next.retry.is_none();
    next.resync = revision.spec().resync_period().filter(|_| !is_refused);
    shared.memories.lock().insert(key.clone(), memory);
    shared.metrics.count_reconcile(&reason.to_string());
    shared.metrics.reconcile_seconds.observe(started.elapsed().as_secs_f64());
    next
}

async fn read_unwatched(revision: &Revision, memory: &mut Memory) -> Result<Vec<Value>, Problem> {
    let served =
        memory.unwatched.iter().filter_map(|id| Some((revision.dependents_of(&id.kind)?.info.clone(), id.clone())));
    let reads =
        stream::iter(served.collect::<Vec<_>>()).map(|(info, id)| async move { revision.fetch(&info, &id).await });
    let found: Vec<Option<Value>> = reads.buffer_unordered(PARALLEL_WRITES).try_collect().await?;
    memory.unwatched.clear();
    Ok(found.into_iter().flatten().collect())
}

impl Work<'_> {
    pub fn policy(&self) -> &Policy {
        &self.view.revision.policy
    }

    pub fn latest(&self) -> Arc<Parent> {
        let mut latest = self.latest.lock();
        // If it cannot be read, a write that rests on the one before is refused.
        if let Some(object) = latest.unread.take().and_then(|answer| answer.object().ok()) {
            latest.parent = Some(Parent::new(object).into());
        }
        latest.parent.as_ref().unwrap_or(&self.view.parent).clone()
    }

    /// `None` if the parent is not, or no longer, this Reconciler's concern.
    async fn run(&self) -> Option<Reason> {
        let (spec, parent) = (self.view.revision.spec(), &self.view.parent.object);
        let selected = spec.resource.selects(parent);
        let was_selected = std::mem::replace(&mut self.memory.lock().was_selected, selected);
        let finalizes_unmatched = !selected && spec.resource.on_unmatch == OnUnmatch::Finalize;
        let paused = annotations::is_paused(parent);
        if spec.observe {
            if parent.is_terminating() && self.set_finalizer(false).await.is_err() {
                self.retry();
            }
            if finalizes_unmatched && was_selected {
                self.observe("Unmatched").await;
            }
            return match (selected, paused) {
                (false, _) => None,
                (true, true) => Some(Reason::Paused),
                (true, false) => Some(self.observe("Changed").await),
            };
        }

        let mut report = Report::default();
        if !self.protect(&mut report).await {
            self.retry();
        }
        let ended = if parent.is_terminating() || finalizes_unmatched {
            if !(self.view.revision.holds(parent) || (selected && self.reconciles_terminating())) {
                return None;
            }
            match Box::pin(self.finalize(&mut report)).await {
                Ok(true) => return None,
                other => other.map(drop),
            }
        } else if !selected || self.module.is_none() || self.only_deletions {
            return None;
        } else if paused {
            Err(Reason::Paused.because(format!("{} is \"true\"", marks::PAUSED)))
        } else {
            self.sync(&mut report).await
        };
        report.summary.problems.extend(ended.err());
        report.summary.problems.extend(self.store_instructions().await);
        report.summary.problems.extend(annotations::faults(parent, &self.view.parent.id.to_string()));
        self.warn_of_misplaced_annotations();
        Some(self.conclude(report).await)
    }

    /// Comes first, so that no pause, failure or slow call keeps a dependent from outliving its parent. Returns whether it worked.
    async fn protect(&self, report: &mut Report) -> bool {
        let parent = &self.view.parent.object;
        let mut problems = self.retain(self.view.live.values(), false).await;
        if problems.is_empty() {
            self.memory.lock().instructed.clear();
        }
        // A finalizer that is there must be able to tell an orphan deletion. A new one gives time to try again.
        if !parent.is_terminating() && (self.view.revision.holds(parent) || !problems.is_empty()) {
            problems.extend(self.set_finalizer(true).await.err());
        }
        let worked = problems.is_empty();
        report.summary.problems.extend(problems);
        worked
    }

    async fn observe(&self, cause: &'static str) -> Reason {
        let mut report = Report::default();
        if let Output::Stopped(problem) = self.call(Hook::Reconcile, cause, &mut report).await {
            report.summary.problems.push(problem);
        }
        self.announce(&report, false)
    }

    async fn sync(&self, report: &mut Report) -> Result<(), Problem> {
        report.users = self.view.user_rules().await?;
        report.summary.problems.extend(report.users.invalid.iter().chain(&report.users.not_allowed).cloned());
        if !report.users.invalid.is_empty() {
            return Ok(());
        }
        if let Some(hooks) = self.external_hooks() {
            let synced = Box::pin(self.sync_external(&hooks, report)).await;
            report.wishes.failure_reason = hooks.failure_reason.into_inner();
            return synced;
        }
        let desired = match self.call(Hook::Reconcile, "Changed", report).await {
            Output::Objects(desired) => desired,
            Output::Done => return Ok(()),
            Output::Stopped(problem) => {
                if self.always_finalizes() && !self.module.is_some_and(Module::is_handler) {
                    report.summary.problems.extend(self.set_finalizer(true).await.err());
                }
                return Err(problem);
            }
        };
        let needs_finalizer = self.needs_finalizer(&desired);
        if needs_finalizer {
            self.set_finalizer(true).await?;
        }
        self.apply(&desired, report).await;
        let watches = &self.view.revision.dependents;
        let all_known = watches.len() == self.policy().dependents.len()
            && watches.iter().all(|watches| self.view.watch_failure(watches).is_none())
            && self.memory.lock().unwatched.is_empty();
        if !needs_finalizer && all_known && report.summary.problems.is_empty() {
            self.set_finalizer(false).await?;
        }
        if report.wishes.deletes_parent && !report.has_failed_write() {
            self.delete_parent().await?;
        }
        Ok(())
    }

    /// A handler may keep a finalizer of its own on the parent, and needs calls to take it off.
    pub fn reconciles_terminating(&self) -> bool {
        !self.has_finalize_hook && self.module.is_some_and(Module::is_handler)
    }

    pub fn external_hooks(&self) -> Option<Hooks<'_>> {
        Hooks::of(&self.view, self.module?, Some(self.metrics))
    }

    fn always_finalizes(&self) -> bool {
        self.has_finalize_hook || self.view.revision.spec().resource.on_unmatch == OnUnmatch::Finalize
    }

    fn needs_finalizer(&self, desired: &[Desired]) -> bool {
        let parent = &self.view.parent;
        // What the output has dropped is pruned in this same pass, unless it must wait for the parent.
        let outlasts = |(id, object)| {
            !parent.can_own(id) && is_removable(self.policy(), parent, object) == Some(DeletionPolicy::WithParent)
        };
        self.always_finalizes()
            || desired.iter().any(|object| object.needs_finalizer(parent))
            || self.view.live.iter().any(outlasts)
    }

    /// Calls the plugin, and passes on what it said.
    pub async fn call(&self, hook: Hook, cause: &'static str, report: &mut Report) -> Output {
        let Some(module) = self.module else {
            return Output::Stopped(Reason::Waiting.because("the Reconciler has no module that it may run"));
        };
        let started = Instant::now();
        let evaluation = self.view.evaluate(module, hook, cause).await;
        self.metrics.plugin_call_seconds.observe(started.elapsed().as_secs_f64());
        evaluation.logs.iter().for_each(|(level, line)| self.log(*level, &format!("plugin: {line}")));
        evaluation.events.iter().for_each(|event| self.record(event));
        evaluation.requeue_after.inspect(|delay| self.come_back(SHORTEST_REQUEUE.max(*delay)));
        report.wishes = evaluation.wishes;
        evaluation.output
    }

    pub fn come_back(&self, delay: Duration) {
        let after = &mut self.next.lock().after;
        *after = Some(after.map_or(delay, |known| known.min(delay)));
    }

    pub fn retry(&self) {
        self.next.lock().retry = Some(LONGEST_RETRY);
    }

    async fn conclude(&self, mut report: Report) -> Reason {
        let has_conditions = self.write_parent(&mut report).await;
        self.announce(&report, has_conditions)
    }
}
