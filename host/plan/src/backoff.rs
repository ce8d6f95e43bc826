//! The pauses between attempts at something that keeps failing.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// `earlier` counts the pauses so far. Each one doubles the next, up to `longest`.
    pub fn pause(self, earlier: u32) -> Duration {
        self.first.saturating_mul(1 << earlier.min(16)).min(self.longest)
    }

    /// Up to a quarter shorter, so that callers that failed together do not retry together. `jitter` is from 0 to 1.
    pub fn jittered(self, earlier: u32, jitter: f64) -> Duration {
        self.pause(earlier).mul_f64(0.75 + jitter / 4.0)
    }
}
