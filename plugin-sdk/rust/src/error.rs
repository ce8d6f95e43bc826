use std::fmt;

use crate::glue::types::Failure;

/// The result of a hook.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of a hook. The parent's dependents stay as they are.
///
/// `?` turns any standard error into one that is retried, and adds its own file and line to the message.
#[derive(Debug)]
pub struct Error(pub(crate) Failure);

impl Error {
    /// A failure that is retried with back-off. `reason` is the Event's, in UpperCamelCase.
    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self(Failure { reason: reason.into(), message: message.into(), terminal: false })
    }

    /// A failure that waits for a change to the parent, to something that was read, or to the Reconciler.
    pub fn terminal(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self(Failure { terminal: true, ..Self::new(reason, message).0 })
    }

    /// Whether it waits for a change.
    pub fn is_terminal(&self) -> bool {
        self.0.terminal
    }

    /// For a failed read: `NotDeclared`, `Forbidden`, `NotServed`, `Unavailable` or `InvalidQuery`; more may come.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    #[track_caller]
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        let mut message = causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}"));
        let place = std::panic::Location::caller();
        // Cargo gives relative paths to the project's own files, and to its copy of the SDK.
        if !place.file().starts_with('/') && !place.file().starts_with(file!().trim_end_matches("error.rs")) {
            message += &format!(" ({}:{})", place.file(), place.line());
        }
        Self::new("PluginError", message)
    }
}
