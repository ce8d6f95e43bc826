//! The lifecycle of a parent, for runs and dry runs alike.

use std::sync::Arc;
use std::time::Instant;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::Key;
use trimtab_contract::{Cause, Hook};
use trimtab_plan::{
    Need, Object, ObjectId, Problem, Reason, acknowledgement_patch, always_needs_finalizer, annotations,
    dependents_need_finalizer, marks, orders_teardown,
};

use super::call::Caller;
use super::confirm::Confirmer;
use super::delete::Deleter;
use super::dependents::DependentWriter;
use super::evictions::Evictor;
use super::external::{self, Claims};
use super::finalize::Finalizer;
use super::handover::restore_ports;
use super::parent::ParentClient;
use super::parent_fields::FieldWriter;
use super::patches::Patcher;
use super::prune::Pruner;
use super::retain::Retainer;
use super::schedule::Schedule;
use super::sender::Sender;
use super::settling::Settling;
use super::stashes::Stashes;
use super::target::Clients;
use super::unwatched;
use crate::bound_spec::BoundSpec;
use crate::brake::{Braking, intent};
use crate::context::{Context, Interests};
use crate::memory::ParentMemory;
use crate::plugin::{ParentChange, Plugin};
use crate::queue::Requeue;
use crate::report::{Progress, Report};
use crate::reporter::{Audience, EventReason, Reporter};
use crate::routing::Router;
use crate::slow_lane::Ticket;
use crate::writer::Writer;

/// What a reconcile works with.
#[derive(Clone, Copy)]
pub struct Reconciling<'a> {
    pub bound: &'a Arc<BoundSpec>,
    pub plugin: &'a dyn Plugin,
    pub writer: &'a dyn Writer,
    pub audience: Audience<'a>,
    /// Where the plugin's reads are noted, so that a change to them causes another reconcile.
    pub interests: Option<&'a Arc<Mutex<Interests>>>,
    /// Tells of dependents that leave the watches. Absent in a dry run.
    pub router: Option<&'a Router>,
    /// Absent where no deletion is held.
    pub braking: Option<Braking<'a>>,
    /// Absent where no other parent waits for this one.
    pub ticket: Option<&'a Ticket<'a>>,
    /// The resource version up to which the cache of parents was complete before the parent was taken from it.
    pub parents_version: u64,
}

/// Gives the parent what it [needs](trimtab_plan::need). The future is boxed so that callers do not compile it again.
pub fn reconcile<'a>(
    with: Reconciling<'a>,
    parent: Value,
    need: Need,
    memory: &'a mut ParentMemory,
) -> BoxFuture<'a, Report> {
    Box::pin(async move {
        let started = Instant::now();
        let unlisted = if with.writer.is_live() { unwatched::complete(with.bound, &parent).await.err() } else { None };
        let key = Key::of(&ObjectId::of(&parent));
        let (unwatched, unread) = match unwatched::read_all(with, &key, &mut memory.unwatched).await {
            Ok(unwatched) => (unwatched, None),
            Err(problem) => (Vec::new(), Some(problem)),
        };
        let shared = Context::new(with.bound.clone(), parent, unwatched, with.interests.cloned());
        memory.doubts.get_mut().next_reconcile();
        let seen_intent = intent(&shared.parent.object);
        shared.note_heard(None);
        memory.write_errors.begin(seen_intent);
        *shared.write_errors.lock() = std::mem::take(&mut memory.write_errors);

        let (context, schedule) = (&*shared, Schedule::default());
        let reporter = Reporter::new(context, with.audience, &memory.reported);
        let sender = Sender::new(with.writer, context, &schedule, &memory.refusals);
        let settling = Settling::new(context, &memory.settling);
        let mut progress = Progress::default();
        let (reason, written_intent) = {
            let (sender, reporter, schedule, parents_version) = (&sender, &reporter, &schedule, with.parents_version);
            let confirmer =
                &Confirmer { context, sender, parents_version, is_parent_gone: memory.is_gone, doubts: &memory.doubts };
            let parent = &ParentClient {
                context,
                sender,
                confirmer,
                reporter,
                schedule,
                sees_own_edits: with.plugin.abilities().sees_own_edits,
                memory: &memory.parent_writes,
                latest: Mutex::default(),
                held: Default::default(),
            };
            let deleter = &Deleter { context, sender, confirmer, reporter };
            let stashes = &Stashes { context, sender, deleter };
            let clients =
                Clients { context, sender, reporter, schedule, parent, deleter, stashes, settling: &settling };
            let retainer = &Retainer { context, sender, reporter, pending: &memory.instructed };
            let steps = Steps {
                clients,
                caller: Caller { context: &shared, plugin: with.plugin, clients, ticket: with.ticket },
                dependents: DependentWriter {
                    clients,
                    retainer,
                    patcher: Patcher { clients, memory: &memory.patches },
                    evictor: Evictor { clients, evicted: &memory.evicted },
                    pruner: Pruner { clients, retainer, braking: with.braking, memory: &memory.dependents },
                    memory: &memory.dependents,
                },
                claims: Claims { context, parent, reporter, memory: &memory.external },
                unlisted: unlisted.as_ref(),
            };
            let reason = steps.run(need, unread, &mut progress).await;
            unwatched::remember(&clients);
            let edits_parent =
                progress.parent.fields().is_some_and(|set| set.members().any(|(name, _)| name != "status"));
            (reason, (edits_parent && !sender.was_overtaken(&context.parent.id)).then(|| parent.with_latest(intent)))
        };

        memory.write_errors = std::mem::take(&mut context.write_errors.lock());
        written_intent.inspect(|intent| memory.write_errors.wrote(*intent));
        context.note_heard(Some(written_intent.unwrap_or(seen_intent)));
        schedule.again_if(memory.write_errors.end());
        memory.gauges = reporter.export(&mut progress.followup.gauges, reason.is_some() && !memory.is_gone);
        settling.finish(&sender, &schedule, &progress);
        let has_written_dependents = !sender.written_dependents().is_empty();
        let (details, sent) = (reporter.finish(reason, started.elapsed()), sender.finish());
        memory.unwatched.extend(sent.unwatched);
        let requeue = Requeue {
            wrote: sent.stamps,
            ..schedule.into_requeue(memory.refusals.get_mut().next_retry(Instant::now()))
        };
        Report { reason, context: shared, progress, requeue, details, has_written_dependents, written_intent }
    })
}

