//! Writes a parent's share in the dependents that several parents may have, and gives it up.

use std::time::Instant;

use serde_json::Value;
use trimtab_cluster::{ApiError, MAX_ATTEMPTS, Response, Stamp, WriteRequest};
use trimtab_plan::{
    DeletionPolicy, Desired, KindInfo, Object, ObjectId, Outcome, PatchAction, PatchMemory, Problem, Reason, Share,
    UNKNOWN_MANAGER, UserRules, is_last_share, is_removable, is_shared, is_shared_by,
};

use super::patch_loop::{MAX_STEPS, cannot_be_withdrawn};
use super::target::{Clients, Target};
use crate::memory::DependentMemory;
use crate::preview::{Intent, PreviewedObject};
use crate::problems::ever_changing;
use crate::reporter::EventReason;
use crate::writer::ObjectWrite;

/// What a parent that gives up a share does with the object.
#[derive(Clone, Copy, PartialEq)]
pub enum Parting {
    /// The object has left the output. If the share is the last, it stays for pruning to decide on.
    Unwanted,
    /// The parent goes, and takes its fields with it.
    Withdraws,
    /// The parent goes, and leaves them behind.
    Keeps,
}

enum Sent {
    Written(Response, Value),
    /// The object had changed, and has been read again.
    Outdated(Option<Value>),
}

pub struct ShareLoop<'a> {
    pub target: Target<'a>,
    pub live: Option<Value>,
    pub memory: &'a mut DependentMemory,
}

impl ShareLoop<'_> {
    /// `wait` says why the parent's fields may not be written yet.
    pub async fn converge(mut self, wait: Option<Problem>) -> Outcome {
        let Target { clients: Clients { context, .. }, desired, .. } = self.target;
        context.follow(&desired.id);
        let mut planned = Outcome::settled(desired, None);
        let result = self.run(wait, &mut planned).await;
        self.memory.has_existed |= self.live.is_some();
        let is_outside = self.live.as_ref().is_some_and(|live| !is_shared_by(context.policy(), &context.parent, live));
        if is_outside && result.as_ref().is_err_and(|problem| problem.reason == Reason::ApplyFailed) {
            context.note_unheard();
        }
        let outcome = result.map_or_else(Outcome::unwritten, |()| Outcome::settled(desired, self.live.as_ref()));
        Outcome { findings: planned.findings, not_allowed: planned.not_allowed, ..outcome }
    }

    async fn run(&mut self, mut wait: Option<Problem>, planned: &mut Outcome) -> Result<(), Problem> {
        let Target { clients, desired, info, users } = self.target;
        let (Clients { context, reporter, .. }, Desired { id, shown, kind, .. }) = (*clients, desired);
        let (policy, parent, mut has_joined) = (context.policy(), &context.parent, false);
        for _ in 0..MAX_ATTEMPTS + MAX_STEPS {
            let memory = &self.memory.share.as_deref().cloned().unwrap_or_default();
            let (share, is_held) = (Share { policy, parent, users, kind, id, memory }, desired.hold || wait.is_some());
            let outside = self.live.as_ref().filter(|live| !is_shared_by(policy, parent, live));
            let plan = match outside {
                Some(live) if !is_held || is_shared(policy, live) => share.join(live),
                _ if is_held => return wait.take().map_or(Ok(()), Err),
                // The plugin's list of dependents lacked it, so it may have made up a value anew, such as a password.
                _ if has_joined && !context.live.contains_key(id) && context.kinds_read.lock().contains(&id.kind) => {
                    return Err(Reason::Waiting.because(format!("the plugin has yet to see {shown}")).retried());
                }
                _ => share.declare(desired, self.live.as_ref()),
            };
            let (joins, manager) = (outside.is_some(), share.manager());
            (planned.findings, planned.not_allowed) = (plan.findings.clone(), plan.not_allowed.clone());
            reporter.detail(|details| {
                let shown = details.plans.entry(id.clone()).or_default();
                (shown.findings, shown.body) = (plan.findings.clone(), Some(desired.object.clone()));
                shown.is_update |= plan.action != PatchAction::Unchanged && self.live.is_some();
                shown.may_hold_secret = true;
            });
            let (request, manager) = match &plan.action {
                PatchAction::Unchanged => {
                    self.memory.share.get_or_insert_default().own = plan.memory(&manager, None).own;
                    return Ok(());
                }
                PatchAction::Blocked(problem) => return Err(problem.clone()),
                PatchAction::Prepare(steps) | PatchAction::HandOver(steps) => {
                    (WriteRequest::patch(steps), UNKNOWN_MANAGER)
                }
                PatchAction::Apply(write) => (write.into(), &*manager),
            };
            let (repairs, now) = (&mut self.memory.repairs, Instant::now());
            let was_deleted = self.live.is_none() && self.memory.has_existed;
            clients.damp(
                shown,
                if was_deleted { repairs.fight_over_deletion(now) } else { repairs.fight(&plan.findings, now) },
            )?;
            if joins || self.live.is_none() {
                clients.parent.require_finalizer(shown)?;
                clients.parent.hold().await?;
            }
            let sent = send(clients, info, id, self.live.as_ref(), manager, request).await;
            let (response, object) = match sent.map_err(|error| self.target.failure(error, self.live.as_ref()))? {
                Sent::Written(response, object) => (response, object),
                Sent::Outdated(fresh) => {
                    self.live = fresh;
                    continue;
                }
            };
            let is_new = self.live.replace(object).is_none();
            has_joined |= joins;
            if !joins && matches!(plan.action, PatchAction::Apply(_)) {
                if was_deleted {
                    self.memory.repairs.record_deletion(now)
                } else {
                    self.memory.repairs.record(&plan.findings, now)
                }
                self.memory.share = Some(plan.memory(manager, Some(response.json())).into());
                reporter.log_step(&format!("{} {shown}", if is_new { "created" } else { "updated its share in" }));
                return Ok(());
            }
        }
        Err(ever_changing(shown))
    }
}

