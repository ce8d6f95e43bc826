//! The writes that the server has refused, so that each keeps its back-off however often its parent is reconciled.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use trimtab_plan::{ApiStatus, Damper, Pace};

use crate::queue::FIRST_RETRY;

/// What jitter leaves of a pause at least. A write is due by then, so that no retry of its parent comes too early.
const SHORTEST_SHARE: f64 = 0.75;

/// By a fingerprint of the write, and of the version that it was planned on.
#[derive(Default)]
pub struct Refusals(HashMap<u64, Refusal>);

struct Refusal {
    status: ApiStatus,
    damper: Damper,
    /// This reconcile has asked for the write.
    is_wanted: bool,
}

impl Refusals {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Forgets the writes that the last reconcile did not ask for.
    pub fn next_reconcile(&mut self) {
        self.0.retain(|_, refusal| std::mem::take(&mut refusal.is_wanted));
    }

    /// The server's last answer, while the write is not due again.
    pub fn standing(&mut self, write: u64, now: Instant) -> Option<ApiStatus> {
        self.0.get_mut(&write)?.is_wanted = true;
        self.0.get(&write).filter(|refusal| !refusal.wait(now).is_zero()).map(|refusal| refusal.status.clone())
    }

    pub fn record(&mut self, write: u64, status: ApiStatus, now: Instant) {
        let mut damper = self.0.get(&write).map(|known| known.damper).unwrap_or_default();
        damper.record(Pace::REFUSALS, now);
        self.0.insert(write, Refusal { status, damper, is_wanted: true });
    }

    pub fn forget(&mut self, write: u64) {
        self.0.remove(&write);
    }

    /// Forgets those that speak of an object, such as a namespace that was missing.
    pub fn forget_about(&mut self, name: &str) {
        let quoted = format!("\"{name}\" not found");
        self.0.retain(|_, refusal| !refusal.status.message.contains(&quoted));
    }

    /// The back-off after which the first of them is due, even if jitter shortens it.
    pub fn next_retry(&self, now: Instant) -> Option<Duration> {
        let waits = self.0.values().filter(|refusal| refusal.is_wanted).map(|refusal| refusal.wait(now));
        waits.min().map(|wait| wait.div_f64(SHORTEST_SHARE).max(FIRST_RETRY))
    }
}

impl Refusal {
    fn wait(&self, now: Instant) -> Duration {
        let pause = self.damper.pause(Pace::REFUSALS, now).unwrap_or_default().mul_f64(SHORTEST_SHARE);
        pause.saturating_sub(self.damper.last().map_or(pause, |last| now - last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_stands_until_the_earliest_retry_and_only_while_it_is_wanted() {
        let (mut refusals, mut now) = (Refusals::default(), Instant::now());
        for millis in [250, 500, 1000] {
            refusals.record(1, ApiStatus::default(), now);
            assert_eq!(refusals.next_retry(now), Some(Duration::from_millis(millis)));
            refusals.next_reconcile();
            now += Duration::from_millis(millis) * 3 / 4;
            assert!(refusals.standing(1, now - Duration::from_millis(1)).is_some());
            assert_eq!((refusals.standing(1, now), refusals.standing(2, now)), (None, None));
        }
        (0..2).for_each(|_| refusals.next_reconcile());
        assert!(refusals.is_empty());
    }
}
