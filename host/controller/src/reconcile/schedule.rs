//! Collects the wishes for another reconcile.

use std::time::Duration;

use parking_lot::Mutex;

use crate::queue::{LONGEST_RETRY, Requeue};

#[derive(Default)]
pub struct Schedule(Mutex<Requeue>);

impl Schedule {
    pub fn after(&self, delay: Duration) {
        let after = &mut self.0.lock().after;
        *after = Some(after.map_or(delay, |known| known.min(delay)));
    }

    /// With back-off.
    pub fn retry(&self) {
        self.0.lock().retry = Some(LONGEST_RETRY);
    }

    /// At once, if a write of this reconcile has changed what it was planned on.
    pub fn again_if(&self, has_changed: bool) {
        self.0.lock().read_own_write |= has_changed;
    }

    pub fn goes_again(&self) -> bool {
        self.0.lock().read_own_write
    }

    /// The shortest delay given to `after`.
    pub fn asked_for(&self) -> Option<Duration> {
        self.0.lock().after
    }

    /// As [`Requeue::damped`].
    pub fn damp(&self, pause: Duration) {
        self.0.lock().damped = Some(pause);
    }

    /// A retry, if there is one, comes no later than `longest_retry`.
    pub fn into_requeue(self, longest_retry: Option<Duration>) -> Requeue {
        let requeue = self.0.into_inner();
        Requeue { retry: requeue.retry.map(|longest| longest.min(longest_retry.unwrap_or(longest))), ..requeue }
    }
}
