//! The limits that apply only inside the sandbox.

use trimtab_contract::{CallError, Limits};
use wasmtime::ResourceLimiter;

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

pub(crate) struct MemoryBudget {
    limits: Limits,
    used: u64,
}

impl MemoryBudget {
    pub fn new(limits: Limits) -> Self {
        Self { limits, used: 0 }
    }

    /// Traps at the limit, because a guest would report a refused allocation as some other crash.
    fn spend(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes as u64);
        if self.used > self.limits.memory {
            return Err(wasmtime::Error::new(self.limits.too_much_memory()));
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.spend(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            return Err(exceeded(format!("the plugin needs a table of more than {MAX_TABLE_ELEMENTS} elements")));
        }
        self.spend(desired.saturating_sub(current) * size_of::<usize>())
    }
}
