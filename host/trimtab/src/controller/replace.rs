//! Replaces a dependent whose declaration has changed in an immutable field, and loses as little of it as it can.

use std::sync::Arc;

use serde_json::Value;
use trimtab_plan::{Action, Blame, Desired, GroupKind, Object, ObjectId, Problem, Reason, Refusal, cluster_ips, stash};

use super::evaluate::unavailable;
use super::reconcile::Work;
use super::turn::Turn;
use crate::cluster::{ApiError, Url, WatchSet, WriteRequest};

impl Turn<'_> {
    /// Deletes the object, once the server has found its replacement valid.
    pub async fn make_room(&mut self, old: Value, refusal: Refusal) -> Result<(), Problem> {
        let (work, desired) = (self.work, self.desired);
        let why_not = match desired.why_irreplaceable(&work.view.parent, &old) {
            None if !self.is_declared_change(&old).await? => Some("the plugin has not changed that field"),
            why_not => why_not,
        };
        if let Some(why) = why_not {
            let problem = self.failure(ApiError::Refused(refusal));
            return Err(Problem { message: format!("{} (it is not replaced: {why})", problem.message), ..problem });
        }
        let replacement = match self.plan(None, Some(&old), false).action {
            Action::Create(write) => write.unconditional(),
            Action::Blocked(problem) => return Err(problem),
            _ => return Ok(()),
        };
        match self.send(WriteRequest::Create { body: &replacement.body, dry_run: true }).await {
            Err(ApiError::Refused(refusal)) if refusal.only_misses_room(&old) => {
                self.require_free_addresses(&old).await?;
                work.confirm(&mut vec![&old]).await?;
                if work.view.parent.can_own(&desired.id) {
                    work.hold_parent().await?;
                }
                self.keep_predecessor(&old).await?;
                // Any change but to its status may be one to carry over, or a wish to retain it.
                let is_as_kept = |live: &Value| {
                    live.members().all(|(name, value)| matches!(&**name, "metadata" | "status") || old[name] == *value)
                        && ["labels", "annotations", "ownerReferences"]
                            .iter()
                            .all(|name| live.metadata()[name] == old.metadata()[name])
                };
                work.delete(self.info, &old, desired.hands_on_pods(&old), is_as_kept).await?;
            }
            Err(error) => return Err(Problem { reason: Reason::ApplyFailed, ..self.failure(error) }),
            // It has gone by itself.
            Ok(_) => self.memory.predecessor = Some(Arc::new(old)),
        }
        self.live = work.view.fetch(self.info, &desired.id).await?;
        Ok(())
    }

    /// A dry run takes any cluster IP in the range for free.
    async fn require_free_addresses(&self, old: &Value) -> Result<(), Problem> {
        let (wanted, shown) = (&cluster_ips(&self.desired.object) - &cluster_ips(old), &self.desired.shown);
        if wanted.is_empty() || !self.info.kind.is("", "Service") {
            return Ok(());
        }
        let (api, everywhere) = (&self.work.view.revision.cluster.api, Url::collection(self.info, ""));
        let taken = api.list(&everywhere, false, |other| cluster_ips(&other).intersection(&wanted).next().copied());
        let action = format!("list Services to see whether the cluster IP of a new {shown} is free");
        match taken.await.map_err(|error| unavailable(&action, &error))?.first() {
            Some(ip) => Err(Reason::ApplyFailed.because(format!("{shown} is not replaced: {ip} is in use")).retried()),
            None => Ok(()),
        }
    }

    async fn is_declared_change(&self, old: &Value) -> Result<bool, Problem> {
        match self.plan(Some(old), None, true).blame(self.desired) {
            Blame::Repair => Ok(false),
            Blame::Declaration => Ok(true),
            Blame::DeclarationIfRefused(body) => match self.send(WriteRequest::TryApply(&body)).await {
                Ok(_) => Ok(false),
                Err(ApiError::Refused(refusal)) if refusal.is_immutable_change() => Ok(true),
                Err(error) => Err(self.failure(error)),
            },
        }
    }

    /// Stores the object in the cluster, if its replacement would take anything from it that is not stored yet.
    pub async fn keep_predecessor(&mut self, old: &Value) -> Result<(), Problem> {
        let (work, shown, plan) = (self.work, &self.desired.shown, self.plan(None, Some(old), false));
        let is_kept = |stashed: Value| self.plan(None, Some(&stashed), false).action == plan.action;
        if let Some(watches) = work.stash_watches(&self.desired.id.kind).filter(|_| plan.inherits(old))
            && !work.stashed(self.desired)?.is_some_and(is_kept)
        {
            let action = format!("keep the ignored values of {shown} in a {}", watches.info.kind.kind);
            let body = stash::pack(work.policy(), &work.view.parent, old);
            let id = ObjectId::of(&body);
            watches.failure(Some(&id.namespace)).map_or(Ok(()), |error| Err(unavailable(&action, &error)))?;
            match work.send(&watches.info, &id, "", WriteRequest::Create { body: &body, dry_run: false }).await {
                Err(error) if !error.is_conflict() => {
                    return Err(work.failure(&format!("cannot {action}"), error, None).retried());
                }
                _ => {}
            }
        }
        self.memory.predecessor = Some(Arc::new(old.clone()));
        Ok(())
    }
}

