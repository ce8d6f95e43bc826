//! The memory that all calls and compiles share. What does not fit waits its turn.

mod container;
mod ledger;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use container::process_size;
use ledger::{Granted, Id, Ledger};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// The chart's limit, for a host that has none.
const ASSUMED_LIMIT: u64 = 1 << 30;
const SHORTEST_SLEEP: Duration = Duration::from_millis(5);

/// Whose call it is. The calls of one caller have one share of the memory, and take one turn at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Caller(u64);

impl Caller {
    pub fn new(name: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self(hasher.finish())
    }
}

pub(crate) struct Budget {
    pub container_limit: Option<u64>,
    books: Mutex<Books>,
}

struct Books {
    ledger: Ledger,
    waiters: HashMap<Id, oneshot::Sender<()>>,
}

impl Books {
    fn wake(&mut self, ids: Vec<Id>) {
        ids.iter().filter_map(|id| self.waiters.remove(id)).for_each(|waiter| _ = waiter.send(()));
    }
}

impl Budget {
    pub fn of_container() -> Arc<Self> {
        Self::new(container::memory_limit())
    }

    pub fn new(container_limit: Option<u64>) -> Arc<Self> {
        let ledger = Ledger::new(container_limit.unwrap_or(ASSUMED_LIMIT));
        Arc::new(Self { container_limit, books: Books { ledger, waiters: HashMap::new() }.into() })
    }

    /// For work that grows to `limit` at most.
    pub fn open(self: &Arc<Self>, caller: Caller, limit: u64) -> Account {
        Account { id: self.books.lock().ledger.open(caller, limit), budget: self.clone(), waits: Mutex::default() }
    }
}

/// The memory of one call or compile. Drop it only once that memory is free.
pub(crate) struct Account {
    budget: Arc<Budget>,
    id: Id,
    waits: Mutex<Waits>,
}

#[derive(Clone, Copy, Default)]
struct Waits {
    ended: Duration,
    since: Option<Instant>,
}

impl Account {
    /// Waits until there is room. Whoever gives up on that must drop the account.
    pub async fn grow_to(&self, size: u64) {
        let Some(turn) = self.ask(size) else { return };
        tracing::debug!("a call or a compile waits for the memory budget");
        self.waits.lock().since = Some(Instant::now());
        let _ = turn.await;
        let ended = self.waited();
        *self.waits.lock() = Waits { ended, since: None };
    }

    /// The same without waiting. On `false`, drop the account.
    pub fn try_grow_to(&self, size: u64) -> bool {
        self.ask(size).is_none()
    }

    fn ask(&self, size: u64) -> Option<oneshot::Receiver<()>> {
        let mut books = self.budget.books.lock();
        let Granted::To(ids) = books.ledger.grow(self.id, size) else { return None };
        let waits = !ids.contains(&self.id);
        books.wake(ids);
        waits.then(|| {
            let (waiter, turn) = oneshot::channel();
            books.waiters.insert(self.id, waiter);
            turn
        })
    }

    fn waited(&self) -> Duration {
        let waits = *self.waits.lock();
        waits.ended + waits.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Gives up on the work after `timeout`. The clock stands still while the account waits.
    pub async fn within<T>(&self, timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
        let (started, mut work, mut left) = (Instant::now(), pin!(work), timeout);
        loop {
            if let Ok(done) = tokio::time::timeout(left.max(SHORTEST_SLEEP), &mut work).await {
                return Some(done);
            }
            left = (timeout + self.waited()).checked_sub(started.elapsed()).filter(|left| !left.is_zero())?;
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let mut books = self.budget.books.lock();
        books.waiters.remove(&self.id);
        let ids = books.ledger.close(self.id);
        books.wake(ids);
    }
}
