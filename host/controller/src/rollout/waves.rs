//! Picks the parents of each wave, and watches them until they are ready again.
//!
//! Both are read from dry runs and not from conditions. So they work for parents that have none or that another shard
//! has, and a parent that has not been written yet never looks ready. For a handler or a plugin that acts, real
//! reconciles take their place.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use trimtab_cluster::{Cached, Key, now_rfc3339};
use trimtab_plan::{Object, Problem, Reason, text};
use trimtab_spec::{Phase, Progress};

use super::forecast::{Change, Revision, change};
use super::outcomes::{Outcomes, shown_problem, shows_ready};
use super::side::Split;
use super::trial::PARALLEL_CALLS;
use crate::conditions::{condition, is_outdated};

/// A failure that may pass, such as a refused write, fails a wave once it has lasted this long. A host that takes a
/// wave over gives it this long too, since the deadline may have passed while none ran.
const GRACE: Duration = Duration::from_secs(30);
/// One step ends after it has found this many parents that are not ready.
const MAX_UNREADY: usize = 16;
/// A look at all parents that finds none to begin with is followed by a pause of this many times its length.
const PAUSE_FACTOR: u32 = 10;
/// How long another shard has to call a handler, before its parents' conditions are taken to speak of that one.
const SHARD_LAG: Duration = Duration::from_secs(5);
const DEFERRED: &str = "it waits for a parent that is not paused, and for which the plugin has an output";

pub enum Step {
    /// With what for.
    Wait(String),
    Next(Box<Progress>),
    Done,
    Failed(String),
}

/// Its revisions see the parents of all shards.
pub struct Waves {
    pub old: Revision,
    pub new: Revision,
    watch: Option<Watch>,
    looks_again: Option<Instant>,
}

/// What this host has seen of the present wave.
struct Watch {
    wave: usize,
    since: Instant,
    /// The parents that have not been seen ready yet.
    unready: VecDeque<Key>,
    failing_since: HashMap<Key, Instant>,
    soak: Soak,
    /// A parent has been seen ready. One that is deleted or no longer selected shows nothing.
    has_witness: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Soak {
    NotYet,
    Until(Instant),
    Over(Instant),
}

impl Waves {
    pub fn new(old: Revision, new: Revision) -> Self {
        Self { old, new, watch: None, looks_again: None }
    }

