//! Deletes dependents, each only in the version that was found fit to go.

use futures::{StreamExt, stream};
use serde_json::Value;
use trimtab_plan::{DeletionPolicy, KindInfo, Object, ObjectId, Problem, is_removable};
use trimtab_sandbox::Level;

use super::apply::{ATTEMPTS, PARALLEL_WRITES, ever_changing};
use super::reconcile::Work;
use crate::cluster::WriteRequest;

impl Work<'_> {
    /// Spares any whose deletion policy has meanwhile become more careful than `up_to`.
    pub async fn delete_all(&self, mut objects: Vec<&Value>, up_to: DeletionPolicy) -> Vec<Problem> {
        let unconfirmed = self.confirm(&mut objects).await.err();
        let may_go =
            |live: &Value| is_removable(self.policy(), &self.view.parent, live).is_some_and(|policy| policy <= up_to);
        let delete = |object| {
            let watches = self.view.revision.dependents_of(&ObjectId::of(object).kind)?;
            Some(self.delete(&watches.info, object, false, may_go))
        };
        let deletions = Vec::from_iter(objects.into_iter().filter_map(delete));
        let results: Vec<_> = stream::iter(deletions).buffered(PARALLEL_WRITES).collect().await;
        results.into_iter().filter_map(Result::err).chain(unconfirmed).collect()
    }

    /// If the object has changed, it goes only if it still `may_go`. With `orphan`, what it owns stays.
    pub async fn delete(
        &self,
        info: &KindInfo,
        object: &Value,
        orphan: bool,
        may_go: impl Fn(&Value) -> bool,
    ) -> Result<(), Problem> {
        let (id, mut fresh) = (ObjectId::of(object), None);
        let shown = id.shown_to(&self.view.parent.id);
        for _ in 0..ATTEMPTS {
            let live = fresh.as_ref().unwrap_or(object);
            match self.send(info, &id, "", WriteRequest::Delete { live, orphan }).await {
                Ok(_) => {
                    self.log_step(Level::Info, &format!("deleted {shown}"));
                    return Ok(());
                }
                Err(error) if error.is_not_found() => return Ok(()),
                Err(error) if error.is_conflict() => {
                    let is_due = |live: &Value| live.uid() == object.uid() && !live.is_terminating() && may_go(live);
                    fresh = self.view.fetch(info, &id).await?.filter(is_due);
                    if fresh.is_none() {
                        return Ok(());
                    }
                }
                Err(error) => return Err(self.failure(&format!("deleting {shown}"), error, None).retried()),
            }
        }
        Err(ever_changing(&shown))
    }
}
