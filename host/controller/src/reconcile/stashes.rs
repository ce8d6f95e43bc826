//! Keeps a copy of a dependent in the cluster while it is replaced, so that a crash loses none of its ignored values.

use serde_json::Value;
use trimtab_cluster::{WatchSet, WriteRequest};
use trimtab_plan::{Desired, GroupKind, Object, ObjectId, Problem, stash};

use super::delete::Deleter;
use super::sender::Sender;
use crate::context::Context;
use crate::problems::unavailable;
use crate::writer::ObjectWrite;

pub struct Stashes<'a> {
    pub context: &'a Context,
    pub sender: &'a Sender<'a>,
    pub deleter: &'a Deleter<'a>,
}

pub struct Stash<'a> {
    watches: &'a WatchSet,
    /// The object that holds the copy.
    pub holder: Value,
    pub copy: Value,
}

impl Stashes<'_> {
    fn watches(&self, dependent: &GroupKind) -> Option<&WatchSet> {
        self.context.bound.stashes.iter().find(|(kind, _)| kind == dependent).map(|(_, watches)| watches)
    }

    /// Those of this parent.
    pub fn all(&self) -> Vec<Stash<'_>> {
        let (bound, parent, mut all) = (&self.context.bound, &self.context.parent, Vec::new());
        for (kind, watches) in &bound.stashes {
            let mut marked = watches.of_parent(&parent.id.mark());
            marked.retain(|one| stash::is_named(&one.key.name) && one.reconciler() == Some(bound.name()));
            let unpack = |holder| Some(Stash { watches, copy: stash::unpack(parent, &holder)?, holder });
            let unpacked = marked.iter().filter_map(|one| one.value()).filter_map(unpack);
            all.extend(unpacked.filter(|stash| GroupKind::of(&stash.copy) == *kind));
        }
        all
    }

    /// The last state of an object that an earlier reconcile deleted to make room.
    pub fn find(&self, desired: &Desired) -> Result<Option<Value>, Problem> {
        // A host that may not list them has made none.
        let failure = self.watches(&desired.id.kind).and_then(|watches| watches.failure(None));
        if let Some(error) = failure.filter(|error| error.code() != Some(403)) {
            return Err(unavailable(&format!("look for ignored values of an earlier {}", desired.shown), &error));
        }
        let of_it = self.all().into_iter().filter(|stash| ObjectId::of(&stash.copy) == desired.id);
        Ok(of_it.max_by_key(|stash| stash.holder.resource_version().parse::<u64>().ok()).map(|stash| stash.copy))
    }

    /// Stores a copy, unless the last one `is_enough`.
    pub async fn store(
        &self,
        desired: &Desired,
        old: &Value,
        is_enough: impl Fn(Value) -> bool,
    ) -> Result<(), Problem> {
        let Some(watches) = self.watches(&desired.id.kind) else { return Ok(()) };
        if self.find(desired)?.is_some_and(is_enough) {
            return Ok(());
        }
        let action = format!("keep the ignored values of {} in a {}", desired.shown, watches.info.kind.kind);
        let body = stash::pack(self.context.policy(), &self.context.parent, old);
        let (id, request) = (ObjectId::of(&body), WriteRequest::Create { body: &body, dry_run: false });
        watches.failure(Some(&id.namespace)).map_or(Ok(()), |error| Err(unavailable(&action, &error)))?;
        match self.sender.send(ObjectWrite::new(&watches.info, &id, None, request)).await {
            Err(error) if !error.is_conflict() => {
                Err(self.context.write_failure(&format!("cannot {action}"), error, None).retried())
            }
            _ => Ok(()),
        }
    }

    /// Deletes the copies of objects that need none any more.
    pub async fn delete(&self, is_done: impl Fn(&ObjectId) -> bool) -> Result<(), Problem> {
        for Stash { watches, holder, copy } in self.all() {
            if is_done(&ObjectId::of(&copy)) && !holder.is_terminating() {
                self.deleter.confirmer.confirm(&mut vec![&holder]).await?;
                self.deleter.delete(&watches.info, &holder, false, |_| true).await?;
            }
        }
        Ok(())
    }
}