/// Gives up the parent's share in an object.
pub async fn leave(clients: &Clients<'_>, users: &UserRules, object: &Value, parting: Parting) -> Result<(), Problem> {
    let (Clients { context, sender, reporter, .. }, id) = (*clients, &ObjectId::of(object));
    let (policy, parent, shown) = (context.policy(), &context.parent, &id.shown_to(&context.parent.id));
    let Some((kind, watches)) = policy.dependent(&id.kind).zip(context.bound.dependents_of(&id.kind)) else {
        return Ok(());
    };
    let (mut current, mut is_stuck) = (sender.latest(id, || Some(object.clone())), false);
    let (mut memory, mut findings) = (PatchMemory::default(), None);
    for _ in 0..MAX_ATTEMPTS + MAX_STEPS {
        let Some(live) = current.filter(|live| is_shared_by(policy, parent, live) && !live.is_terminating()) else {
            if let Some(findings) = findings {
                reporter.log_step(&format!("gave up its share in {shown}"));
                let intent = Intent::Patch("the parent gives up its share");
                let left = PreviewedObject {
                    findings,
                    may_hold_secret: true,
                    is_shared: true,
                    ..PreviewedObject::new(id, intent)
                };
                reporter.detail(|details| details.references.push(left));
            }
            return Ok(());
        };
        let (is_last, asked) = (is_last_share(policy, &live), is_removable(policy, parent, &live));
        if is_last && asked.is_none() && parting != Parting::Keeps {
            reporter.warn(EventReason::Kept, format!("{shown} stays: someone has changed its marks, or controls it"));
        }
        match (is_last, parting) {
            (true, Parting::Unwanted) => return Ok(()),
            // Another parent has left just before.
            (true, Parting::Withdraws) if asked.is_some_and(|asked| asked != DeletionPolicy::Retain) => {
                return Err(Reason::Waiting.because(format!("{shown} is deleted next")).retried());
            }
            _ => {}
        }
        let share = Share { policy, parent, users, kind, id, memory: &memory };
        let plan = if is_stuck { share.abandon(&live) } else { share.leave(&live, parting == Parting::Keeps) };
        let own = share.manager();
        let (request, manager) = match &plan.action {
            PatchAction::Unchanged => return Ok(()),
            PatchAction::Blocked(problem) => return Err(problem.clone()),
            PatchAction::Prepare(steps) | PatchAction::HandOver(steps) => (WriteRequest::patch(steps), UNKNOWN_MANAGER),
            PatchAction::Apply(write) => (write.into(), &*own),
        };
        let fail = |error| context.write_failure(shown, error, Some(&live));
        current = match send(clients, &watches.info, id, Some(&live), manager, request).await {
            Ok(Sent::Written(response, object)) => {
                memory = plan.memory(&own, Some(response.json()).filter(|_| manager == own));
                findings
                    .get_or_insert_with(Vec::new)
                    .extend(plan.findings.into_iter().filter(|one| one.action.writes()));
                Some(object)
            }
            Ok(Sent::Outdated(fresh)) => fresh,
            Err(error) if !is_stuck && parting != Parting::Keeps && cannot_be_withdrawn(&error) => {
                reporter.warn(EventReason::Kept, format!("its fields stay in {}", fail(error).message));
                is_stuck = true;
                Some(live)
            }
            Err(error) => return Err(fail(error)),
        };
    }
    Err(ever_changing(shown))
}

async fn send(
    Clients { context, sender, .. }: &Clients<'_>,
    info: &KindInfo,
    id: &ObjectId,
    live: Option<&Value>,
    manager: &str,
    request: WriteRequest<'_>,
) -> Result<Sent, ApiError> {
    match sender.send(ObjectWrite { manager: Some(manager), ..ObjectWrite::new(info, id, live, request) }).await {
        Ok(response) => response.object().map(|object| Sent::Written(response, object)),
        Err(error) if error.is_conflict() || (error.is_not_found() && live.is_some()) => {
            let fresh = context.bound.cluster.fetch(info, id).await?;
            if fresh.as_ref().map(Stamp::of) == live.map(Stamp::of) && live.is_some() {
                return Err(error);
            }
            fresh.iter().for_each(|fresh| context.secrets.lock().learn(fresh));
            sender.note_overtaken(id);
            Ok(Sent::Outdated(fresh))
        }
        Err(error) => Err(error),
    }
}
