//! What one call may use.

use std::time::Duration;

use wasmtime::ResourceLimiter;

use crate::Fault;

/// All that a 32-bit module can address.
pub const MAX_MEMORY: u64 = 4 << 30;

pub(crate) const MAX_TABLE_ELEMENTS: usize = 200_000;
pub(crate) const MAX_HOST_CALLS: usize = 100_000;
pub(crate) const MAX_BYTES_READ: usize = 256 << 20;
/// Of stderr, and of the stdout of a plugin that is no command.
pub const MAX_CAPTURED_BYTES: usize = 1 << 20;
pub const MAX_EVENTS: usize = 32;
pub(crate) const MAX_RANDOM_BYTES: u32 = 64 << 10;
pub(crate) const MAX_HANDLES: usize = 10_000;
/// Past these two, text is dropped and the call goes on.
pub const MAX_LOG_LINES: usize = 200;
pub(crate) const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes, summed over every memory and table of the instance.
    pub memory: u64,
    pub timeout: Duration,
    /// Bytes of the returned objects and the parent's fields.
    pub output: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 128 << 20, timeout: Duration::from_secs(10), output: 16 << 20 }
    }
}

impl Limits {
    pub fn out_of_time(&self) -> Fault {
        Fault::LimitExceeded(format!("the plugin ran for more than limits.timeout ({:?})", self.timeout))
    }

    pub fn too_much_output(&self) -> Fault {
        Fault::LimitExceeded(format!("the plugin's output is larger than limits.output ({})", size(self.output)))
    }
}

fn size(bytes: u64) -> String {
    let units = [(30, "Gi"), (20, "Mi"), (10, "Ki")];
    let unit = units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift);
    unit.map_or(format!("{bytes} bytes"), |(shift, name)| format!("{}{name}", bytes >> shift))
}

pub(crate) fn exceeded(what: String) -> wasmtime::Error {
    wasmtime::Error::new(Fault::LimitExceeded(what))
}

pub(crate) struct MemoryBudget {
    limit: u64,
    used: u64,
}

impl MemoryBudget {
    pub fn new(limit: u64) -> Self {
        Self { limit, used: 0 }
    }

    /// Traps instead of refusing, because a guest reports a failed allocation as some other crash.
    fn spend(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes as u64);
        if self.used > self.limit {
            return Err(exceeded(format!("the plugin needs more than limits.memory ({})", size(self.limit))));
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
