//! Tells an output that never settles from one that follows its inputs.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::{Damper, ObjectId, Pace};

/// What has changed since the last call, apart from the host's own writes.
#[derive(Debug, Default)]
pub struct News {
    /// The parent, or a reference that the plugin read.
    pub input: bool,
    /// The time has come for which the plugin or the Reconciler asked.
    pub clock: bool,
    /// The dependents that others have changed, of the kinds that the plugin read.
    pub dependents: Vec<ObjectId>,
    /// A write of ours or a change to any dependent has asked for this call.
    pub is_provoked: bool,
}

/// The calls in a row whose output has changed for no reason that the host can see.
#[derive(Debug, Default)]
pub struct Moves {
    damper: Damper,
    /// What happens to these is taken for a reaction, as when a Deployment rolls after each write.
    updated: HashSet<ObjectId>,
}

impl Moves {
    /// Whether a move now would go on with a loop, or make one.
    pub fn is_near_a_loop(&self, now: Instant) -> bool {
        let mut next = self.damper;
        next.record(Pace::MOVES, now);
        next.pause(Pace::MOVES, now).is_some()
    }

    /// `updated` are the dependents among what `has_moved`. In a loop, it returns the pause before the next call.
    pub fn record(&mut self, news: &News, has_moved: bool, updated: Vec<ObjectId>, now: Instant) -> Option<Duration> {
        self.updated.extend(updated);
        // A loop is slowed down, so the clock and other dependents move between its calls and explain nothing.
        let has_ended = match self.damper.pause(Pace::MOVES, now) {
            Some(_) => !has_moved || !news.is_provoked,
            None => news.clock || news.dependents.iter().any(|id| !self.updated.contains(id)),
        };
        if news.input || has_ended {
            *self = Self::default();
        } else if has_moved {
            self.damper.record(Pace::MOVES, now);
        }
        self.damper.pause(Pace::MOVES, now)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each word is a call. Before the colon is what has changed: the `i`nput, the `c`lock, the dependent `a` or `b`,
    /// or `n`othing, where the host only looks again. After it is what moves: a dependent, or the `s`tatus.
    fn is_loop(calls: &str) -> bool {
        let ids = |letters: &str| {
            let dependents = letters.chars().filter(|letter| "ab".contains(*letter));
            Vec::from_iter(dependents.map(|name| ObjectId::of(&json!({"metadata": {"name": name}}))))
        };
        let (mut moves, now, mut pause) = (Moves::default(), Instant::now(), None);
        for (changed, moved) in calls.split_whitespace().map(|call| call.split_once(':').unwrap()) {
            let (input, clock, is_provoked) = (changed.contains('i'), changed.contains('c'), !changed.contains('n'));
            let news = News { input, clock, dependents: ids(changed), is_provoked };
            let is_near = moves.is_near_a_loop(now);
            pause = moves.record(&news, !moved.is_empty(), ids(moved), now);
            assert!(is_near || pause.is_none());
        }
        pause.is_some()
    }

    #[test]
    fn only_moves_that_nothing_explains_make_a_loop() {
        for (name, round, then, wanted) in [
            ("a random value", ":a", "", true),
            ("a time in the status", ":s", "", true),
            ("a Deployment that rolls after each write", "a:a", "", true),
            ("two of them", "a:ab b:ab", "", true),
            ("the same with a time in seconds", "a: a:a", "", true),
            ("a loop outlasts the clock and other dependents", ":a", "c:a b:a", true),
            ("edits that take three steps each", "i:a :s :s", "", false),
            ("polls that take two steps each", "c:a :s", "", false),
            ("a status that follows a dependent", "a:s :s", "", false),
            ("a dependent that follows another", "a:b", "", false),
            ("changes that move nothing", "a:", "", false),
            ("the output settles", ":a", ":", false),
            ("an edit may be the fix", ":a", "i:a", false),
            ("nothing keeps the loop going", "a:a", "n:a", false),
        ] {
            assert_eq!(is_loop(&format!("i:ab {} {then}", format!("{round} ").repeat(10))), wanted, "{name}");
        }
        assert!(!is_loop(&":a ".repeat(9)));
    }
}
