//! Decides when all parents are reconciled for the brake, and tells when they have been.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use trimtab_cluster::Key;

/// One command may take seconds to delete many references, so a round waits until no new deletion has come for this long.
const QUIET: Duration = Duration::from_secs(2);
const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_secs(10);
/// The pause after a round is this many times its length, so that rounds take a small part of the host's time.
const PAUSE_FACTOR: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Rounds {
    /// When another round was first and last asked for.
    wanted: Option<(Instant, Instant)>,
    /// When it began, and the parents that it has yet to hear from.
    running: Option<(Instant, HashSet<Key>)>,
    not_before: Option<Instant>,
}

impl Rounds {
    pub fn want(&mut self, now: Instant) {
        self.wanted = Some((self.wanted.map_or(now, |(first, _)| first), now));
    }

    pub fn is_wanted(&self) -> bool {
        self.wanted.is_some()
    }

    pub fn next(&self) -> Option<Instant> {
        let (first, last) = self.wanted.filter(|_| self.running.is_none())?;
        Some((last + QUIET).min(first + LONGEST_WAIT_FOR_QUIET)).max(self.not_before)
    }

    pub fn begin(&mut self, parents: HashSet<Key>, now: Instant) {
        (self.wanted, self.running) = (None, Some((now, parents)));
    }

    /// Only a reconcile that started within the round counts.
    pub fn heard(&mut self, parent: &Key, started: Instant) {
        if let Some((_, unheard)) = self.running.as_mut().filter(|(began, _)| *began <= started) {
            unheard.remove(parent);
        }
    }

    /// Ends the round if all have been heard. With `pauses`, the next one keeps its distance.
    pub fn end(&mut self, pauses: bool, now: Instant) -> bool {
        let Some((began, _)) = self.running.take_if(|(_, unheard)| unheard.is_empty()) else { return false };
        self.not_before = pauses.then(|| now + LONGEST_PAUSE.min((now - began) * PAUSE_FACTOR));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_waits_for_quiet_hears_everyone_and_keeps_its_distance() {
        let (mut rounds, start, parent) = (Rounds::default(), Instant::now(), Key::new("", "a"));
        let at = |seconds| start + Duration::from_secs(seconds);
        for (wanted, next) in [(0, 2), (1, 3), (9, 10)] {
            rounds.want(at(wanted));
            assert_eq!(rounds.next(), Some(at(next)));
        }
        rounds.begin([parent.clone()].into(), at(10));
        rounds.want(at(10));
        rounds.heard(&parent, at(9));
        assert_eq!((rounds.end(true, at(11)), rounds.next()), (false, None));
        rounds.heard(&parent, at(10));
        assert_eq!((rounds.end(true, at(11)), rounds.next()), (true, Some(at(31))));
    }
}
