//! Decides which parent is next. Time is an argument, so there is no I/O here.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use trimtab_cluster::{Key, Stamp};
use trimtab_plan::Backoff;

pub const FIRST_RETRY: Duration = Duration::from_millis(250);
pub const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// A plugin may react to its own writes this many times in a row before it is slowed down.
const FREE_ECHOES: u32 = 10;
/// Routine work gets a turn after this many changes, so that a stream of changes cannot starve it.
const ROUTINE_SHARE: u32 = 10;
/// Past this many triggers during one reconcile, they are no longer told apart.
const MAX_PENDING: usize = 25_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A start, a swap, a resync or a retry.
    Routine,
    Change,
}

#[derive(Clone, Copy, Debug)]
pub enum Trigger {
    Routine,
    /// `read` if the plugin read the object that changed.
    Change {
        stamp: Stamp,
        read: bool,
    },
    /// A change to a dependent that still exists, which may be a reaction to our write.
    Dependent(Stamp),
    /// The parent is [at rest](crate::resting), and only its `Ready` is out of date.
    Readiness,
}

/// What a finished reconcile asks for.
#[derive(Debug, Default)]
pub struct Requeue {
    /// Try again with back-off, up to this long.
    pub retry: Option<Duration>,
    pub after: Option<Duration>,
    pub resync: Option<Duration>,
    /// Its own writes, whose watch events need no further reconcile.
    pub wrote: Vec<Stamp>,
    /// One of them changed what the plugin read.
    pub read_own_write: bool,
    /// The output never settles, so its own writes and changes to dependents wait this long. One reconcile follows
    /// even without them, to see whether the loop has ended.
    pub damped: Option<Duration>,
}

#[derive(Default)]
pub struct Queue {
    parents: HashMap<Key, Slot>,
    /// A promoted parent leaves a stale entry behind, which `pop` skips.
    changes: VecDeque<Key>,
    routine: VecDeque<Key>,
    timers: BTreeSet<(Instant, Priority, Key)>,
    depth: usize,
    turn: u32,
}

#[derive(Default)]
struct Slot {
    queued: Option<Priority>,
    /// Nothing but [`Trigger::Readiness`] has queued it.
    is_for_readiness: bool,
    /// While it runs, what has happened since it started.
    running: Option<Vec<Trigger>>,
    timer: Option<(Instant, Priority)>,
    failures: u32,
    echoes: u32,
    damped_until: Option<Instant>,
}

