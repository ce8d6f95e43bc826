//! The limits that apply only inside the sandbox.

use std::sync::Arc;

use trimtab_contract::{CallError, Limits};
use wasmtime::ResourceLimiterAsync;

use crate::budget::Account;

pub(crate) const MAX_TABLE_ELEMENTS: usize = 200_000;
pub(crate) const MAX_HOST_CALLS: usize = 100_000;
pub(crate) const MAX_BYTES_READ: usize = 256 << 20;
pub(crate) const MAX_RANDOM_BYTES: u32 = 64 << 10;
pub(crate) const MAX_HANDLES: usize = 10_000;
/// Longer text is cut off, and the call goes on.
pub(crate) const MAX_TEXT_BYTES: usize = 64 << 10;

pub(crate) fn exceeded(what: String) -> wasmtime::Error {
    wasmtime::Error::new(CallError::LimitExceeded(what))
}

pub(crate) struct MemoryLimiter {
    limits: Limits,
    used: u64,
    account: Arc<Account>,
}

impl MemoryLimiter {
    pub fn new(limits: Limits, account: Arc<Account>) -> Self {
        Self { limits, used: 0, account }
    }

    /// Traps at the limit, because a guest would report a refused allocation as some other crash.
    async fn spend(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes as u64);
        if self.used > self.limits.memory {
            return Err(wasmtime::Error::new(self.limits.too_much_memory()));
        }
        self.account.grow_to(self.used).await;
        Ok(true)
    }
}

#[async_trait::async_trait]
impl ResourceLimiterAsync for MemoryLimiter {
    async fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.spend(desired.saturating_sub(current)).await
    }

    async fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            return Err(exceeded(format!("the plugin needs a table of more than {MAX_TABLE_ELEMENTS} elements")));
        }
        self.spend(desired.saturating_sub(current) * size_of::<usize>()).await
    }
}
