//! The order in which an output is applied, the outcome for each object, and what may be pruned afterwards.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use serde_json::Value;

use crate::{
    DeclaredNamespaces, DeletionPolicy, Desired, Finding, Object, ObjectId, Parent, Policy, Problem, Readiness, Reason,
    Summary, is_removable, is_run, text,
};

/// The result of applying one object of the output.
#[derive(Debug)]
pub struct Outcome {
    pub readiness: Readiness,
    pub problem: Option<Problem>,
    pub findings: Vec<Finding>,
    /// Annotations on it that have no effect.
    pub not_allowed: Vec<Problem>,
}

impl Outcome {
    /// The object has no write pending.
    pub fn settled(desired: &Desired, live: Option<&Value>) -> Self {
        let missing = || Readiness::Pending("does not exist".into());
        let readiness = live.map_or_else(missing, |live| desired.kind.readiness(live));
        let problem = match &readiness {
            Readiness::Failed(why) if !desired.hold => {
                Some(Reason::DependentFailed.because(format!("{} {why}", desired.shown)))
            }
            _ => None,
        };
        Self { readiness, problem, findings: Vec::new(), not_allowed: Vec::new() }
    }

    pub fn unwritten(problem: Problem) -> Self {
        let readiness = Readiness::Pending("has a write pending".into());
        Self { readiness, problem: Some(problem), findings: Vec::new(), not_allowed: Vec::new() }
    }
}

/// The live dependents that have left the output.
#[derive(Default)]
pub struct Pruning<'v> {
    pub due: Vec<&'v Value>,
    /// Not pruned yet, because an object that may replace them has a problem.
    pub held_up: Vec<&'v Value>,
    /// Deleted already, and held by a finalizer.
    pub terminating: Vec<&'v Value>,
}

/// The objects of an output from whose readiness nothing follows but the parent's `Ready`, as hashes by their places.
#[derive(Default)]
pub struct Unawaited(Box<[Option<u64>]>);

impl Unawaited {
    /// For [`Summary::set_readiness`].
    pub fn place_of(&self, id: &ObjectId) -> Option<usize> {
        let wanted = Some(Self::hash(id));
        self.0.iter().position(|known| *known == wanted)
    }

    fn hash(id: &ObjectId) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(id)
    }
}

pub struct ApplyOrder<'d> {
    desired: &'d [Desired],
    outcomes: Vec<Option<Outcome>>,
    /// The first stage that is not through, and what the later ones wait for.
    barrier: Option<(i16, String)>,
    looks_ahead: bool,
    pub namespaces: DeclaredNamespaces<'d>,
}

impl<'d> ApplyOrder<'d> {
    pub fn new(parent: &Parent, desired: &'d [Desired]) -> Self {
        let (outcomes, namespaces) = (desired.iter().map(|_| None).collect(), DeclaredNamespaces::new(parent, desired));
        Self { desired, outcomes, barrier: None, looks_ahead: false, namespaces }
    }

    /// For a preview, which takes each run to succeed, so that it shows what comes after.
    pub fn looking_ahead(self) -> Self {
        Self { looks_ahead: true, ..self }
    }

    /// Indexes of the objects that can be written side by side, in order.
    pub fn waves(&self) -> Vec<Vec<usize>> {
        let mut waves: BTreeMap<(i16, usize), Vec<usize>> = BTreeMap::new();
        for (index, desired) in self.desired.iter().enumerate() {
            waves.entry((desired.stage, desired.wave)).or_default().push(index);
        }
        waves.into_values().collect()
    }

    /// Why the object may not be written yet.
    pub fn wait(&self, index: usize) -> Option<Problem> {
        let desired = &self.desired[index];
        if let Some((_, awaited)) = self.barrier.as_ref().filter(|(stage, _)| *stage < desired.stage) {
            // All that wait say the same, so the parent's condition says it once.
            return Some(Reason::Waiting.because(format!("later stages wait for {awaited}")));
        }
        if desired.kind.info.is_none() {
            let options = &desired.kind.options;
            let message =
                format!("{}: the cluster does not serve {} in {}", desired.shown, options.kind, options.api_version);
            return Some(Reason::Waiting.because(message).retried());
        }
        self.wait_for(&desired.id, &desired.shown, &desired.after)
    }

    /// Why an object has to wait for those that it comes `after`, or for its namespace.
    pub fn wait_for(&self, id: &ObjectId, shown: &str, after: &[usize]) -> Option<Problem> {
        let unready = after.iter().find_map(|earlier| match &self.outcomes[*earlier].as_ref()?.readiness {
            Readiness::Ready => None,
            Readiness::Pending(why) | Readiness::Failed(why) => {
                let earlier = &self.desired[*earlier];
                let message = format!("{shown} waits for {}, which {why}", earlier.shown);
                // A held object may lack our label, and then no watch reports its changes.
                Some(Problem { retry: earlier.hold, ..Reason::Waiting.because(message) })
            }
        });
        unready.or_else(|| self.namespaces.wait(id))
    }

