//! What one call may use.

use std::time::Duration;

use crate::CallError;

/// All that a 32-bit module can address.
pub const MAX_MEMORY: u64 = 4 << 30;
/// Of stderr, and of the stdout of a plugin that is no command.
pub const MAX_CAPTURED_BYTES: usize = 1 << 20;
pub const MAX_EVENTS: usize = 32;
/// Further lines are dropped, and the call goes on.
pub const MAX_LOG_LINES: usize = 200;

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
    pub fn out_of_time(&self) -> CallError {
        CallError::LimitExceeded(format!("the plugin ran for more than limits.timeout ({:?})", self.timeout))
    }

    pub fn too_much_memory(&self) -> CallError {
        CallError::LimitExceeded(format!("the plugin needs more than limits.memory ({})", size(self.memory)))
    }

    pub fn too_much_output(&self) -> CallError {
        CallError::LimitExceeded(format!("the plugin's output is larger than limits.output ({})", size(self.output)))
    }
}

fn size(bytes: u64) -> String {
    let units = [(30, "Gi"), (20, "Mi"), (10, "Ki")];
    let unit = units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift);
    unit.map_or(format!("{bytes} bytes"), |(shift, name)| format!("{}{name}", bytes >> shift))
}
