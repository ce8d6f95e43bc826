//! The deletions that parents want, and which of them may go. Time is an argument, so there is no I/O here.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use trimtab_cluster::Key;
use trimtab_contract::digest;
use trimtab_plan::{Bound, GroupKind, Loss, ObjectId, text};
use trimtab_spec::HeldDeletions;

use super::losses::{KindLosses, RecentLosses};

/// Deletions within this time count together.
const WINDOW: Duration = Duration::from_secs(600);
/// Stored times are rounded up to this many seconds, which bounds their number.
const STORED_STEP: i64 = 10;
/// Of one kind. A larger number in the stored form is taken for this one.
const MAX_RESTORED: usize = 1 << 20;

pub type Counts = BTreeMap<GroupKind, usize>;

/// Why an object has left its parent's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Asked,
    Unasked,
    /// Perhaps a change that no trial has seen.
    Untried,
    /// An earlier run of the host held it, and may have known more.
    HeldBefore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    New,
    /// It was known before the present round began, so that round hears of all that has the same cause.
    InRound,
    Held,
    Cleared,
}

struct Entry {
    id: ObjectId,
    cause: Cause,
    state: State,
}

#[derive(Default)]
struct Wishes {
    /// By UID.
    entries: HashMap<String, Entry>,
    /// What the parent creates in their place.
    credit: Counts,
}

#[derive(Default)]
pub struct Ledger {
    parents: HashMap<Key, Wishes>,
    /// When objects were let go that no creation has made up for since.
    lost: BTreeMap<GroupKind, VecDeque<Instant>>,
    /// A parent has taken a deletion back, so what an earlier run decided is out of date.
    has_cause_changed: bool,
    pub held: Option<HeldDeletions>,
}

impl Ledger {
    /// Takes all that has left one parent's output, by UID, and how many objects of the output do not exist yet.
    /// Returns whether there is something to judge anew.
    pub fn note(&mut self, parent: &Key, doomed: Vec<(String, ObjectId)>, coming: &Counts, cause: Cause) -> bool {
        let Wishes { entries: mut before, mut credit } = self.parents.remove(parent).unwrap_or_default();
        let mut fresh = Counts::new();
        for (_, id) in doomed.iter().filter(|(uid, _)| !before.contains_key(uid)) {
            *fresh.entry(id.kind.clone()).or_default() += 1;
        }
        // What is only replaced shrinks nothing.
        fresh.retain(|kind, count| cause != Cause::Asked && *count > coming.get(kind).copied().unwrap_or(0));
        for (kind, count) in coming.iter().filter(|(kind, _)| fresh.contains_key(kind)) {
            *credit.entry(kind.clone()).or_default() += count;
        }
        let entries = HashMap::from_iter(doomed.into_iter().map(|(uid, id)| {
            let state = if fresh.contains_key(&id.kind) { State::New } else { State::Cleared };
            let entry = before.remove(&uid).unwrap_or(Entry { id, cause, state });
            (uid, entry)
        }));
        if !entries.is_empty() {
            self.parents.insert(parent.clone(), Wishes { entries, credit });
        }
        let is_withdrawn = before.values().any(|entry| entry.state != State::Cleared);
        self.has_cause_changed |= is_withdrawn;
        is_withdrawn || !fresh.is_empty()
    }

    pub fn created(&mut self, kind: &GroupKind, count: usize) {
        if let Some(lost) = self.lost.get_mut(kind) {
            lost.drain(..count.min(lost.len()));
        }
    }

    pub fn lost_counts(&self) -> Counts {
        self.lost.iter().map(|(kind, lost)| (kind.clone(), lost.len())).collect()
    }

    /// `left` is how many objects will remain, and `clock` the time of day at `now`.
    pub fn recent_losses(&self, left: &Counts, now: Instant, clock: Timestamp) -> RecentLosses {
        let of_kind = |(kind, lost): (&GroupKind, &VecDeque<Instant>)| {
            let mut deleted = BTreeMap::<i64, usize>::new();
            for age in lost.iter().map(|at| now - *at).filter(|age| *age < WINDOW) {
                let second = clock.as_second() - age.as_secs().cast_signed();
                *deleted.entry((second / STORED_STEP + 1) * STORED_STEP).or_default() += 1;
            }
            let losses = KindLosses { left: *left.get(kind)?, deleted: deleted.into_iter().collect() };
            (!losses.deleted.is_empty()).then(|| (kind.to_string(), losses))
        };
        self.lost.iter().filter_map(of_kind).collect()
    }

