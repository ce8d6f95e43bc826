//! Brings one patch to its planned state, planning again whenever the object changes under a write.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::{ApiError, MAX_ATTEMPTS, Response, Stamp, WriteRequest};
use trimtab_plan::{
    Finding, GroupKind, Object, Patch, PatchAction, PatchPlan, Problem, Reason, Summary, UNKNOWN_MANAGER, hand_over,
    plan_patch,
};

use super::patches::Patcher;
use super::target::Clients;
use crate::memory::PatchedObject;
use crate::preview::{Intent, PreviewedObject};
use crate::problems::ever_changing;
use crate::reporter::EventReason;
use crate::writer::ObjectWrite;

/// The most writes that one patch takes when none meets a conflict.
pub const MAX_STEPS: usize = 5;

/// The versions that the call has read, found once for each kind that is written.
pub type VersionsRead = Mutex<HashMap<GroupKind, HashSet<Stamp>>>;

pub struct PatchLoop<'a> {
    patcher: &'a Patcher<'a>,
    patch: &'a Patch,
    read: &'a VersionsRead,
    manager: String,
    memory: PatchedObject,
    /// Those of the plan that the first write was for, since a later plan would not show all of it.
    findings: Vec<Finding>,
    not_allowed: Vec<Problem>,
    has_written: bool,
}

impl<'a> PatchLoop<'a> {
    pub fn new(patcher: &'a Patcher<'a>, patch: &'a Patch, read: &'a VersionsRead) -> Self {
        let (manager, memory) = (patcher.clients.context.parents_manager(), patcher.memory.lock().remove(&patch.id));
        let (memory, (findings, not_allowed)) = (memory.unwrap_or_default(), Default::default());
        Self { patcher, patch, read, manager, memory, findings, not_allowed, has_written: false }
    }

    /// A withdrawal that `keeps` leaves the values in place.
    pub async fn converge(mut self, keeps: bool, summary: &mut Summary) -> Result<(), Problem> {
        let result = Box::pin(self.run(keeps)).await;
        let Self { patcher, patch, manager, memory, findings, not_allowed, has_written, .. } = self;
        let (reporter, is_withdrawal) = (patcher.clients.reporter, patch.is_withdrawal());
        if !(is_withdrawal && result.is_ok()) {
            patcher.memory.lock().insert(patch.id.clone(), memory);
        }
        if has_written && result.is_ok() {
            let did = if keeps {
                "left the patch of"
            } else if is_withdrawal {
                "withdrew the patch of"
            } else {
                "patched"
            };
            reporter.log_step(&format!("{did} {}", patch.shown));
        }
        patcher.clients.context.note_write(&patch.id, &patch.fields, result.as_ref().err());
        if !is_withdrawal {
            summary.add_drift(&patch.shown, &findings);
            summary.problems.extend(not_allowed);
            reporter.log_drift(&patch.shown, &findings);
        }
        reporter.detail(|details| {
            if has_written && result.is_err() {
                let intent = Intent::Patch("the parent lets go of a value that others hold too");
                details.references.push(PreviewedObject::new(&patch.id, intent));
            }
            let intent = match (&result, has_written) {
                (Err(problem), _) => Intent::Blocked(problem.clone()),
                (_, false) => Intent::Nothing,
                _ if keeps => Intent::Patch("its values stay, and are no longer managed"),
                _ if is_withdrawal => Intent::Patch("the patch is withdrawn"),
                _ => Intent::Patch(""),
            };
            details.references.push(PreviewedObject::of_patch(patch, manager, intent, findings));
        });
        result
    }

