//! A limit that a plugin sets on a part of its own call, since it cannot interrupt itself.

use std::time::Duration;

use crate::engine::TIME_SLICE;
use crate::limits::exceeded;

/// Counts the time slices in which the plugin runs, so that waiting for a busy host uses up none.
pub(crate) struct Watchdog {
    limit: Duration,
    used: Duration,
    doing: String,
}

impl Watchdog {
    pub fn new(limit: Duration, doing: String) -> Option<Self> {
        (!limit.is_zero()).then_some(Self { limit, used: Duration::ZERO, doing })
    }

    pub fn count_slice(&mut self) -> wasmtime::Result<()> {
        self.used += TIME_SLICE;
        match self.used > self.limit {
            true => Err(exceeded(format!("the plugin took more than {:?} for {}", self.limit, self.doing))),
            false => Ok(()),
        }
    }
}