    /// Takes over what an earlier run has counted.
    pub fn restore(&mut self, stored: &RecentLosses, census: &Counts, now: Instant, clock: Timestamp) {
        for (kind, live) in census {
            let Some(KindLosses { left, deleted }) = stored.get(&kind.to_string()) else { continue };
            // Another host's clock may be ahead.
            let age =
                |second: i64| Duration::from_secs(clock.as_second().saturating_sub(second).max(0).cast_unsigned());
            let ages = deleted.iter().flat_map(|(second, count)| std::iter::repeat_n(age(*second), *count));
            let ages = ages.take(MAX_RESTORED).skip(live.saturating_sub(*left)).filter(|age| *age < WINDOW);
            self.lost.insert(kind.clone(), ages.map(|age| now.checked_sub(age).unwrap_or(now)).collect());
        }
    }

    /// Whether the parent is about to delete something that the ledger has counted.
    pub fn has_cleared(&self, parent: &Key) -> bool {
        let mut entries = self.parents.get(parent).into_iter().flat_map(|wishes| wishes.entries.values());
        entries.any(|entry| entry.state == State::Cleared && entry.cause != Cause::Asked)
    }

    /// What an earlier run held counts as held until it is judged, so that the parent's condition stays.
    pub fn state(&self, parent: &Key, uid: &str) -> State {
        match self.parents.get(parent).and_then(|wishes| wishes.entries.get(uid)) {
            Some(Entry { cause: Cause::HeldBefore, state: State::New | State::InRound, .. }) => State::Held,
            entry => entry.map_or(State::New, |entry| entry.state),
        }
    }

    fn waiting(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.parents.values().flat_map(|wishes| &wishes.entries).filter(|(_, entry)| entry.state != State::Cleared)
    }

    pub fn has_waiting(&self) -> bool {
        self.waiting().next().is_some()
    }

    pub fn begin_round(&mut self) {
        let entries = self.parents.values_mut().flat_map(|wishes| wishes.entries.values_mut());
        entries.filter(|entry| entry.state == State::New).for_each(|entry| entry.state = State::InRound);
    }

    /// Lets a parent's deletions go without a round, if the bound would hold even if every object went.
    pub fn clear_if_harmless(&mut self, parent: &Key, census: &Counts, bound: Bound, now: Instant) -> bool {
        let is_suspect = |entry: &Entry| entry.state != State::Cleared && entry.cause != Cause::Unasked;
        let Some(wishes) = self.parents.get(parent) else { return false };
        if matches!(bound, Bound::Half { .. }) && wishes.entries.values().any(is_suspect) {
            return false;
        }
        self.forget_old_losses(now);
        let worst = census.iter().map(|(kind, live)| {
            let of = live + self.lost.get(kind).map_or(0, VecDeque::len);
            (kind.clone(), Loss { of, deleted: of, created: 0 })
        });
        let is_harmless = bound.exceeded_by(&worst.collect()).is_empty();
        if is_harmless {
            self.clear(parent, |_| true, now);
        }
        is_harmless
    }

    /// Call it when a round ends. Returns the parents whose deletions are now held or cleared.
    pub fn judge(&mut self, census: &Counts, bound: Bound, now: Instant) -> Vec<Key> {
        self.forget_old_losses(now);
        let all = self.losses(census, |_| true);
        let untried = self.losses(census, |cause| matches!(cause, Cause::Untried | Cause::HeldBefore));
        let before = self.losses(census, |cause| cause == Cause::HeldBefore && !self.has_cause_changed);
        let mut excess = BTreeMap::from_iter(bound.exceeded_by(&all));
        let mut why = None;
        if matches!(bound, Bound::Half { .. }) {
            excess.extend(
                Bound::Half { at_least: 0 }.exceeded_by(&untried).into_iter().map(|(kind, _)| (kind, all[kind])),
            );
            why = (excess.is_empty() && !before.is_empty()).then(|| "what an earlier run of the host held".to_owned());
        }
        let why = why.unwrap_or_else(|| bound.describe(&Vec::from_iter(excess.clone())));
        let mut stopped = BTreeSet::from_iter(excess.into_keys());
        stopped.extend(before.keys().filter(|_| matches!(bound, Bound::Half { .. })));

        let mut changed = Vec::new();
        for parent in Vec::from_iter(self.parents.keys().cloned()) {
            let entries = self.parents.get_mut(&parent).into_iter().flat_map(|wishes| wishes.entries.values_mut());
            let waiting = Vec::from_iter(entries.filter(|entry| entry.state != State::Cleared));
            // Its objects of other kinds most likely go for the same reason.
            let has_changed = match waiting.iter().any(|entry| stopped.contains(&entry.id.kind)) {
                true => waiting.into_iter().fold(false, |changed, entry| {
                    changed | (std::mem::replace(&mut entry.state, State::Held) != State::Held)
                }),
                false => self.clear(&parent, |entry| entry.state != State::New, now),
            };
            changed.extend(has_changed.then_some(parent));
        }
        let held = BTreeMap::from_iter(
            self.waiting().filter(|(_, entry)| entry.state == State::Held).map(|(uid, entry)| (&entry.id, uid)),
        );
        self.held = held.values().next().map(|uid| HeldDeletions {
            message: format!(
                "{} deletions that no known edit to a parent explains are held, since it would delete {why}: {}",
                held.len(),
                text::first_few(held.keys().map(ToString::to_string), ", ")
            ),
            approval: approval(uid),
        });
        changed
    }

