//! A Reconciler's `Ready` condition.

use std::fmt;

use trimtab_controller::BindError;
use trimtab_plan::text;

/// The variants' names are the condition's `reason`, so they are public API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadyReason {
    Running,
    Canary,
    RollingOut,
    RolledBack,
    /// Shown as `RolledBack`. The host has decided it, so it needs attention.
    WaveFailed,
    Held,
    Paused,
    InvalidSpec,
    PreviewRequired,
    PluginUnavailable,
    KindNotServed,
    WatchFailed,
    PermissionMissing,
    ReleaseFailed,
    /// Only for a file, so it is never in a status.
    ClaimRefused,
}

impl ReadyReason {
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Running | Self::Canary | Self::RollingOut | Self::RolledBack)
    }

    /// Whether the spec or its module is to blame, and not the cluster.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::InvalidSpec | Self::PreviewRequired | Self::PluginUnavailable)
    }
}

impl fmt::Display for ReadyReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(if *self == Self::WaveFailed { &Self::RolledBack } else { self }, f)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub reason: ReadyReason,
    pub message: String,
}

impl State {
    pub fn noting(self, note: Option<String>) -> Self {
        let parts = Vec::from_iter([self.message].into_iter().chain(note).filter(|part| !part.is_empty()));
        Self { message: text::line(&parts.join("; "), 4096), ..self }
    }
}

/// Why a spec cannot run.
#[derive(Clone, Debug, PartialEq)]
pub struct NotReady {
    pub reason: ReadyReason,
    pub message: String,
}

impl NotReady {
    pub fn invalid(message: String) -> Self {
        Self { reason: ReadyReason::InvalidSpec, message }
    }

    pub fn unavailable(error: &anyhow::Error) -> Self {
        Self { reason: ReadyReason::PluginUnavailable, message: format!("{error:#}") }
    }
}

impl From<BindError> for NotReady {
    fn from(error: BindError) -> Self {
        let reason = match error {
            BindError::Invalid(_) => ReadyReason::InvalidSpec,
            BindError::NotServed { .. } => ReadyReason::KindNotServed,
            BindError::Api(_) => ReadyReason::WatchFailed,
        };
        Self { reason, message: error.to_string() }
    }
}