    pub fn record(&mut self, index: usize, outcome: Outcome) {
        let desired = &self.desired[index];
        let is_unwritten = outcome.problem.iter().any(Problem::blocks_write);
        if let Readiness::Pending(why) | Readiness::Failed(why) = &outcome.readiness
            && (is_unwritten || self.is_unfinished(desired, &outcome))
        {
            self.barrier.get_or_insert_with(|| (desired.stage, format!("{}, which {why}", desired.shown)));
        }
        self.namespaces.record(desired, &outcome);
        self.outcomes[index] = Some(outcome);
    }

    fn is_unfinished(&self, desired: &Desired, outcome: &Outcome) -> bool {
        let is_open = match outcome.readiness {
            Readiness::Ready => false,
            Readiness::Pending(_) => !self.looks_ahead,
            Readiness::Failed(_) => true,
        };
        is_open && is_run(&desired.object) && !desired.hold
    }

    /// Makes the stages after 0 wait for these objects to be pruned.
    pub fn await_pruning(&mut self, parent: &Parent, leaving: &[ObjectId]) {
        if let Some(first) = leaving.first().filter(|_| !self.looks_ahead) {
            self.barrier.get_or_insert_with(|| (0, format!("the pruning of {}", first.shown_to(&parent.id))));
        }
    }

    pub fn outcomes(&self) -> impl Iterator<Item = (&'d Desired, &Outcome)> {
        self.desired.iter().zip(&self.outcomes).filter_map(|(desired, outcome)| Some((desired, outcome.as_ref()?)))
    }

    pub fn unawaited(&self, policy: &Policy) -> Unawaited {
        let mut all = Vec::from_iter(self.desired.iter().map(|one| {
            // A watch judges an object in the declared version.
            let is_watched = policy.dependents.iter().any(|kind| Arc::ptr_eq(kind, &one.kind));
            (is_watched && !one.hold && !is_run(&one.object)).then(|| Unawaited::hash(&one.id))
        }));
        self.desired.iter().flat_map(|desired| &desired.after).for_each(|earlier| all[*earlier] = None);
        Unawaited(all.into())
    }

    pub fn pruning<'v>(
        &self,
        policy: &Policy,
        parent: &Parent,
        live: impl IntoIterator<Item = &'v Value>,
    ) -> Pruning<'v> {
        let wanted: HashSet<&ObjectId> = self.desired.iter().map(|desired| &desired.id).collect();
        let earlier = || self.outcomes().filter(|(desired, _)| desired.stage <= 0);
        let troubled = earlier().filter(|(_, outcome)| outcome.problem.is_some());
        // The scope of a kind that is not served is unknown, so it counts as the whole cluster.
        let scope = |desired: &'d Desired| if desired.kind.info.is_some() { desired.id.namespace.as_str() } else { "" };
        let mut troubled: HashSet<&str> = troubled.map(|(desired, _)| scope(desired)).collect();
        troubled.extend(earlier().any(|(desired, outcome)| self.is_unfinished(desired, outcome)).then_some(""));

        let mut pruning = Pruning::default();
        for object in live {
            let id = ObjectId::of(object);
            if wanted.contains(&id) || is_removable(policy, parent, object) != Some(DeletionPolicy::Delete) {
                continue;
            }
            if object.is_terminating() {
                pruning.terminating.push(object);
                continue;
            }
            // Objects in any namespace may rely on a cluster-scoped one.
            let held_up = troubled.contains("")
                || troubled.contains(id.namespace.as_str())
                || (id.namespace.is_empty() && !troubled.is_empty());
            if held_up { &mut pruning.held_up } else { &mut pruning.due }.push(object);
        }
        pruning
    }

    pub fn summarize(&self, parent: &Parent, pruning: &Pruning<'_>, summary: &mut Summary) {
        for (place, (desired, outcome)) in self.desired.iter().zip(&self.outcomes).enumerate() {
            let Some(outcome) = outcome else { continue };
            summary.problems.extend(outcome.problem.iter().chain(&outcome.not_allowed).cloned());
            summary.add_drift(&desired.shown, &outcome.findings);
            summary.set_readiness(place, &desired.shown, &outcome.readiness);
        }
        let held_up = pruning.held_up.iter().map(|object| ObjectId::of(object).shown_to(&parent.id));
        summary.held_prunes = text::first_few(held_up, ", ");
        summary.drift_is_known = true;
    }
}
