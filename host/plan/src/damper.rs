//! Slows down what keeps happening. Every loop that the host damps has a [`Pace`] here.

use std::time::{Duration, Instant};

use crate::Backoff;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// How many times in a row are no loop yet.
    free: u32,
    /// A gap of this length ends the row. It is longer than any pause, so that a lasting loop stays damped.
    quiet: Duration,
    backoff: Backoff,
}

impl Pace {
    /// A field that a rival changes back, or a dependent that it deletes.
    pub const REPAIRS: Self = Self::new(4, 60, 1000, 10);
    /// A write that the server refuses. The pauses are those of a parent's retries.
    pub const REFUSALS: Self = Self::new(1, 3600, 250, 300);
    /// An output that changes though its inputs do not.
    pub const MOVES: Self = Self::new(10, 600, 1000, 10);
    /// Seconds in which the server answers 429.
    pub const THROTTLING: Self = Self::new(8, 30, 1000, 4);

    const fn new(free: u32, quiet_seconds: u64, first_millis: u64, longest_seconds: u64) -> Self {
        let (first, longest) = (Duration::from_millis(first_millis), Duration::from_secs(longest_seconds));
        Self { free, quiet: Duration::from_secs(quiet_seconds), backoff: Backoff { first, longest } }
    }
}

/// How often something has happened in a row, and when last.
#[derive(Clone, Copy, Debug, Default)]
pub struct Damper(Option<(u32, Instant)>);

impl Damper {
    fn count(self, pace: Pace, now: Instant) -> u32 {
        self.0.filter(|(_, last)| now - *last < pace.quiet).map_or(0, |(count, _)| count)
    }

    pub fn record(&mut self, pace: Pace, now: Instant) {
        self.0 = Some((self.count(pace, now).saturating_add(1), now));
    }

    pub fn last(self) -> Option<Instant> {
        self.0.map(|(_, last)| last)
    }

    pub fn is_over(self, pace: Pace, now: Instant) -> bool {
        self.count(pace, now) == 0
    }

    /// The pause that follows the last time. `None` while this is no loop.
    pub fn pause(self, pace: Pace, now: Instant) -> Option<Duration> {
        self.count(pace, now).checked_sub(pace.free).map(|excess| pace.backoff.pause(excess))
    }

    /// What is left of that pause.
    pub fn wait(self, pace: Pace, now: Instant) -> Option<Duration> {
        Some(self.pause(pace, now)?.saturating_sub(now - self.last()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_loop_is_free_at_first_then_slows_to_its_cap_and_is_forgiven_after_a_quiet_time() {
        for (pace, free, wanted) in [
            (Pace::REPAIRS, 4, &[1, 2, 4, 8, 10, 10][..]),
            (Pace::REFUSALS, 1, &[0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]),
            (Pace::MOVES, 10, &[1, 2, 4, 8, 10, 10]),
            (Pace::THROTTLING, 8, &[1, 2, 4, 4]),
        ] {
            let (mut damper, mut now) = (Damper::default(), Instant::now());
            for _ in 0..free {
                assert_eq!(damper.wait(pace, now), None);
                damper.record(pace, now);
            }
            for seconds in wanted {
                let wait = damper.wait(pace, now).unwrap();
                assert_eq!(wait.as_secs(), *seconds, "{pace:?}");
                assert_eq!(damper.wait(pace, now + wait / 2), Some(wait / 2));
                now += wait;
                assert_eq!(damper.wait(pace, now), Some(Duration::ZERO));
                damper.record(pace, now);
            }
            now += pace.quiet;
            assert_eq!((damper.wait(pace, now), damper.is_over(pace, now)), (None, true));
        }
    }
}
