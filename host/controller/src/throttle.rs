//! Bounds the reconciles that all Reconcilers of a host have in flight, and with it their memory and their connections.

use std::pin::Pin;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

/// As many as one Reconciler may ask for.
const MAX_IN_FLIGHT: usize = 128;
/// After this one stops counting, so that a webhook or a plugin that hangs for one Reconciler does not stop the others.
const SLOW: Duration = Duration::from_secs(1);

pub static RECONCILES: Throttle = Throttle::new();

pub struct Throttle(Semaphore);

/// Room for one piece of work.
pub struct Permit<'a>(Option<SemaphorePermit<'a>>);

impl Throttle {
    const fn new() -> Self {
        Self(Semaphore::const_new(MAX_IN_FLIGHT))
    }

    /// First come, first served.
    pub async fn acquire(&self) -> Permit<'_> {
        Permit(self.0.acquire().await.ok())
    }
}

impl Permit<'_> {
    /// The work is boxed, or this future would hold it twice.
    pub async fn run<T>(self, mut work: Pin<Box<impl Future<Output = T>>>) -> T {
        if let Ok(result) = tokio::time::timeout(SLOW, &mut work).await {
            return result;
        }
        drop(self.0);
        work.await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::FutureExt;
    use futures::future::{pending, select_all};

    use super::*;

    #[tokio::test]
    async fn work_waits_for_room_but_not_for_what_hangs() {
        let (throttle, started) = (&Throttle::new(), &Cell::new(0));
        let work = |index| async move {
            started.set(started.get() + 1);
            if index < MAX_IN_FLIGHT { pending().await } else { index }
        };
        let throttled = |index| Box::pin(async move { throttle.acquire().await.run(Box::pin(work(index))).await });
        let mut all = tokio::task::unconstrained(select_all((0..=MAX_IN_FLIGHT).map(throttled)));
        assert!((&mut all).now_or_never().is_none());
        assert_eq!(started.get(), MAX_IN_FLIGHT);
        assert_eq!(all.await.0, MAX_IN_FLIGHT);
    }
}
