//! Checks with the server what a reconcile took from caches, before it does what cannot be undone.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::{ApiError, Cached, Key, Listed, Lookup, Stamp, WatchSet};
use trimtab_plan::{GroupKind, Object, ObjectId, Problem, Reason, is_marked_for, marks, stash};

use super::sender::Sender;
use crate::context::{Context, Read};
use crate::doubts::{Doubts, Outdated};
use crate::problems::unavailable;
use crate::writer::PARALLEL_REQUESTS;

/// Up to this many objects of a kind, one list costs less than a request for each dependent.
const SHORT_LIST: usize = 500;

/// The UID and version of each object.
type Versions<'o> = BTreeMap<Key, (&'o str, Stamp)>;

fn versions(objects: &[Arc<Cached>]) -> Versions<'_> {
    objects.iter().map(|object| (object.key.clone(), (&*object.uid, object.stamp))).collect()
}

/// What the parent's author decides.
fn intent(parent: &Value) -> impl PartialEq {
    let fields = parent.members().filter(|(name, _)| *name != "metadata" && *name != "status");
    (Vec::from_iter(fields), ["labels", "annotations", "deletionTimestamp"].map(|name| &parent.metadata()[name]))
}

fn has_changed(subject: impl std::fmt::Display) -> Problem {
    Reason::Waiting.because(format!("{subject} has changed since it was read, so the next step waits")).retried()
}

fn cannot_confirm(kind: &GroupKind, error: &ApiError) -> Problem {
    unavailable(&format!("confirm what was read of {kind}"), error)
}

/// A dry run deletes nothing, so it confirms nothing and makes no request here.
pub struct Confirmer<'a> {
    pub context: &'a Context,
    pub sender: &'a Sender<'a>,
    /// The resource version up to which the cache of parents was complete at the start.
    pub parents_version: u64,
    /// It is finalized from its last state.
    pub is_parent_gone: bool,
    pub doubts: &'a Mutex<Doubts>,
}