struct Steps<'a> {
    clients: Clients<'a>,
    caller: Caller<'a>,
    dependents: DependentWriter<'a>,
    claims: Claims<'a>,
    /// Why there may be dependents that the host has not heard of.
    unlisted: Option<&'a Problem>,
}

impl Steps<'_> {
    /// `unread` says why some dependents are not known. Returns `None` if the parent is not, or no longer, ours.
    async fn run(&self, need: Need, unread: Option<Problem>, progress: &mut Progress) -> Option<Reason> {
        let Clients { context, parent, .. } = self.clients;
        if context.policy().observe {
            return self.observe(need, progress).await;
        }
        if let Some(problem) = unread {
            progress.summary = progress.stop(problem).into();
        } else {
            self.protect(progress).await;
            let ended = match need {
                Need::Nothing | Need::Observe(_) => return None,
                Need::Paused => Err(progress.stop(paused())),
                Need::Sync => self.sync(progress).await,
                Need::Finalize { cause, call } => {
                    let Self { clients, caller, dependents, claims, unlisted } = self;
                    let finalizer = Finalizer { clients: *clients, caller, dependents, claims, unlisted: *unlisted };
                    match Box::pin(finalizer.finalize(cause, call, progress)).await {
                        Ok(true) => return None,
                        other => other.map(drop),
                    }
                }
            };
            let problems = &mut progress.summary.problems;
            problems.extend(ended.err());
            problems.extend(self.dependents.retainer.store_instructions().await);
            problems.extend(annotations::faults(&context.parent.object, &context.parent.id.to_string()));
            self.warn_of_misplaced_annotations();
        }
        // What is observed of a resource outside the cluster is an input that the host does not keep.
        if self.caller.plugin.external().is_none() {
            self.clients.settling.judge(parent, progress);
        }
        let has_conditions = FieldWriter::of(parent).write(progress).await;
        // Without the right to patch the parent, the retention policy goes on refusing its deletion, and says why.
        let acknowledge = |live: &Value| acknowledgement_patch(live, progress.summary.is_retained && !has_conditions);
        if acknowledge(&context.parent.object).is_some() {
            let _ = parent.patch(acknowledge).await;
        }
        Some(self.conclude(progress, has_conditions))
    }

    async fn observe(&self, need: Need, progress: &mut Progress) -> Option<Reason> {
        let Clients { context, parent, schedule, .. } = self.clients;
        // The finalizer is from a time when the Reconciler did more than observe.
        let is_held_up = context.parent.object.is_terminating() && need != Need::Observe(Cause::Deleted);
        if is_held_up && parent.set_finalizer(false).await.is_err() {
            schedule.retry();
        }
        match need {
            Need::Observe(cause) => {
                let called = self.caller.call(Hook::Reconcile, cause, progress).await;
                progress.summary.problems.extend(called.err());
                Some(self.conclude(progress, false)).filter(|_| cause == Cause::Changed)
            }
            Need::Paused => {
                progress.summary = progress.stop(paused()).into();
                Some(Reason::Paused)
            }
            _ => None,
        }
    }

    /// Comes first, so that no pause, failure or slow call keeps a retained dependent from outliving its parent.
    async fn protect(&self, progress: &mut Progress) {
        let Clients { context, parent, schedule, .. } = self.clients;
        let (object, mut problems) = (&context.parent.object, self.dependents.retainer.catch_up().await);
        problems.extend(unwatched::drop_wrong_shards(&self.clients).await);
        let are_all_known = self.unlisted.is_none() && context.watch_error().is_none();
        progress.summary.is_retained = annotations::retains(object) && problems.is_empty() && are_all_known;
        progress.summary.problems.extend(self.unlisted.filter(|_| context.watch_error().is_none()).cloned());
        progress.summary.problems.extend(restore_ports(&self.clients).await);
        // A finalizer that is there needs its entry for orphan deletions. A new one gives time to try again.
        if !object.is_terminating() && (context.policy().holds(object) || !problems.is_empty()) {
            problems.extend(parent.set_finalizer(true).await.err());
        }
        if !problems.is_empty() || self.unlisted.is_some() {
            schedule.retry();
        }
        progress.summary.problems.extend(problems);
    }

    async fn sync(&self, progress: &mut Progress) -> Result<(), Problem> {
        let (Clients { context, sender, parent, .. }, plugin) = (self.clients, self.caller.plugin);
        let (policy, abilities) = (context.policy(), plugin.abilities());
        progress.users = context.bound.user_rules(&context.parent).await.map_err(|problem| progress.stop(problem))?;
        progress.summary.problems.extend(progress.users.invalid.iter().chain(&progress.users.not_allowed).cloned());
        if let Some(invalid) = progress.users.invalid.first().cloned() {
            progress.stop(invalid);
            return Ok(());
        }
        if let Some(plugin) = plugin.external() {
            return Box::pin(external::sync(self.clients, &self.claims, plugin, progress)).await;
        }
        let always_holds = always_needs_finalizer(policy, abilities);
        let called = self.caller.call(Hook::Reconcile, Cause::Changed, progress).await;
        if called.is_err() && always_holds && abilities.finalizes_after_failure {
            progress.summary.problems.extend(parent.set_finalizer(true).await.err());
        }
        let Some(desired) = called? else { return Ok(()) };
        let has_patches = context.reference_writes.lock().patches.iter().any(|patch| !patch.is_withdrawal());
        let holds = always_holds
            || has_patches
            || dependents_need_finalizer(policy, &context.parent, &desired, context.live.iter());
        if holds {
            parent.set_finalizer(true).await?;
        }
        let orders = orders_teardown(&desired);
        if orders && !holds && !parent.hold_if_allowed().await? {
            let message =
                format!("without the right to patch {}, a deletion ignores `after`", policy.parent.info.plural);
            self.clients.reporter.record(&EventReason::Unordered.normal(message));
        }
        self.dependents.apply(&desired, progress).await;
        let watches = &context.bound.dependents;
        let are_all_known = watches.len() == policy.dependents.len()
            && watches.iter().all(|watches| context.watch_failure(watches).is_none())
            && !sender.has_unwatched();
        if !(holds || orders || progress.is_braked)
            && are_all_known
            && progress.summary.deferred.is_empty()
            && progress.summary.problems.is_empty()
            && !self.dependents.patcher.need_finalizer().await?
            && !self.dependents.has_share().await?
        {
            parent.set_finalizer(false).await?;
        }
        match progress.parent {
            ParentChange::Delete { why } if !progress.has_failed_write() => parent.delete(why).await,
            _ => Ok(()),
        }
    }

    /// They do not fail the reconcile, since the object may be a parent of another Reconciler too.
    fn warn_of_misplaced_annotations(&self) {
        let Clients { context, reporter, .. } = self.clients;
        if annotations::is_read_only(&context.parent.object) && self.caller.plugin.external().is_none() {
            let message = format!("trimtab.dev/read-only is for external resources; {} stops a parent", marks::PAUSED);
            reporter.warn(EventReason::InvalidAnnotation, message);
        }
        let is_stopped = |(_, live): &(_, &Value)| annotations::is_paused(live) || annotations::is_read_only(live);
        for shown in context.live.iter().filter(is_stopped).map(|(id, _)| id.shown_to(&context.parent.id)) {
            let message = format!("{shown} is still kept in sync; {} works on its parent", marks::PAUSED);
            reporter.warn(EventReason::InvalidAnnotation, message);
        }
    }

    fn conclude(&self, progress: &Progress, has_conditions: bool) -> Reason {
        if progress.followup.retry || progress.summary.problems.iter().any(|problem| problem.retry) {
            self.clients.schedule.retry();
        }
        self.clients.reporter.announce(progress, has_conditions);
        progress.summary.reason()
    }
}

fn paused() -> Problem {
    Reason::Paused.because(format!("{} is \"true\"", marks::PAUSED))
}
