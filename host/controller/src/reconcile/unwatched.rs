//! Keeps track of the dependents that no watch reports, because someone has changed the host's marks on them.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use trimtab_cluster::{Key, WriteRequest};
use trimtab_plan::{
    Object, ObjectId, Problem, annotations, is_acknowledged, is_marked_for, is_ours, marks, parents_of_stray, shard,
};

use super::Reconciling;
use super::target::Clients;
use crate::bound_spec::BoundSpec;
use crate::context::Context;
use crate::problems::unavailable;
use crate::strays;
use crate::writer::{ObjectWrite, PARALLEL_REQUESTS};

pub fn is_watched(context: &Context, live: &Value) -> bool {
    is_marked_for(context.policy(), &context.parent, live)
        && !(context.policy().is_sharded && shard::is_mislabelled(&context.parent.id, live))
}

/// Reads them from the server, with the parent's strays, and empties `ids` if that works.
async fn read(bound: &BoundSpec, parent: &Key, ids: &mut HashSet<ObjectId>) -> Result<Vec<Value>, Problem> {
    ids.extend(bound.strays.of(parent));
    let reads = Vec::from_iter(ids.iter().filter_map(|id| Some(bound.fetch(&bound.dependents_of(&id.kind)?.info, id))));
    let found: Vec<Option<Value>> = stream::iter(reads).buffer_unordered(PARALLEL_REQUESTS).try_collect().await?;
    let found = Vec::from_iter(found.into_iter().flatten());
    let is_stray = |live: &&Value| parents_of_stray(&bound.policy, live).iter().any(|id| Key::of(id) == *parent);
    bound.strays.update(parent, &std::mem::take(ids), found.iter().filter(is_stray).map(ObjectId::of));
    Ok(found)
}

/// The same with those that leave the watches meanwhile, so that each dependent is either here or still in a cache.
pub async fn read_all(with: Reconciling<'_>, parent: &Key, ids: &mut HashSet<ObjectId>) -> Result<Vec<Value>, Problem> {
    let mut found = Vec::new();
    loop {
        match read(with.bound, parent, ids).await {
            Ok(more) => found.extend(more),
            Err(problem) => {
                ids.extend(found.iter().map(ObjectId::of));
                return Err(problem);
            }
        }
        ids.extend(with.router.into_iter().flat_map(|router| router.take_vanished(parent)));
        if ids.is_empty() {
            return Ok(found);
        }
    }
}

/// Before the host says that all of a parent's dependents are retained, or lets it go, it has to know them all.
pub async fn complete(bound: &BoundSpec, parent: &Value) -> Result<(), Problem> {
    let is_due = parent.is_terminating() || (annotations::retains(parent) && !is_acknowledged(parent));
    if !is_due || bound.policy.observe {
        return Ok(());
    }
    strays::search(bound).await.map_err(|error| unavailable("list the dependents", &error).retried())
}

/// Has the next reconcile read those again that this one has not brought back into a watch.
pub fn remember(&Clients { context, sender, .. }: &Clients<'_>) {
    for (id, live) in context.live.iter().filter(|(_, live)| !is_watched(context, live)) {
        let latest = sender.latest(id, || Some(live.clone()));
        if latest.is_some_and(|live| !is_watched(context, &live) && is_ours(context.policy(), &context.parent, &live)) {
            sender.note_unwatched(id);
        }
    }
}

/// Takes off shard labels that send a dependent to another shard. Until then the cache has it only as it was listed.
pub async fn drop_wrong_shards(clients: &Clients<'_>) -> Vec<Problem> {
    let (Clients { context, sender, schedule, .. }, mut problems) = (*clients, Vec::new());
    if !(context.policy().is_sharded && sender.writer.is_live()) {
        return problems;
    }
    let is_astray = |live| is_marked_for(context.policy(), &context.parent, live) && !is_watched(context, live);
    for (id, live) in context.live.iter().filter(|(_, live)| is_astray(live)) {
        let Some(watches) = context.bound.dependents_of(&id.kind) else { continue };
        let patch = shard::label_removal();
        let write = ObjectWrite::new(&watches.info, id, Some(live), WriteRequest::MergePatch(&patch));
        match Box::pin(sender.send(write)).await {
            Ok(_) => {}
            Err(error) if error.is_not_found() => context.bound.cluster.watches.learn_gone(id, live.uid()),
            Err(error) => {
                let action =
                    format!("removing the wrong label {} from {}", marks::SHARD, id.shown_to(&context.parent.id));
                problems.push(context.write_failure(&action, error, None).retried());
                sender.note_unwatched(id);
                continue;
            }
        }
        schedule.again_if(true);
    }
    problems
}