    async fn run(&mut self, mut keeps: bool) -> Result<(), Problem> {
        let (Clients { context, sender, reporter, .. }, patch) = (self.patcher.clients, self.patch);
        let mut current = context.reference(&patch.kind, &patch.id, self.memory.is_in_doubt).await?;
        self.memory.is_in_doubt = false;
        for _ in 0..MAX_ATTEMPTS + MAX_STEPS {
            let Some(live) = current.filter(|live| patch.uid.is_empty() || live.uid() == patch.uid) else {
                let missing = Reason::Waiting.because(format!("{} is not patched, since it is gone", patch.shown));
                return if patch.is_withdrawal() { Ok(()) } else { Err(missing) };
            };
            if self.memory.uid != live.uid() {
                self.memory = PatchedObject { uid: live.uid().into(), ..PatchedObject::default() };
            }
            let mut plan = plan_patch(&self.manager, patch, &live, &self.memory.seen);
            if keeps {
                plan.action = hand_over(&live, &self.manager).map_or(PatchAction::Unchanged, PatchAction::HandOver);
            } else if !self.has_written {
                (self.findings, self.not_allowed) = (plan.findings.clone(), plan.not_allowed.clone());
            }
            let sent = match &plan.action {
                PatchAction::Unchanged => {
                    self.memory.seen.own = plan.memory(&self.manager, None).own;
                    return Ok(());
                }
                PatchAction::Blocked(problem) => return Err(problem.clone()),
                PatchAction::Prepare(steps) | PatchAction::HandOver(steps) => {
                    self.send(&live, UNKNOWN_MANAGER, WriteRequest::patch(steps)).await
                }
                PatchAction::Apply(write) => {
                    self.await_turn(&plan).await?;
                    self.send(&live, &self.manager, write.into()).await
                }
            };
            let fail = |error| context.write_failure(&patch.shown, error, Some(&live));
            current = match sent {
                Ok(response) if self.accept(&plan, &response) => return Ok(()),
                Ok(response) => Some(response.object().map_err(fail)?),
                Err(error) if error.is_conflict() || error.is_not_found() => {
                    let fresh = context.reference(&patch.kind, &patch.id, true).await?;
                    if fresh.as_ref().map(Stamp::of) == Some(Stamp::of(&live)) {
                        return Err(Reason::FieldConflict.because(fail(error).message).retried());
                    }
                    sender.note_overtaken(&patch.id);
                    fresh
                }
                Err(error) if patch.is_withdrawal() && !keeps && cannot_be_withdrawn(&error) => {
                    let why = fail(error).message;
                    reporter.warn(EventReason::Kept, format!("a patch stays, since it cannot be withdrawn from {why}"));
                    keeps = true;
                    Some(live)
                }
                Err(error) => {
                    // It may have worked.
                    self.memory.is_in_doubt = error.code().is_none_or(|code| code >= 500);
                    return Err(fail(error));
                }
            };
        }
        Err(ever_changing(&patch.shown))
    }

    /// Fails while a fight has slowed the repairs down, or if nothing would withdraw the patch.
    async fn await_turn(&self, plan: &PatchPlan) -> Result<(), Problem> {
        let (clients, patch) = (&self.patcher.clients, self.patch);
        if patch.is_withdrawal() {
            return Ok(());
        }
        clients.damp(&patch.shown, self.memory.repairs.fight(&plan.findings, Instant::now()))?;
        if plan.findings.iter().all(|finding| !finding.ours) {
            clients.parent.require_finalizer(&format!("the patch of {}", patch.shown))?;
            clients.parent.hold().await?;
        }
        Ok(())
    }

    async fn send(&self, live: &Value, manager: &str, request: WriteRequest<'_>) -> Result<Response, ApiError> {
        let (Clients { context, sender, .. }, id) = (self.patcher.clients, &self.patch.id);
        let unserved = || ApiError::Unavailable(format!("the cluster does not serve {}", id.kind));
        let info = &context.watches_of(&self.patch.kind).ok_or_else(unserved)?.info;
        // Our write must not hide from a later confirmation a change that the call has not seen.
        let was_read = |versions: &mut HashSet<Stamp>| versions.contains(&Stamp::of(live));
        if !self.has_written
            && !was_read(self.read.lock().entry(id.kind.clone()).or_insert_with(|| context.versions_read(&id.kind)))
        {
            sender.note_overtaken(id);
        }
        sender.send(ObjectWrite { manager: Some(manager), ..ObjectWrite::new(info, id, Some(live), request) }).await
    }

    /// Returns whether that was the last write.
    fn accept(&mut self, plan: &PatchPlan, response: &Response) -> bool {
        self.has_written = true;
        if !matches!(plan.action, PatchAction::Apply(_)) {
            return matches!(plan.action, PatchAction::HandOver(_));
        }
        self.memory.seen = plan.memory(&self.manager, Some(response.json()));
        self.memory.repairs.record(&plan.findings, Instant::now());
        !self.patch.is_withdrawal()
    }
}

/// A field that is required or cannot change would otherwise hold the parent for ever.
pub fn cannot_be_withdrawn(error: &ApiError) -> bool {
    matches!(error, ApiError::Refused(refusal) if refusal.code == 422 && refusal.causes.iter().any(|cause| !cause.field.is_empty()))
}