    /// Lets all that waits go, if an approval names one of the held objects. So it is spent once that one is gone.
    pub fn approve(&mut self, approvals: &[String], now: Instant) -> Vec<Key> {
        let is_named =
            |(uid, entry): (&String, &Entry)| entry.state == State::Held && approvals.contains(&approval(uid));
        if approvals.is_empty() || !self.waiting().any(is_named) {
            return Vec::new();
        }
        self.release(|_| true, now)
    }

    /// Lets go what a module or spec that has just been promoted may have caused.
    pub fn approve_untried(&mut self, now: Instant) -> Vec<Key> {
        self.release(|entry| entry.cause == Cause::Untried, now)
    }

    fn release(&mut self, which: fn(&Entry) -> bool, now: Instant) -> Vec<Key> {
        let mut parents = Vec::from_iter(self.parents.keys().cloned());
        parents.retain(|parent| self.clear(parent, which, now));
        if !self.has_waiting() {
            (self.lost, self.held) = Default::default();
        }
        parents
    }

    /// Returns whether it cleared any.
    fn clear(&mut self, parent: &Key, which: impl Fn(&Entry) -> bool, now: Instant) -> bool {
        let Some(Wishes { entries, credit }) = self.parents.get_mut(parent) else { return false };
        let mut has_cleared = false;
        for entry in entries.values_mut().filter(|entry| entry.state != State::Cleared && which(entry)) {
            (entry.state, has_cleared) = (State::Cleared, true);
            match credit.get_mut(&entry.id.kind).filter(|credit| **credit > 0) {
                Some(credit) => *credit -= 1,
                None => self.lost.entry(entry.id.kind.clone()).or_default().push_back(now),
            }
        }
        has_cleared
    }

    /// Time alone lifts no hold.
    pub fn forget_old_losses(&mut self, now: Instant) {
        if self.held.is_none() {
            self.lost.values_mut().for_each(|lost| lost.retain(|at| now - *at < WINDOW));
        }
    }

    fn losses(&self, census: &Counts, counts: impl Fn(Cause) -> bool) -> BTreeMap<GroupKind, Loss> {
        let mut losses = BTreeMap::<GroupKind, Loss>::new();
        for (_, entry) in self.waiting().filter(|(_, entry)| counts(entry.cause)) {
            losses.entry(entry.id.kind.clone()).or_default().deleted += 1;
        }
        for (kind, loss) in &mut losses {
            let lost = self.lost.get(kind).map_or(0, VecDeque::len);
            loss.created = self.parents.values().filter_map(|wishes| wishes.credit.get(kind)).sum();
            loss.of = (census.get(kind).copied().unwrap_or(0) + lost).saturating_sub(loss.created);
            loss.deleted += if counts(Cause::Unasked) { lost } else { 0 };
        }
        losses
    }
}