impl Confirmer<'_> {
    /// The metadata of the parent's dependents of one kind, as the server has them.
    async fn marked_on_server(&self, watches: &WatchSet, named: Option<&Key>) -> Result<Listed, ApiError> {
        let known = self.context.live.keys().filter(|id| id.kind == watches.info.kind).map(Key::of);
        let known: HashSet<Key> = known.chain(named.cloned()).collect();
        let selector = format!("{}={}", marks::RECONCILER, self.context.bound.name()).parse().unwrap_or_default();
        let namespace = self.context.dependents_namespace(watches).map(str::to_owned);
        let all = Lookup { namespace, name: None, selector };
        let lookups = match watches.count() <= SHORT_LIST || known.len() > PARALLEL_REQUESTS {
            true => vec![all],
            false => Vec::from_iter(
                known
                    .iter()
                    .map(|key| Lookup { selector: all.selector.clone(), ..Lookup::named(&key.namespace, &key.name) }),
            ),
        };
        let fetches = lookups.iter().map(|lookup| watches.fetch(&self.context.bound.cluster.api, lookup, false));
        let lists = futures::future::try_join_all(fetches).await?;
        let (mark, version) = (self.context.parent.id.mark(), lists.iter().map(|list| list.version).max().unwrap_or(0));
        let objects = lists.into_iter().flat_map(|list| list.objects);
        let sharing = marks::sharing_manager(self.context.bound.name(), &self.context.parent.id).into();
        let is_its = |object: &Arc<Cached>| {
            object.parent.as_deref() == Some(&mark) || object.parents_managers.contains(&sharing)
        };
        Ok(Listed { objects: objects.filter(is_its).collect(), version })
    }

    /// The parent's dependents as the server has them.
    pub async fn dependents_now(&self) -> Result<Vec<Value>, Problem> {
        if !self.sender.writer.is_live() {
            let ids = BTreeSet::from_iter(self.context.live.keys().cloned().chain(self.sender.written_dependents()));
            let latest = ids.iter().filter_map(|id| self.sender.latest(id, || self.context.live.get(id).cloned()));
            return Ok(latest.filter(|live| !stash::is_stash(live)).collect());
        }
        // No watch would report these, and they have just been read.
        let unmarked = self
            .context
            .live
            .values()
            .filter(|live| !is_marked_for(&self.context.bound.policy, &self.context.parent, live));
        let mut all = Vec::from_iter(unmarked.cloned());
        for watches in &self.context.bound.dependents {
            let listed = self.marked_on_server(watches, None).await;
            for object in listed.map_err(|error| cannot_confirm(&watches.info.kind, &error))?.objects {
                let id = object.key.id(&watches.info);
                match self.context.live.get(&id).filter(|known| Stamp::of(known) == object.stamp) {
                    Some(known) => all.push(known.clone()),
                    None => {
                        all.extend(self.context.fetch(&watches.info, &id).await?.filter(|live| !stash::is_stash(live)))
                    }
                }
            }
        }
        Ok(all)
    }

    /// The parent as the server has it, and the server's version. Fails if it is gone.
    pub async fn parent_now(&self) -> Result<(Value, u64), Problem> {
        let (bound, parent) = (&self.context.bound, &self.context.parent);
        if !self.sender.writer.is_live() {
            return Ok((parent.object.clone(), self.parents_version));
        }
        let lookup = Lookup::named(&parent.id.namespace, &parent.id.name);
        let listed = bound.parents.fetch(&bound.cluster.api, &lookup, true).await;
        let listed = listed.map_err(|error| unavailable(&format!("read {}", parent.id), &error))?;
        let live = listed
            .objects
            .first()
            .and_then(|live| live.value_or_cut())
            .filter(|live| live.uid() == parent.object.uid());
        let live = live.or_else(|| self.is_parent_gone.then(|| parent.object.clone()));
        Ok((live.ok_or_else(|| Reason::Waiting.because("the parent is gone"))?, listed.version))
    }

    /// Fails unless the parent still asks for what this reconcile saw. A change to its status alone is returned.
    async fn confirm_parent(&self) -> Result<Option<Outdated>, Problem> {
        let (bound, parent) = (&self.context.bound, &self.context.parent);
        let (live, server_at) = self.parent_now().await?;
        if self.sender.is_own_write(&parent.id, Stamp::of(&live)) {
            return Ok(None);
        }
        let propagation = |object| bound.policy.propagation(object);
        if intent(&live) != intent(&parent.object)
            || (live.is_terminating() && propagation(&live) != propagation(&parent.object))
        {
            return Err(has_changed(&parent.id));
        }
        let outdated = Outdated { kind: parent.id.kind.clone(), read_at: self.parents_version, server_at };
        Ok((live["status"] != parent.object["status"]).then_some(outdated))
    }

    /// Keeps those of the objects whose deletion rests on nothing out of date, and says why if it drops any.
    pub async fn confirm(&self, doomed: &mut Vec<&Value>) -> Result<(), Problem> {
        if doomed.is_empty() {
            return Ok(());
        }
        // A plugin may have taken "no answer" for "none".
        if let Some(why) = self.context.requests.sent().and_then(|sent| sent.unanswered) {
            doomed.clear();
            return Err(Reason::Waiting.because(format!("nothing is deleted while a request fails: {why}")).retried());
        }
        if self.sender.writer.is_live() { self.confirm_reads(doomed).await } else { Ok(()) }
    }

    /// An action may well be the answer to a request that failed.
    pub async fn confirm_action(&self) -> Result<(), Problem> {
        self.confirm_reads(&mut vec![&self.context.parent.object]).await
    }

    async fn confirm_reads(&self, doomed: &mut Vec<&Value>) -> Result<(), Problem> {
        let outdated = self.outdated_reads().await.inspect_err(|_| doomed.clear())?;
        let (count, generation) = (doomed.len(), &self.context.parent.object.metadata()["generation"]);
        doomed.retain(|object| self.doubts.lock().clears(&format!("{}/{generation}", object.uid()), &outdated));
        outdated
            .first()
            .filter(|_| doomed.len() < count)
            .map_or(Ok(()), |read| Err(has_changed(format!("a {}", read.kind))))
    }

    async fn outdated_reads(&self) -> Result<Vec<Outdated>, Problem> {
        let reads = self.context.reads.all();
        let checks = Vec::from_iter(reads.iter().map(|read| self.check(read)));
        let checked: Vec<_> = stream::iter(checks).buffer_unordered(PARALLEL_REQUESTS).try_collect().await?;
        // Last, since a wish to retain or to pause matters most.
        Ok(checked.into_iter().flatten().chain(self.confirm_parent().await?).collect())
    }

    async fn check(&self, read: &Read) -> Result<Option<Outdated>, Problem> {
        let (context, cluster) = (self.context, &self.context.bound.cluster);
        let (watches, seen, read_at, listed) = match read {
            Read::NotServed { api_version, kind } => {
                let is_served = cluster.discovery.is_served_now(api_version, kind).await;
                let kind = GroupKind::new(api_version, kind);
                let is_served = is_served.map_err(|error| cannot_confirm(&kind, &error))?;
                return if is_served { Err(has_changed(format!("whether {kind} is served"))) } else { Ok(None) };
            }
            Read::Served(seen) => {
                let failed = |error: &ApiError| unavailable("confirm what the server serves", error);
                let now = cluster.discovery.catalog.now().await;
                let is_same = seen.as_ref().map_err(failed)? == now.as_ref().map_err(failed)?;
                return if is_same { Ok(None) } else { Err(has_changed("what the server serves")) };
            }
            Read::Reference { watches, lookup, answer } => {
                let listed = watches.fetch(&cluster.api, lookup, false).await;
                match (answer, &listed) {
                    (Ok(seen), _) => (watches, versions(&seen.objects), seen.version, listed),
                    // A plugin may do without what it may not read, or what is not installed.
                    (Err(was), Err(is)) if was.code() == is.code() && matches!(is.code(), Some(403 | 404)) => {
                        return Ok(None);
                    }
                    (Err(was), _) => return Err(cannot_confirm(&watches.info.kind, was)),
                }
            }
            Read::Dependents { watches, named, version } => {
                let is_listed = |(id, live): &(&ObjectId, &Value)| {
                    id.kind == watches.info.kind && is_marked_for(context.policy(), &context.parent, live)
                };
                let seen = context
                    .live
                    .iter()
                    .filter(is_listed)
                    .map(|(id, live)| (Key::of(id), (live.uid(), Stamp::of(live))));
                let mut listed = self.marked_on_server(watches, named.as_ref()).await;
                listed.iter_mut().for_each(|listed| listed.objects.retain(|object| !stash::is_named(&object.key.name)));
                (watches, seen.collect(), *version, listed)
            }
        };
        let listed = listed.map_err(|error| cannot_confirm(&watches.info.kind, &error))?;
        let found = versions(&listed.objects);
        let differs = |key: &Key| {
            let stamp = found.get(key).map_or_else(|| Stamp::deleted(seen[key].0), |(_, stamp)| *stamp);
            seen.get(key) != found.get(key) && !self.sender.is_own_write(&key.id(&watches.info), stamp)
        };
        let outdated = Outdated { kind: watches.info.kind.clone(), read_at, server_at: listed.version };
        Ok(seen.keys().chain(found.keys()).any(differs).then_some(outdated))
    }
}