impl Work<'_> {
    fn stash_watches(&self, dependent: &GroupKind) -> Option<&WatchSet> {
        self.view.revision.stashes.iter().find(|(kind, _)| kind == dependent).map(|(_, watches)| watches)
    }

    /// Each of this parent's stashes, with its watch and the object that it holds.
    fn stashes(&self) -> Vec<(&WatchSet, Value, Value)> {
        let (revision, parent, mut all) = (&self.view.revision, &self.view.parent, Vec::new());
        for (kind, watches) in &revision.stashes {
            let mut marked = watches.of_parent(&parent.id.mark());
            marked.retain(|one| stash::is_named(&one.key.name) && one.reconciler() == Some(revision.name()));
            let unpacked =
                marked.iter().filter_map(|one| one.value()).filter_map(|one| Some((stash::unpack(parent, &one)?, one)));
            all.extend(unpacked.filter(|(old, _)| GroupKind::of(old) == *kind).map(|(old, one)| (watches, one, old)));
        }
        all
    }

    /// The last state of an object that an earlier reconcile deleted to make room.
    pub fn stashed(&self, desired: &Desired) -> Result<Option<Value>, Problem> {
        // A host that may not list them has made none.
        let failure = self.stash_watches(&desired.id.kind).and_then(|watches| watches.failure(None));
        if let Some(error) = failure.filter(|error| error.code() != Some(403)) {
            return Err(unavailable(&format!("look for ignored values of an earlier {}", desired.shown), &error));
        }
        let of_it = self.stashes().into_iter().filter(|(.., old)| ObjectId::of(old) == desired.id);
        Ok(of_it.max_by_key(|(_, stash, _)| stash.resource_version().parse::<u64>().ok()).map(|(.., old)| old))
    }

    /// Says what a replacement leaves behind if the parent's end cuts it short.
    pub fn tell_of_unfinished_replacements(&self, copies_stay: bool) {
        let shown = |object: &Value| ObjectId::of(object).shown_to(&self.view.parent.id);
        let mut replaced =
            Vec::from_iter(self.memory.lock().dependents.values().filter_map(|one| one.predecessor.clone()));
        for (_, stash, old) in self.stashes() {
            if copies_stay {
                self.warn(
                    "Kept",
                    &format!("{} was being replaced, and its values stay in {}", shown(&old), shown(&stash)),
                );
            }
            replaced.push(old.into());
        }
        for old in replaced.iter().filter(|old| GroupKind::of(old).is("apps", "StatefulSet")) {
            self.warn("Kept", &format!("{} was being replaced, and any pods that it had let go of stay", shown(old)));
        }
    }

    /// Deletes the stashes of objects that need none any more.
    pub async fn drop_stashes(&self, is_done: impl Fn(&ObjectId) -> bool) -> Result<(), Problem> {
        for (watches, stash, old) in self.stashes() {
            if is_done(&ObjectId::of(&old)) && !stash.is_terminating() {
                self.confirm(&mut vec![&stash]).await?;
                self.delete(&watches.info, &stash, false, |_| true).await?;
            }
        }
        Ok(())
    }
}
