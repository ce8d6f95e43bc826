//! Connects the ledger and the rounds with the reconciles and the caches.

use std::collections::HashSet;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::Key;
use trimtab_plan::{ApplyOrder, Bound, FEW_DELETIONS, Object, ObjectId, Problem, Pruning, Reason, is_run, text};
use trimtab_spec::HeldDeletions;

use super::edits::{Suspicion, Trust};
use super::ledger::{Cause, Counts, Ledger, State};
use super::losses::RecentLosses;
use super::rounds::Rounds;
use crate::bound_spec::BoundSpec;
use crate::census::census;
use crate::context::Context;

#[derive(Default)]
pub struct Brake {
    ledger: Ledger,
    rounds: Rounds,
    approvals: Vec<String>,
    /// The number tells one change from the next.
    trust: (Trust, u64),
    /// The present round was started for the brake, and not by a start or a swap.
    is_own_round: bool,
    /// All parents have been heard and judged since the last start or change, so `held` can be believed.
    is_informed: bool,
    /// What an earlier run has stored, until there is a census to compare it with.
    inherited: RecentLosses,
    /// It is stored before the deletions that it counts are sent.
    unstored: Option<RecentLosses>,
}

/// Why a reconcile deletes only what its parent's edit has asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Postponement {
    /// No trial is sure to have counted the plugin's deletions, so they are judged together once every parent has it.
    Waves,
    /// The parent is back from such a plugin, and no dry run can tell what that has made.
    Return,
    Unstored,
}

impl Postponement {
    pub(crate) fn message(self) -> &'static str {
        match self {
            Self::Waves => "what has left the output stays until all parents have the new plugin",
            Self::Return => "what has left the output stays, since the plugin that was rolled back may have made it",
            Self::Unstored => "what has left the output stays until the brake has stored its count",
        }
    }
}

fn bound_of(bound: &BoundSpec) -> Bound {
    Bound::new(bound.spec().rollout.max_deletions, FEW_DELETIONS).split(bound.cluster.shard.count())
}

impl Brake {
    /// Forgets the parents, since another host may have changed them.
    pub fn reset(&mut self, inherited: RecentLosses) {
        // A promotion is spent once every parent has run under it.
        let trust = if self.is_informed { (Trust::Tried, self.trust.1) } else { self.trust };
        *self = Self { approvals: std::mem::take(&mut self.approvals), trust, inherited, ..Self::default() };
    }

    pub fn trust(&self) -> (Trust, u64) {
        self.trust
    }

    /// Call it before all parents are queued for a change.
    pub fn set_trust(&mut self, trust: Trust) {
        (self.trust, self.is_informed) = ((trust, self.trust.1 + 1), false);
        if trust == Trust::Promoted {
            let released = self.ledger.approve_untried(Instant::now());
            self.note_release(&released);
        }
    }

    /// Returns the parents to reconcile.
    pub fn approve(&mut self, approvals: Vec<String>) -> Vec<Key> {
        self.approvals = approvals;
        let released = self.ledger.approve(&self.approvals, Instant::now());
        self.note_release(&released);
        released
    }

    /// An approval starts the count afresh.
    fn note_release(&mut self, released: &[Key]) {
        if !released.is_empty() && !self.ledger.has_waiting() {
            self.unstored = Some(RecentLosses::new());
        }
    }

    /// What must be stored before this parent's deletions go.
    pub fn unstored_for(&self, parent: &Key) -> Option<RecentLosses> {
        self.unstored.as_ref().filter(|_| self.ledger.has_cleared(parent)).cloned()
    }

    pub fn stored(&mut self, losses: &RecentLosses) {
        self.unstored.take_if(|unstored| unstored == losses);
    }

    /// Deletions that needed no round are not stored, since the bound would hold even if every object went.
    fn judge(&mut self, bound: &BoundSpec, now: Instant) -> Vec<Key> {
        let mut counts = if self.ledger.has_waiting() { census(bound) } else { Counts::new() };
        self.ledger.forget_old_losses(now);
        let before = self.ledger.lost_counts();
        let changed = self.ledger.judge(&counts, bound_of(bound), now);
        let after = self.ledger.lost_counts();
        if after != before {
            for (kind, live) in &mut counts {
                let lost = |counts: &Counts| counts.get(kind).copied().unwrap_or(0);
                *live = (*live + lost(&before)).saturating_sub(lost(&after));
            }
            self.unstored = Some(self.ledger.recent_losses(&counts, now, Timestamp::now()));
        }
        changed
    }

    /// `None` until that is known.
    pub fn held(&self) -> Option<Option<HeldDeletions>> {
        (self.is_informed || self.ledger.held.is_some()).then(|| self.ledger.held.clone())
    }

