//! Why a request to the API server failed.

use trimtab_plan::ApiStatus;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.describe())]
    Refused(ApiStatus),
    #[error("{0}")]
    Unavailable(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(status) = self { Some(status.code) } else { None }
    }

    /// Asking again at once would not help.
    pub fn is_final(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 404 | 422))
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused(status) if status.is_conflict())
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused(status) if status.is_not_found())
    }

    pub(crate) fn unreadable(error: serde_json::Error) -> Self {
        // The error's own text may quote the data.
        Self::Unavailable(format!(
            "cannot read the API server's answer ({:?} error at byte {})",
            error.classify(),
            error.column()
        ))
    }
}
