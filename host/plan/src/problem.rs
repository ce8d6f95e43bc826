//! Why a parent is not in sync.

use std::fmt;

use crate::text;

/// The reasons of the `Synced` condition. If several apply, the one listed first is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    PluginError,
    PluginTrapped,
    LimitExceeded,
    OutputRefused,
    InvalidPath,
    PathNotAllowed,
    InvalidAnnotation,
    ObjectNotOwned,
    FieldConflict,
    ImmutableField,
    ApplyFailed,
    DependentFailed,
    DeletionHeld,
    Waiting,
    Paused,
    Synced,
}

impl Reason {
    pub fn is_failure(self) -> bool {
        self < Self::DeletionHeld
    }

    /// A problem that lasts until something changes.
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { reason: self, message: message.into(), retry: false }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
    /// Requeue with back-off: the problem may clear by itself, or no watch would report its fix.
    pub retry: bool,
}

impl Problem {
    pub fn retried(self) -> Self {
        Self { retry: true, ..self }
    }

    /// Whether it keeps its object from being as declared. One that has failed is written, and does not work.
    pub fn blocks_write(&self) -> bool {
        self.reason != Reason::DependentFailed
    }
}

/// A fault in a plugin's output. `shown` names the object that has it.
pub(crate) fn refused(shown: &str, fault: &str) -> Problem {
    Reason::OutputRefused.because(format!("{} {}", text::line(shown, 400), text::line(fault, 600)))
}