    /// It may be dropped at any point.
    pub fn step<'a>(&'a mut self, split: &'a Split, outcomes: &'a Outcomes) -> BoxFuture<'a, Step> {
        Box::pin(async move {
            if let Some(error) = self.new.bound.watch_error() {
                return Step::Wait(error.to_string());
            }
            match self.check(split, outcomes).await {
                Some(Step::Failed(why)) => Step::Failed(why + &self.stranded(split).await),
                Some(step) => step,
                None if split.phase == Phase::Canary => Step::Wait(String::new()),
                None if self.looks_again.is_some_and(|at| Instant::now() < at) => Step::Wait(DEFERRED.into()),
                None => {
                    let (started, step) = (Instant::now(), self.next_wave(split).await);
                    self.looks_again =
                        matches!(step, Step::Wait(_)).then(|| Instant::now() + started.elapsed() * PAUSE_FACTOR);
                    step
                }
            }
        })
    }

    fn awaited(&self, split: &Split) -> VecDeque<Key> {
        self.new.bound.parents.list(None).iter().filter(|one| split.awaits(one)).map(|one| one.key.clone()).collect()
    }

    /// `None` once the wave has passed.
    async fn check(&mut self, split: &Split, outcomes: &Outcomes) -> Option<Step> {
        let progress = &split.progress;
        if progress.awaited.is_empty() {
            return None;
        }
        let (rollout, wave, now) = (&progress.spec.rollout, progress.wave, Instant::now());
        if self.watch.as_ref().is_none_or(|watch| watch.wave != wave) {
            let (unready, failing_since) = (self.awaited(split), HashMap::new());
            self.watch =
                Some(Watch { wave, since: now, unready, failing_since, soak: Soak::NotYet, has_witness: false });
        }
        if self.watch.as_ref().is_some_and(|watch| matches!(watch.soak, Soak::Until(end) if end <= now)) {
            let unready = self.awaited(split);
            self.watch = self.watch.take().map(|watch| Watch { unready, soak: Soak::Over(now), ..watch });
        }
        let (new, watch) = (&self.new, self.watch.as_mut()?);
        let mut found = Vec::new();
        while let Some(key) =
            watch.unready.front().filter(|_| found.len() < MAX_UNREADY.min(watch.unready.len())).cloned()
        {
            let health = match new.may_hide_output() {
                true => live_health(new, &key, outcomes, now - watch.since).await,
                false => health(new, &key).await,
            };
            match health {
                Ok(is_ready) => {
                    watch.has_witness |= is_ready;
                    watch.unready.pop_front();
                }
                Err(problem) => {
                    watch.unready.rotate_left(1);
                    found.push((key, problem));
                }
            }
        }
        let shown =
            |(key, problem): &(Key, Problem)| format!("{} {key}: {}", new.bound.spec().resource.kind, problem.message);
        for one @ (key, problem) in &found {
            if !problem.reason.is_failure() {
                watch.failing_since.remove(key);
            } else if !problem.retry || now - *watch.failing_since.entry(key.clone()).or_insert(now) >= GRACE {
                return Some(Step::Failed(format!("wave {wave} failed on {}", shown(one))));
            }
        }
        let Some(first) = found.iter().min_by_key(|(key, _)| key) else {
            if watch.soak == Soak::NotYet && !rollout.soak().is_zero() {
                watch.soak = Soak::Until(now + rollout.soak());
            }
            return matches!(watch.soak, Soak::Until(_))
                .then(|| Step::Wait(format!("it soaks for {:?}", rollout.soak())));
        };
        let is_heard_late = new.may_hide_output() && new.bound.cluster.shard.count() > 1;
        let deadline = rollout.deadline().max(if is_heard_late { SHARD_LAG * 2 } else { Duration::ZERO });
        let is_late = match (watch.soak, progress.started_at.parse::<Timestamp>()) {
            (Soak::Over(since), _) => now - since > deadline,
            (_, started) => {
                let ran =
                    started.ok().and_then(|started| Duration::try_from(Timestamp::now().duration_since(started)).ok());
                now - watch.since > deadline || (ran > Some(deadline) && now - watch.since > GRACE)
            }
        };
        Some(match is_late {
            true => Step::Failed(format!("wave {wave} was not ready within {deadline:?}: {}", shown(first))),
            false => Step::Wait(format!("it waits for {}", shown(first))),
        })
    }

    async fn next_wave(&self, split: &Split) -> Step {
        let mut progress = Progress::clone(&split.progress);
        // A first wave whose parents have all gone is repeated.
        let is_void = progress.reached.is_empty()
            && !progress.awaited.is_empty()
            && self.watch.as_ref().is_some_and(|watch| !watch.has_witness);
        if is_void {
            progress.updated = 0;
        }
        let (rollout, is_first) = (&progress.spec.rollout, progress.wave == 0 || is_void);
        let place = |parent: Arc<Cached>| (progress.place(&parent.key.to_string(), |key| parent.label(key)), parent);
        let mut rest =
            Vec::from_iter(self.new.bound.parents.list(None).into_iter().filter(|one| !split.covers(one)).map(place));
        rest.sort_by(|one, other| one.0.cmp(&other.0));
        // This host sees only its own calls of a handler, so its own parents make the better first wave.
        let (bound, is_own) = (&self.new.bound, |parent: &Cached| self.new.bound.cluster.shard.has(&parent.key));
        let is_witness = |parent: &Cached| is_own(parent) && parent.value().is_some_and(|one| shows_ready(bound, &one));
        if is_first && self.new.may_hide_output() {
            let first_rank = rest.first().map(|(_, parent)| rollout.rank(|key| parent.label(key)));
            let is_early = |parent: &Cached| Some(rollout.rank(|key| parent.label(key))) == first_rank;
            if rest.iter().any(|(_, parent)| is_early(parent) && is_witness(parent)) {
                rest.retain(|(_, parent)| is_own(parent));
            }
        }
        let looks =
            stream::iter(rest).map(|(place, parent)| async move { (self.change_of(&parent).await, place, parent) });
        let mut looks = looks.buffered(PARALLEL_CALLS);

        let (size, rank) =
            (rollout.wave_size(progress.updated, progress.total), |one: &Cached| rollout.rank(|key| one.label(key)));
        let (mut members, mut unchanged) = (Vec::<(Change, String, Arc<Cached>)>::new(), Vec::new());
        let counts = |change: &Change| change.was_ready || !is_first;
        let (mut count, mut is_blind) = (0, is_first);
        while let Some(((change, is_telling), place, parent)) = looks.next().await.filter(|_| count < size) {
            is_blind &= !is_telling;
            match change {
                None if members.is_empty() => unchanged.push(parent),
                None => {}
                Some(_) if members.first().is_some_and(|(.., first)| rank(first) != rank(&parent)) && !is_blind => {
                    break;
                }
                Some(change) => {
                    count += usize::from(counts(&change));
                    members.push((change, place, parent));
                }
            }
        }
        let hash = |parent: &Cached| Progress::hash(&parent.key.to_string());
        let mut next = Progress { wave: progress.wave + 1, started_at: now_rfc3339(), ..progress.clone() };
        let Some((.., reached, _)) = members.last() else { return Step::Done };
        if is_blind && members.iter().any(|(change, ..)| change.is_deferred) {
            return Step::Wait(DEFERRED.into());
        }
        if is_first && !self.old.plugin.abilities().reconciles {
            // A host that starts with no record takes those that are first in the order to be an earlier run's wave.
            let stuck =
                unchanged.iter().filter(|parent| parent.value().is_some_and(|parent| has_become_unready(&parent)));
            next.awaited = stuck.map(|parent| hash(parent)).take(trimtab_spec::MAX_WAVE).collect();
            if !next.awaited.is_empty() {
                let earlier = next.awaited.len();
                return Step::Next(Progress { updated: earlier, total: next.total + earlier, ..next }.into());
            }
        }
        next.awaited =
            members.iter().filter(|(change, ..)| change.was_ready).map(|(.., parent)| hash(parent)).collect();
        // Only parents that were ready tell anything, so the first wave has no others if it can help it.
        if is_first && !next.awaited.is_empty() {
            next.updated += next.awaited.len();
        } else {
            (next.updated, next.reached) = (next.updated + members.len(), reached.clone());
        }
        next.total = next.total.max(next.updated);
        Step::Next(next.into())
    }

    /// Also returns whether the parent shows the new revision at work.
    async fn change_of(&self, parent: &Cached) -> (Option<Change>, bool) {
        let Some(parent) = self.new.bound.parents.get(&parent.key).and_then(|one| one.value()) else {
            return (None, false);
        };
        let (forecast, was_ready) = (self.new.forecast(&parent).await, condition(&parent, "Ready")["status"] == "True");
        let unknown = forecast.passing_error.is_some().then_some(Change { was_ready, is_deferred: false });
        (change(&parent, &forecast, Some(&self.old)).await.or(unknown), forecast.is_telling())
    }

    /// Says which of the waves' parents cannot return.
    async fn stranded(&self, split: &Split) -> String {
        let split = &Split { new: self.new.clone(), ..split.clone() };
        let covered = self.new.bound.parents.list(None).into_iter().filter(|parent| split.covers(parent));
        let stranding = |parent: Arc<Cached>| async move {
            let object = split.stranding(&self.old, &parent.value()?, true).await?;
            Some(format!("{} ({object})", parent.key))
        };
        let found: Vec<_> =
            stream::iter(Vec::from_iter(covered)).map(stranding).buffered(PARALLEL_CALLS).collect().await;
        match text::first_few(found.into_iter().flatten(), ", ") {
            stranded if stranded.is_empty() => stranded,
            stranded => format!("; these parents keep it, since a return would delete an object: {stranded}"),
        }
    }
}