impl Queue {
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, ..)| *at)
    }

    pub fn trigger(&mut self, key: &Key, trigger: Trigger) {
        let slot = self.parents.entry(key.clone()).or_default();
        match (&mut slot.running, trigger) {
            (Some(pending), _) if pending.len() >= MAX_PENDING => pending[0] = Trigger::Routine,
            (Some(pending), _) => pending.push(trigger),
            (None, Trigger::Readiness) => {
                slot.is_for_readiness |= slot.queued.is_none();
                self.line_up(key, Priority::Change);
            }
            (None, Trigger::Routine) => self.enqueue(key, Priority::Routine),
            (None, Trigger::Dependent(_)) if let Some(until) = slot.damped_until => {
                self.wake_by(key, until, Priority::Change)
            }
            (None, Trigger::Change { .. } | Trigger::Dependent(_)) => self.enqueue(key, Priority::Change),
        }
    }

    pub fn pop(&mut self, now: Instant) -> Option<Key> {
        while let Some((_, priority, key)) = self.timers.first().filter(|(at, ..)| *at <= now).cloned() {
            self.clear_timer(&key);
            // Only a turn for readiness runs with its timer set.
            match self.parents.get_mut(&key).and_then(|slot| slot.running.as_mut()) {
                Some(pending) => pending.push(Trigger::Routine),
                None => self.enqueue(&key, priority),
            }
        }
        loop {
            let routine_first = self.changes.is_empty() || (self.turn >= ROUTINE_SHARE && !self.routine.is_empty());
            let (line, priority) = if routine_first {
                (&mut self.routine, Priority::Routine)
            } else {
                (&mut self.changes, Priority::Change)
            };
            let key = line.pop_front()?;
            if let Some(slot) = self.parents.get_mut(&key).filter(|slot| slot.queued == Some(priority)) {
                (slot.queued, slot.running) = (None, Some(Vec::new()));
                self.depth -= 1;
                self.turn = if routine_first { 0 } else { self.turn.saturating_add(1) };
                return Some(key);
            }
        }
    }

    /// Whether the parent's turn is for nothing but [`Trigger::Readiness`].
    pub fn is_for_readiness(&self, key: &Key) -> bool {
        self.parents.get(key).is_some_and(|slot| slot.is_for_readiness)
    }

    /// Ends such a turn, which has left this version of the parent. The next reconcile stays as due as it was.
    pub fn done_with_readiness(&mut self, key: &Key, wrote: Stamp) {
        let Some(slot) = self.parents.get_mut(key) else { return };
        let pending = slot.running.take().unwrap_or_default();
        if slot.timer.is_none() {
            self.parents.remove(key);
        }
        let is_echo = |trigger: &Trigger| matches!(trigger, Trigger::Change { stamp, read: false } if *stamp == wrote);
        pending.into_iter().filter(|trigger| !is_echo(trigger)).for_each(|trigger| self.trigger(key, trigger));
    }

    /// `jitter` is from 0 to 1.
    pub fn done(&mut self, key: &Key, next: &Requeue, now: Instant, jitter: f64) {
        self.clear_timer(key);
        let Some(slot) = self.parents.get_mut(key) else { return };
        let wrote: std::collections::HashSet<&Stamp> = next.wrote.iter().collect();
        let (mut news, mut echo, mut reaction, mut readiness) = (None, next.read_own_write, false, false);
        for trigger in slot.running.take().unwrap_or_default() {
            match trigger {
                Trigger::Change { stamp, read } if wrote.contains(&stamp) => echo |= read,
                Trigger::Dependent(stamp) if wrote.contains(&stamp) => {}
                Trigger::Dependent(_) if next.damped.is_some() => reaction = true,
                Trigger::Change { .. } | Trigger::Dependent(_) => news = Some(Priority::Change),
                Trigger::Readiness => readiness = true,
                Trigger::Routine => news = news.max(Some(Priority::Routine)),
            }
        }
        slot.failures = if next.retry.is_some() { slot.failures.saturating_add(1) } else { 0 };
        slot.echoes = if echo && news.is_none() { slot.echoes.saturating_add(1) } else { 0 };

        slot.damped_until = next.damped.map(|pause| now + pause);

        let back_off = |count, longest| Backoff { first: FIRST_RETRY, longest }.jittered(count, jitter);
        let echo_pause =
            slot.echoes.checked_sub(FREE_ECHOES + 1).map_or(Duration::ZERO, |excess| back_off(excess, LONGEST_RETRY));
        let timers = [
            news.map(|priority| (Duration::ZERO, priority)),
            echo.then_some((echo_pause.max(next.damped.unwrap_or_default()), Priority::Change)),
            next.damped.filter(|_| reaction || !echo).map(|pause| (pause, Priority::Change)),
            next.after.map(|after| (after, Priority::Change)),
            next.retry.map(|longest| (back_off(slot.failures - 1, longest), Priority::Routine)),
            next.resync.map(|period| (period.mul_f64(0.9 + jitter / 5.0), Priority::Routine)),
        ];
        let soonest = timers.into_iter().flatten().min_by_key(|(delay, _)| *delay);
        match soonest.and_then(|(delay, priority)| Some((now.checked_add(delay)?, priority))) {
            Some((at, priority)) if at == now => self.enqueue(key, priority),
            Some((at, priority)) => self.wake_by(key, at, priority),
            None => drop(self.parents.remove(key)),
        }
        if readiness {
            self.trigger(key, Trigger::Readiness);
        }
    }

    /// Sets the timer, unless it goes off sooner.
    fn wake_by(&mut self, key: &Key, at: Instant, priority: Priority) {
        let slot = self.parents.entry(key.clone()).or_default();
        if slot.timer.is_none_or(|(known, _)| at < known) {
            if let Some((at, priority)) = slot.timer.replace((at, priority)) {
                self.timers.remove(&(at, priority, key.clone()));
            }
            self.timers.insert((at, priority, key.clone()));
        }
    }

    fn clear_timer(&mut self, key: &Key) {
        if let Some((at, priority)) = self.parents.get_mut(key).and_then(|slot| slot.timer.take()) {
            self.timers.remove(&(at, priority, key.clone()));
        }
    }

    fn enqueue(&mut self, key: &Key, priority: Priority) {
        self.clear_timer(key);
        let slot = self.parents.entry(key.clone()).or_default();
        (slot.damped_until, slot.is_for_readiness) = (None, false);
        self.line_up(key, priority);
    }

    fn line_up(&mut self, key: &Key, priority: Priority) {
        let slot = self.parents.entry(key.clone()).or_default();
        if slot.queued < Some(priority) {
            self.depth += usize::from(slot.queued.replace(priority).is_none());
            if priority == Priority::Change { &mut self.changes } else { &mut self.routine }.push_back(key.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> Key {
        Key::new("", name)
    }

    fn change(version: &str) -> Trigger {
        Trigger::Change { stamp: Stamp::written("uid", version), read: false }
    }

    fn drain(queue: &mut Queue, now: Instant) -> String {
        std::iter::from_fn(|| queue.pop(now)).map(|key| key.to_string()).collect()
    }

    #[test]
    fn changes_overtake_routine_work_and_each_parent_runs_once() {
        let mut queue = Queue::default();
        ["a", "b", "c", "a"].iter().for_each(|name| queue.trigger(&key(name), Trigger::Routine));
        queue.trigger(&key("c"), change("1"));
        assert_eq!(queue.depth(), 3);
        assert_eq!(drain(&mut queue, Instant::now()), "cab");
    }

    #[test]
    fn routine_work_is_not_starved() {
        let mut queue = Queue::default();
        queue.trigger(&key("R"), Trigger::Routine);
        ('a'..='z').for_each(|name| queue.trigger(&key(&name.to_string()), change("1")));
        assert!(drain(&mut queue, Instant::now()).starts_with("abcdefghijR"));
    }

    #[test]
    fn a_change_during_a_reconcile_runs_it_again_and_an_echo_does_not() {
        for (version, wanted) in [("theirs", "a"), ("ours", "")] {
            let (mut queue, now) = (Queue::default(), Instant::now());
            queue.trigger(&key("a"), change("1"));
            assert_eq!(drain(&mut queue, now), "a");
            queue.trigger(&key("a"), change(version));
            assert_eq!(drain(&mut queue, now), "");
            queue.done(
                &key("a"),
                &Requeue { wrote: vec![Stamp::written("uid", "ours")], ..Requeue::default() },
                now,
                1.0,
            );
            assert_eq!(drain(&mut queue, now), wanted);
        }
    }

    #[test]
    fn a_turn_is_for_readiness_only_if_nothing_else_has_asked_for_it() {
        use Trigger::{Readiness, Routine};
        for (triggers, is_alone) in [
            (&[Readiness, Readiness][..], true),
            (&[Readiness, Routine], false),
            (&[Routine, Readiness], false),
            (&[Readiness, change("1"), Readiness], false),
        ] {
            for is_running in [false, true] {
                let (mut queue, now) = (Queue::default(), Instant::now());
                queue.trigger(&key("a"), Readiness);
                assert_eq!(drain(&mut queue, now), "a");
                let (early, late) = triggers.split_at(if is_running { triggers.len() } else { 0 });
                early.iter().for_each(|trigger| queue.trigger(&key("a"), *trigger));
                queue.done_with_readiness(&key("a"), Stamp::written("uid", "ours"));
                late.iter().for_each(|trigger| queue.trigger(&key("a"), *trigger));
                assert_eq!(drain(&mut queue, now), "a");
                assert_eq!(queue.is_for_readiness(&key("a")), is_alone, "{triggers:?}");
            }
        }
    }

    fn pauses(next: &Requeue, rounds: usize) -> (Queue, Instant, Vec<u128>) {
        let (mut queue, mut now, mut pauses) = (Queue::default(), Instant::now(), Vec::new());
        queue.trigger(&key("a"), change("1"));
        for _ in 0..rounds {
            now = queue.next_timer().unwrap_or(now);
            assert_eq!(drain(&mut queue, now), "a");
            queue.done(&key("a"), next, now, 1.0);
            pauses.push((queue.next_timer().unwrap_or(now) - now).as_millis());
        }
        (queue, now, pauses)
    }

    #[test]
    fn retries_back_off_to_their_cap_and_a_change_cuts_in() {
        let (mut queue, now, pauses) =
            pauses(&Requeue { retry: Some(Duration::from_secs(3)), ..Requeue::default() }, 6);
        assert_eq!(pauses, [250, 500, 1000, 2000, 3000, 3000]);
        assert_eq!(drain(&mut queue, now), "");
        queue.trigger(&key("a"), change("2"));
        assert_eq!(drain(&mut queue, now), "a");
        assert_eq!(queue.next_timer(), None);
    }

    #[test]
    fn a_turn_for_readiness_leaves_the_next_reconcile_due_even_if_that_comes_meanwhile() {
        for is_slow in [false, true] {
            let (mut queue, now, _) = pauses(&Requeue { read_own_write: true, ..Requeue::default() }, 13);
            let due = queue.next_timer().unwrap();
            queue.trigger(&key("a"), Trigger::Readiness);
            assert_eq!((drain(&mut queue, now), queue.is_for_readiness(&key("a"))), ("a".into(), true));
            queue.trigger(&key("a"), change("ours"));
            assert_eq!(drain(&mut queue, if is_slow { due } else { now }), "");
            queue.done_with_readiness(&key("a"), Stamp::written("uid", "ours"));
            assert_eq!(queue.depth(), usize::from(is_slow));
            assert_eq!((drain(&mut queue, due), queue.is_for_readiness(&key("a"))), ("a".into(), false));
        }
    }

    #[test]
    fn a_plugin_that_chases_its_own_writes_is_slowed_down() {
        let (.., pauses) = pauses(&Requeue { read_own_write: true, ..Requeue::default() }, 13);
        assert_eq!(pauses[9..], [0, 250, 500, 1000]);
    }

    #[test]
    fn in_a_loop_a_dependent_waits_for_the_pause_and_any_other_change_cuts_in() {
        let pause = Duration::from_secs(2);
        for (read_own_write, last) in [(false, 2000), (true, 16_000)] {
            let (mut queue, now, pauses) =
                pauses(&Requeue { read_own_write, damped: Some(pause), ..Requeue::default() }, 17);
            assert_eq!((pauses[0], pauses[16]), (2000, last));
            queue.trigger(&key("a"), Trigger::Dependent(Stamp::written("uid", "2")));
            assert_eq!((drain(&mut queue, now), queue.next_timer()), (String::new(), Some(now + pause)));
            queue.trigger(&key("a"), change("3"));
            assert_eq!((drain(&mut queue, now), queue.next_timer()), ("a".into(), None));
        }
    }
}
