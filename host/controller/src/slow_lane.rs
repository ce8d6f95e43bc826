//! Reconciles that wait on an endpoint step aside, so that they do not use up the Reconciler's concurrency.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::Notify;

/// A call that has sent a request and lasts longer than this is slow.
pub const PATIENCE: Duration = Duration::from_millis(250);
const SEATS_FOR_EACH: usize = 4;
/// Each seat holds an instance.
const MAX_SEATS: usize = 64;

#[derive(Default)]
pub struct SlowLane {
    taken: AtomicUsize,
    /// There is room for another reconcile.
    pub stepped_aside: Notify,
}

/// One reconcile's use of the lane.
pub struct Ticket<'a> {
    lane: &'a SlowLane,
    seats: usize,
    is_seated: AtomicBool,
    is_slow: AtomicBool,
}

impl SlowLane {
    pub fn taken(&self) -> usize {
        self.taken.load(Ordering::Relaxed)
    }

    pub fn ticket(&self, concurrency: usize) -> Ticket<'_> {
        let seats = MAX_SEATS.min(concurrency * SEATS_FOR_EACH);
        Ticket { lane: self, seats, is_seated: AtomicBool::new(false), is_slow: AtomicBool::new(false) }
    }
}

impl Ticket<'_> {
    /// Returns false if the lane is full.
    pub(crate) fn take_seat(&self) -> bool {
        let take = |taken| (taken < self.seats).then_some(taken + 1);
        if !self.is_seated.load(Ordering::Relaxed)
            && self.lane.taken.try_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok()
        {
            self.is_seated.store(true, Ordering::Relaxed);
            self.lane.stepped_aside.notify_one();
        }
        self.is_seated.load(Ordering::Relaxed)
    }

    pub(crate) fn step_aside(&self) {
        self.is_slow.store(true, Ordering::Relaxed);
        self.take_seat();
    }

    pub(crate) fn is_slow(&self) -> bool {
        self.is_slow.load(Ordering::Relaxed)
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.lane.taken.fetch_sub(usize::from(*self.is_seated.get_mut()), Ordering::Relaxed);
    }
}