    /// Call it before these parents are queued.
    pub fn begin_round(&mut self, parents: HashSet<Key>) {
        self.ledger.begin_round();
        self.rounds.begin(parents, Instant::now());
        self.is_own_round = false;
    }

    pub fn heard(&mut self, parent: &Key, started: Instant) {
        self.rounds.heard(parent, started);
    }

    /// For a parent that is gone, or no longer synced.
    pub fn forget(&mut self, parent: &Key) {
        if self.ledger.note(parent, Vec::new(), &Counts::new(), Cause::Asked) {
            self.rounds.want(Instant::now());
        }
    }

    /// Ends and begins rounds. Returns the parents to reconcile, and when to call again.
    pub fn tick(&mut self, bound: &BoundSpec) -> (Vec<Key>, Option<Instant>) {
        let (now, mut due) = (Instant::now(), Vec::new());
        if !self.inherited.is_empty() {
            self.ledger.restore(&std::mem::take(&mut self.inherited), &census(bound), now, Timestamp::now());
        }
        if self.rounds.end(self.is_own_round, now) {
            due = self.judge(bound, now);
            due.extend(self.approve(self.approvals.clone()));
            self.is_informed |= !self.rounds.is_wanted() || self.is_own_round;
        }
        if self.rounds.next().is_some_and(|at| at <= now) {
            let parents = if self.ledger.has_waiting() { bound.parents.list(None) } else { Vec::new() };
            due.extend(parents.iter().map(|parent| parent.key.clone()));
            self.begin_round(due.iter().cloned().collect());
            self.is_own_round = true;
            return (due, Some(now));
        }
        (due, self.rounds.next())
    }
}

/// The brake, as one reconcile uses it.
#[derive(Clone, Copy)]
pub struct Braking<'a> {
    pub(crate) brake: &'a Mutex<Brake>,
    pub(crate) suspicion: Suspicion,
    pub(crate) postponement: Option<Postponement>,
}

impl Braking<'_> {
    /// Leaves in `pruning.due` what may go now. Deletions that only wait for a round are no problem yet.
    pub(crate) fn apply(
        &self,
        context: &Context,
        order: &ApplyOrder<'_>,
        pruning: &mut Pruning<'_>,
    ) -> Option<Problem> {
        let (parent, now) = (&Key::of(&context.parent.id), Instant::now());
        let (mut coming, mut created) = (Counts::new(), Counts::new());
        let lasting = order.outcomes().filter(|(one, _)| !one.hold && !is_run(&one.object));
        for (desired, outcome) in lasting.filter(|(one, _)| !context.live.contains_key(&one.id)) {
            *coming.entry(desired.id.kind.clone()).or_default() += 1;
            *created.entry(desired.id.kind.clone()).or_default() += usize::from(outcome.problem.is_none());
        }
        let runs = Vec::from_iter(pruning.due.extract_if(.., |live| is_run(live)));
        let doomed = pruning.due.iter().chain(&pruning.held_up).filter(|live| !is_run(live));
        let mut doomed = Vec::from_iter(doomed.map(|live| (live.uid().to_owned(), ObjectId::of(live))));
        // Those that take another's place do not make up for an earlier loss too.
        for (_, id) in &doomed {
            created.entry(id.kind.clone()).and_modify(|count| *count = count.saturating_sub(1));
        }
        let cause = match doomed.is_empty() || context.parent.object.is_terminating() {
            true => Cause::Asked,
            false => self.suspicion.cause(context.reads.references()),
        };
        if let Some(postponement) = self.postponement.filter(|_| cause != Cause::Asked) {
            pruning.due.clear();
            doomed.retain(|_| postponement == Postponement::Unstored);
        }

        let Brake { ledger, rounds, .. } = &mut *self.brake.lock();
        created.iter().for_each(|(kind, count)| ledger.created(kind, *count));
        let has_doomed = !doomed.is_empty();
        if ledger.note(parent, doomed, &coming, cause) {
            // A census takes a pass over the caches, so it is not repeated for each of many parents.
            let may_be_harmless = has_doomed && ledger.held.is_none() && !rounds.is_wanted();
            if !(may_be_harmless
                && ledger.clear_if_harmless(parent, &census(&context.bound), bound_of(&context.bound), now))
            {
                rounds.want(now);
            }
        }
        let state = |live: &Value| ledger.state(parent, live.uid());
        let held = pruning.due.iter().filter(|live| state(live) == State::Held);
        let held = text::first_few(held.map(|live| ObjectId::of(live).shown_to(&context.parent.id)), ", ");
        pruning.due.retain(|live| state(live) == State::Cleared);
        pruning.due.extend(runs);
        let why = "too many dependents would go that no known edit to a parent explains";
        let message = format!("not deleting {held}: {why}; see the Reconciler {}", context.bound.name());
        (!held.is_empty()).then(|| Reason::DeletionHeld.because(message))
    }
}
