//! Bounds the writes that the reconciles of a host have in flight, since each takes a connection and its buffers.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::Semaphore;

/// By default an API server serves 200 writes at once, for all its clients.
const MAX_IN_FLIGHT: usize = 128;
/// After this a write stops counting, so that a webhook that hangs for one Reconciler does not stop the others.
const SLOW: Duration = Duration::from_secs(1);

pub struct Throttle(Semaphore);

impl Throttle {
    pub const fn new() -> Self {
        Self(Semaphore::const_new(MAX_IN_FLIGHT))
    }

    pub async fn run<T>(&self, write: impl Future<Output = T>) -> T {
        let (permit, mut write) = (self.0.acquire().await, pin!(write));
        if let Ok(result) = tokio::time::timeout(SLOW, &mut write).await {
            return result;
        }
        drop(permit);
        write.await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::FutureExt;
    use futures::future::{pending, select_all};

    use super::*;

    #[tokio::test]
    async fn writes_wait_for_room_but_not_for_those_that_hang() {
        let (throttle, started) = (&Throttle::new(), &Cell::new(0));
        let write = |index| {
            Box::pin(throttle.run(async move {
                started.set(started.get() + 1);
                if index < MAX_IN_FLIGHT { pending().await } else { index }
            }))
        };
        let mut all = tokio::task::unconstrained(select_all((0..=MAX_IN_FLIGHT).map(write)));
        assert!((&mut all).now_or_never().is_none());
        assert_eq!(started.get(), MAX_IN_FLIGHT);
        assert_eq!(all.await.0, MAX_IN_FLIGHT);
    }
}
