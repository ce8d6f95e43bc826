//! Deletes dependents, each only in the version that was found fit to go.

use futures::{StreamExt, stream};
use serde_json::Value;
use trimtab_cluster::{Attempt, WriteRequest, retry_on_conflict};
use trimtab_plan::{DeletionPolicy, KindInfo, Object, ObjectId, Problem, is_removable};

use super::confirm::Confirmer;
use super::sender::Sender;
use crate::context::Context;
use crate::problems::ever_changing;
use crate::reporter::Reporter;
use crate::writer::{ObjectWrite, PARALLEL_REQUESTS};

pub struct Deleter<'a> {
    pub context: &'a Context,
    pub sender: &'a Sender<'a>,
    pub confirmer: &'a Confirmer<'a>,
    pub reporter: &'a Reporter<'a>,
}

impl Deleter<'_> {
    /// Spares any whose deletion policy has meanwhile become more careful than `up_to`.
    pub async fn delete_all(&self, mut objects: Vec<&Value>, up_to: DeletionPolicy) -> Vec<Problem> {
        let awaited = Box::pin(self.confirmer.await_arrivals(&mut objects)).await.err();
        let unconfirmed = self.confirmer.confirm(&mut objects).await.err();
        let (policy, parent) = (self.context.policy(), &self.context.parent);
        let may_go = |live: &Value| is_removable(policy, parent, live).is_some_and(|asked| asked <= up_to);
        let delete = |object| {
            let watches = self.context.bound.dependents_of(&ObjectId::of(object).kind)?;
            Some(self.delete(&watches.info, object, false, may_go))
        };
        let deletions = Vec::from_iter(objects.into_iter().filter_map(delete));
        let results: Vec<_> = stream::iter(deletions).buffered(PARALLEL_REQUESTS).collect().await;
        results.into_iter().filter_map(Result::err).chain(awaited).chain(unconfirmed).collect()
    }

    /// The caller has confirmed it. If the object has changed, it goes only if it still `may_go`. With `orphan`, what
    /// it owns stays.
    pub async fn delete(
        &self,
        info: &KindInfo,
        object: &Value,
        orphan: bool,
        may_go: impl Fn(&Value) -> bool,
    ) -> Result<(), Problem> {
        let id = &ObjectId::of(object);
        let shown = &id.shown_to(&self.context.parent.id);
        let is_due = &|live: &Value| live.uid() == object.uid() && !live.is_terminating() && may_go(live);
        let attempt = |fresh: Option<Value>| async move {
            let live = fresh.as_ref().unwrap_or(object);
            match self.sender.send(ObjectWrite::new(info, id, Some(live), WriteRequest::Delete { live, orphan })).await
            {
                Ok(_) => self.reporter.log_step(&format!("deleted {shown}")),
                Err(error) if error.is_not_found() => {}
                Err(error) if error.is_conflict() => {
                    if let Some(fresh) = self.context.fetch(info, id).await?.filter(is_due) {
                        return Ok(Attempt::Conflict(Some(fresh)));
                    }
                }
                Err(error) => {
                    return Err(self.context.write_failure(&format!("deleting {shown}"), error, None).retried());
                }
            }
            Ok(Attempt::Done(()))
        };
        retry_on_conflict(None, attempt).await?.ok_or_else(|| ever_changing(shown))
    }
}