/// False if it is no longer a parent. A problem that is `retried` may pass.
async fn health(new: &Revision, key: &Key) -> Result<bool, Problem> {
    let Some(parent) = new.bound.parents.get(key).and_then(|parent| parent.value()) else { return Ok(false) };
    let forecast = new.forecast(&parent).await;
    let Some(unready) = forecast.unready.filter(|_| forecast.is_synced) else { return Ok(forecast.is_synced) };
    // Only the parent's conditions show what the server has refused.
    let synced = condition(&parent, "Synced");
    let is_refused =
        [Reason::ApplyFailed, Reason::ImmutableField].iter().any(|reason| synced["reason"] == reason.to_string());
    if is_refused && !is_outdated(&parent, synced) {
        return Err(Reason::ApplyFailed.because(synced["message"].text()).retried());
    }
    Err(Problem { retry: may_pass(unready.reason) || forecast.passing_error.is_some(), ..unready })
}

/// The same for a handler, in a wave that this host has watched for so long.
async fn live_health(new: &Revision, key: &Key, outcomes: &Outcomes, watched: Duration) -> Result<bool, Problem> {
    let Some(parent) = new.bound.parents.get(key).and_then(|parent| parent.value()) else { return Ok(false) };
    if !new.forecast(&parent).await.is_synced {
        return Ok(false);
    }
    let unready = match new.bound.cluster.shard.has(key) {
        true => outcomes.of(key),
        false if watched < SHARD_LAG => Some(Reason::Waiting.because("another shard has it")),
        false => shown_problem(&new.bound, &parent),
    };
    unready.map_or(Ok(true), |unready| Err(Problem { retry: may_pass(unready.reason), ..unready }))
}

fn may_pass(reason: Reason) -> bool {
    matches!(reason, Reason::PluginError | Reason::LimitExceeded | Reason::ApplyFailed)
}

fn has_become_unready(parent: &serde_json::Value) -> bool {
    let ready = condition(parent, "Ready");
    ready["status"] == "False" && ready["lastTransitionTime"] != parent.metadata()["creationTimestamp"]
}
