//! Runs plugin code on worker threads. A call that is expected to be brief starts on the caller's thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::runtime::{self, Handle, Runtime};
use tokio::sync::Semaphore;
use trimtab_contract::{CallError, Limits};
use wasmtime::{Engine, Store, Trap, UpdateDeadline};

use crate::EagerTask;
use crate::budget::{Account, Budget, Caller};
use crate::engine::{SLOTS, Ticker};
use crate::limits::MAX_HANDLES;

const BRIEF: Duration = Duration::from_millis(2);

/// Whether a plugin's last call was brief. Only then does the next begin on the caller's thread.
#[derive(Default)]
pub(crate) struct Pace(AtomicBool);

pub(crate) struct Workers {
    handle: Handle,
    runtime: Option<Runtime>,
    slots: Semaphore,
    budget: Arc<Budget>,
    ticker: Ticker,
}

impl Workers {
    pub fn start(engine: &Engine, budget: Arc<Budget>) -> Result<Arc<Self>> {
        // Poll for new tasks and timers after every time slice, so that a plugin in a busy loop cannot delay them.
        let mut runtime = runtime::Builder::new_multi_thread();
        let runtime = runtime.thread_name("plugin").event_interval(1).global_queue_interval(2).enable_all().build()?;
        let (slots, ticker) = (Semaphore::new(SLOTS as usize), Ticker::start(engine)?);
        Ok(Arc::new(Self { handle: runtime.handle().clone(), runtime: Some(runtime), slots, budget, ticker }))
    }

    /// Runs one call once there is room for its instance. Dropping the future ends it.
    pub async fn run<T: Send + 'static, F: Future<Output = T> + Send>(
        self: &Arc<Self>,
        pace: &Pace,
        caller: Caller,
        memory_limit: u64,
        call: impl FnOnce(Arc<Account>) -> F + Send + 'static,
    ) -> Result<T, CallError> {
        let workers = self.clone();
        let call = async move {
            let _slot = workers.slots.acquire().await;
            // A store drops its data before its memories, so the account has to outlive it here.
            let account = Arc::new(workers.budget.open(caller, memory_limit));
            let (_ticking, started) = (workers.ticker.run(), Instant::now());
            (call(account.clone()).await, started.elapsed())
        };
        let task = match pace.0.swap(false, Ordering::Relaxed) {
            true => EagerTask::here(&self.handle, call),
            false => EagerTask::on(&self.handle, call),
        };
        let (result, took) = task.end().await.map_err(CallError::Trapped)?;
        pace.0.store(took < BRIEF, Ordering::Relaxed);
        Ok(result)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // A plain drop would wait for the threads, which async code may not do.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// The plugin yields at every epoch, so one timeout around a call covers both its code and its host calls.
/// `each_slice` is called whenever the guest has used up its time slice, and may end it.
pub(crate) fn store<T>(
    engine: &Engine,
    state: T,
    limits: &Limits,
    each_slice: fn(&mut T) -> wasmtime::Result<()>,
) -> Store<T> {
    let mut store = Store::new(engine, state);
    // Stops the copying of an oversized value before it is done; the exact check comes afterwards.
    store.set_hostcall_fuel(usize::try_from(limits.output).unwrap_or(usize::MAX).saturating_add(1 << 20));
    store.set_max_component_handles(MAX_HANDLES);
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(move |mut store| {
        each_slice(store.data_mut())?;
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    });
    store
}

pub(crate) fn fault(error: wasmtime::Error, last_message: Option<String>, limits: &Limits) -> CallError {
    let error = match error.downcast::<CallError>() {
        Ok(fault) => return fault,
        Err(error) => error,
    };
    let cause = error.root_cause().to_string();
    // wasmtime does not export this error's type.
    if cause.contains("fuel allocated for hostcalls") {
        return limits.too_much_output();
    }
    CallError::Trapped(match (last_message, error.downcast_ref::<Trap>()) {
        (Some(words), Some(Trap::UnreachableCodeReached)) => words,
        (Some(words), _) => format!("{cause}, after: {words}"),
        (None, _) => cause,
    })
}
