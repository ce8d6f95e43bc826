//! Keeps a shared dependent from going while a parent that may want it has yet to be reconciled.

use std::collections::BTreeSet;

use serde_json::Value;
use trimtab_cluster::{Key, Lookup};
use trimtab_plan::{Object, ObjectId, Problem, Reason, is_shared_by, text};

use super::confirm::Confirmer;
use crate::brake::intent;
use crate::conditions::{condition, is_outdated};
use crate::problems::unavailable;

impl Confirmer<'_> {
    /// Takes the shared objects out of `doomed` while such a parent exists, and says so.
    pub async fn await_arrivals(&self, doomed: &mut Vec<&Value>) -> Result<(), Problem> {
        let (policy, parent) = (self.context.policy(), &self.context.parent);
        let is_shared = |live: &Value| is_shared_by(policy, parent, live);
        let shared = Vec::from_iter(doomed.iter().filter(|live| is_shared(live)).map(|live| ObjectId::of(live)));
        if shared.is_empty() || !self.sender.writer.is_live() {
            return Ok(());
        }
        let awaited = self.unheard(&shared).await.and_then(|unheard| {
            let Some(first) = self.doubts.lock().still_awaited(unheard) else { return Ok(()) };
            let shown = text::first_few(shared.iter().map(|id| id.shown_to(&parent.id)), ", ");
            Err(Reason::Waiting.because(format!("{shown} is not deleted before {first} has been reconciled")).retried())
        });
        awaited.inspect_err(|_| doomed.retain(|live| !is_shared(live)))
    }

    /// The other parents within reach of these objects that have changed since their last reconcile.
    async fn unheard(&self, shared: &[ObjectId]) -> Result<BTreeSet<Key>, Problem> {
        let (context, bound, parent) = (self.context, &self.context.bound, &self.context.parent);
        let is_local = |id: &ObjectId| {
            !id.namespace.is_empty()
                && bound.policy.dependent(&id.kind).is_some_and(|kind| kind.options.namespaces.is_none())
        };
        let namespace = Some(parent.id.namespace.clone()).filter(|own| !own.is_empty() && shared.iter().all(is_local));
        let listed = bound.parents.fetch(&bound.cluster.api, &Lookup { namespace, ..Lookup::default() }, true).await;
        let listed = listed.map_err(|error| unavailable(&format!("list {}", parent.id.kind), &error))?;
        let is_unheard = |key: &Key, other: &Value| {
            let synced = condition(other, "Synced");
            match context.was_heard(key, intent(other)).filter(|_| bound.cluster.shard.has(key)) {
                Some(was_heard) => !was_heard,
                // Only its conditions tell what another shard has done.
                None => bound.policy.parent.holds_synced() && (synced.is_null() || is_outdated(other, synced)),
            }
        };
        let others = listed.objects.iter().filter(|other| *other.uid != *parent.object.uid()).filter(|cached| {
            cached.value_or_cut().is_some_and(|other| {
                bound.policy.selection.selects(&other) && !other.is_terminating() && is_unheard(&cached.key, &other)
            })
        });
        Ok(others.map(|other| other.key.clone()).collect())
    }
}
