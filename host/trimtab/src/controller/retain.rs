//! Carries out a wish to keep dependents, in every state of the parent.

use futures::{StreamExt, stream};
use serde_json::Value;
use trimtab_plan::{DeletionPolicy, Keeping, ObjectId, Problem, annotations, marks, retention_patch};
use trimtab_sandbox::Level;

use super::apply::{ATTEMPTS, PARALLEL_WRITES, ever_changing};
use super::reconcile::Work;
use crate::cluster::{Key, WriteRequest};

impl Work<'_> {
    /// Takes owner references off and stores instructions. With `orphaned`, the parent leaves all of them behind.
    pub async fn retain<'v>(&self, live: impl IntoIterator<Item = &'v Value>, orphaned: bool) -> Vec<Problem> {
        let instructed = self.memory.lock().instructed.clone();
        let due = live.into_iter().filter_map(|live| {
            let keeping = Keeping { instructed: instructed.get(&ObjectId::of(live)).copied(), orphaned };
            retention_patch(self.policy(), &self.view.parent, live, keeping).map(|_| self.retain_one(live, keeping))
        });
        let due = Vec::from_iter(due);
        let results: Vec<_> = stream::iter(due).buffered(PARALLEL_WRITES).collect().await;
        results.into_iter().filter_map(Result::err).collect()
    }

    /// The same for the last output's instructions, where no apply has carried them.
    pub async fn store_instructions(&self) -> Vec<Problem> {
        let Some(instructed) = self.view.instructed.lock().take() else { return Vec::new() };
        let current = |id: &ObjectId| {
            let cached = self.view.revision.dependents_of(&id.kind)?.get(&Key::of(id));
            cached.and_then(|cached| cached.value()).or_else(|| self.view.live.get(id).cloned())
        };
        let live = Vec::from_iter(instructed.keys().filter_map(current));
        self.memory.lock().instructed.extend(instructed.clone());
        let problems = self.retain(&live, false).await;
        if problems.is_empty() {
            self.memory.lock().instructed.retain(|id, _| !instructed.contains_key(id));
        }
        problems
    }

    /// Whether an instruction that is not stored yet stands against its deletion.
    pub fn is_instructed_beyond(&self, live: &Value, policy: DeletionPolicy) -> bool {
        self.memory.lock().instructed.get(&ObjectId::of(live)).is_some_and(|instructed| *instructed > policy)
    }

    async fn retain_one(&self, object: &Value, keeping: Keeping) -> Result<(), Problem> {
        let (id, mut fresh) = (ObjectId::of(object), None);
        let shown = id.shown_to(&self.view.parent.id);
        let Some(watches) = self.view.revision.dependents_of(&id.kind) else { return Ok(()) };
        for _ in 0..ATTEMPTS {
            let live = fresh.as_ref().unwrap_or(object);
            let Some(patch) = retention_patch(self.policy(), &self.view.parent, live, keeping) else { return Ok(()) };
            match self.send(&watches.info, &id, "", WriteRequest::MergePatch(&patch)).await {
                Ok(_) => {
                    self.log_step(Level::Info, &format!("retained {shown}"));
                    return Ok(());
                }
                Err(error) if error.is_not_found() => return Ok(()),
                Err(error) if error.is_conflict() => {
                    fresh = Some(self.view.fetch(&watches.info, &id).await?.unwrap_or_default())
                }
                Err(error) => return Err(self.failure(&format!("retaining {shown}"), error, None).retried()),
            }
        }
        Err(ever_changing(&shown))
    }

    /// It is no fault, since the object may be a parent of another Reconciler too.
    pub fn warn_of_misplaced_annotations(&self) {
        let (view, is_external) = (&self.view, self.policy().external.is_some());
        if annotations::is_read_only(&view.parent.object) && !is_external {
            let message = format!("trimtab.dev/read-only is for external resources; {} stops a parent", marks::PAUSED);
            self.warn("InvalidAnnotation", &message);
        }
        let is_stopped = |(_, live): &(_, &Value)| annotations::is_paused(live) || annotations::is_read_only(live);
        for (id, _) in view.live.iter().filter(is_stopped) {
            let message = format!(
                "{} is still kept in sync; {} works on its parent",
                id.shown_to(&view.parent.id),
                marks::PAUSED
            );
            self.warn("InvalidAnnotation", &message);
        }
    }
}
