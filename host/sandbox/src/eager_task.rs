//! Moves a future to another runtime only if it has to wait, since waking a thread costs more than most calls do.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Context, Poll, Waker};

use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

/// A running future. Dropping the task cancels it.
pub struct EagerTask<T>(Stage<T>);

enum Stage<T> {
    Ended(Result<T, String>),
    Moved(AbortOnDropHandle<T>),
}

impl<T: Send + 'static> EagerTask<T> {
    /// Polls the work on this thread until it first waits, then moves it to `runtime`, which owns its timers and
    /// sockets.
    pub fn here(runtime: &Handle, work: impl Future<Output = T> + Send + 'static) -> Self {
        let (mut work, _entered) = (Box::pin(work), runtime.enter());
        match catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(&mut Context::from_waker(Waker::noop())))) {
            Ok(Poll::Ready(result)) => Self(Stage::Ended(Ok(result))),
            Ok(Poll::Pending) => Self::on(runtime, work),
            Err(_) => Self(Stage::Ended(Err("the host has panicked".into()))),
        }
    }

    pub fn on(runtime: &Handle, work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Stage::Moved(AbortOnDropHandle::new(runtime.spawn(work))))
    }

    pub async fn end(self) -> Result<T, String> {
        match self.0 {
            Stage::Ended(result) => result,
            Stage::Moved(task) => task.await.map_err(|error| error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread::current;

    use tokio::sync::oneshot;

    use super::*;

    #[test]
    fn work_changes_threads_only_when_it_waits_and_a_panic_is_an_error() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (sender, receiver) = oneshot::channel();
        let waiting = EagerTask::here(runtime.handle(), async { (current().id(), receiver.await, current().id()) });
        sender.send(()).unwrap();
        let (before, _, after) = runtime.block_on(waiting.end()).unwrap();
        assert_eq!(before, current().id());
        assert_ne!(after, before);
        assert!(runtime.block_on(EagerTask::<()>::here(runtime.handle(), async { panic!() }).end()).is_err());
    }
}