fn approval(uid: &str) -> String {
    digest(format!("delete {uid}").as_bytes())
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use trimtab_plan::FEW_DELETIONS;

    use super::*;

    const BOUND: Bound = Bound::Half { at_least: FEW_DELETIONS };

    struct Fleet {
        ledger: Ledger,
        now: Instant,
    }

    fn counts(count: usize) -> Counts {
        [(GroupKind::new("v1", "Job"), count)].into()
    }

    impl Fleet {
        fn new() -> Self {
            Self { ledger: Ledger::default(), now: Instant::now() }
        }

        /// Each of these parents has one object that leaves its output.
        fn drop_from(&mut self, parents: Range<usize>, coming: usize, cause: Cause) {
            for name in parents.map(|parent| parent.to_string()) {
                let id = ObjectId { kind: GroupKind::new("v1", "Job"), namespace: String::new(), name: name.clone() };
                self.ledger.note(&Key::new("", &name), vec![(name, id)], &counts(coming), cause);
            }
        }

        fn settle(&mut self, parents: Range<usize>) {
            for parent in parents {
                self.ledger.note(&Key::new("", &parent.to_string()), Vec::new(), &Counts::new(), Cause::Unasked);
            }
        }

        /// Returns how many deletions still wait.
        fn round(&mut self, live: usize) -> usize {
            self.ledger.begin_round();
            self.ledger.judge(&counts(live), BOUND, self.now);
            self.ledger.waiting().count()
        }
    }

    #[test]
    fn what_is_held_depends_on_the_cause() {
        for (live, dropped, coming, cause, wanted) in [
            (40, 40, 0, Cause::Unasked, 40),
            (40, 21, 0, Cause::Unasked, 21),
            (40, 20, 0, Cause::Unasked, 0),
            (10, 10, 0, Cause::Unasked, 0),
            (40, 40, 0, Cause::Asked, 0),
            (80, 40, 1, Cause::Unasked, 0),
            (5, 3, 0, Cause::Untried, 3),
            (5, 2, 0, Cause::Untried, 0),
            (40, 1, 0, Cause::HeldBefore, 1),
        ] {
            let mut fleet = Fleet::new();
            fleet.drop_from(0..dropped, coming, cause);
            assert_eq!(fleet.round(live), wanted, "{dropped} of {live}, {cause:?}");
            assert_eq!(fleet.ledger.held.is_some(), wanted > 0);
        }
    }

    #[test]
    fn a_trickle_stops_at_half_and_time_does_not_lift_it() {
        let mut fleet = Fleet::new();
        for step in 0..5 {
            fleet.drop_from(step * 5..step * 5 + 5, 0, Cause::Unasked);
            assert_eq!(fleet.round(40 - step * 5), if step < 4 { 0 } else { 5 });
            fleet.settle(0..step.min(3) * 5 + 5);
        }
        fleet.now += WINDOW * 2;
        assert_eq!(fleet.round(20), 5);
    }

    #[test]
    fn a_restart_keeps_the_losses_that_are_recent_and_not_made_up_for() {
        let (mut before, clock) = (Fleet::new(), Timestamp::from_second(1_000_000).unwrap());
        before.drop_from(0..15, 0, Cause::Unasked);
        assert_eq!(before.round(40), 0);
        let stored = before.ledger.recent_losses(&counts(25), before.now, clock);
        assert_eq!(serde_json::to_string(&stored).unwrap(), r#"{"Job":{"left":25,"deleted":[[1000010,15]]}}"#);
        for (case, live, seconds_later, dropped, wanted) in [
            ("they count", 25, 60, 6, 6),
            ("up to half", 25, 60, 5, 0),
            ("the clock is behind", 25, -9000, 6, 6),
            ("they are old", 25, 611, 6, 0),
            ("it was killed before it deleted", 40, 60, 15, 0),
            ("some were made again", 30, 60, 10, 0),
            ("but not enough", 30, 60, 11, 11),
        ] {
            let mut fleet = Fleet::new();
            let clock = Timestamp::from_second(clock.as_second() + seconds_later).unwrap();
            fleet.ledger.restore(&stored, &counts(live), fleet.now, clock);
            fleet.drop_from(0..dropped, 0, Cause::Unasked);
            assert_eq!(fleet.round(live), wanted, "{case}");
        }
    }

    #[test]
    fn steady_churn_is_never_held() {
        let mut fleet = Fleet::new();
        for _ in 0..50 {
            fleet.ledger.created(&GroupKind::new("v1", "Job"), 15);
            fleet.drop_from(0..15, 0, Cause::Unasked);
            assert_eq!(fleet.round(45), 0);
            fleet.settle(0..15);
        }
    }

    #[test]
    fn a_deletion_that_comes_during_a_round_waits_for_the_next() {
        let mut fleet = Fleet::new();
        fleet.ledger.begin_round();
        fleet.drop_from(0..1, 0, Cause::Unasked);
        assert_eq!(fleet.ledger.judge(&counts(40), BOUND, fleet.now), []);
        assert_eq!(fleet.round(40), 0);
    }

    #[test]
    fn a_hold_lifts_with_its_cause_or_its_approval_and_not_with_an_edit() {
        let mut fleet = Fleet::new();
        fleet.drop_from(0..40, 0, Cause::HeldBefore);
        fleet.round(40);
        fleet.drop_from(0..40, 0, Cause::Asked);
        assert_eq!(fleet.round(40), 40);
        fleet.settle(1..40);
        assert_eq!((fleet.round(40), &fleet.ledger.held), (0, &None));

        fleet.settle(0..1);
        fleet.drop_from(1..40, 0, Cause::Unasked);
        fleet.round(39);
        let approvals = [fleet.ledger.held.clone().unwrap().approval];
        assert_eq!(fleet.ledger.approve(&[approval("0")], fleet.now), []);
        assert_eq!(fleet.ledger.approve(&approvals, fleet.now).len(), 39);
        fleet.settle(0..40);
        fleet.drop_from(40..80, 0, Cause::Unasked);
        fleet.round(40);
        assert_eq!(fleet.ledger.approve(&approvals, fleet.now), []);
    }
}
