//! The problems that requests to the API server cause.

use trimtab_cluster::{ApiError, MAX_ATTEMPTS};
use trimtab_plan::{Problem, Reason};

pub fn unavailable(action: &str, error: &ApiError) -> Problem {
    Reason::ApplyFailed.because(format!("cannot {action}: {error}")).retried()
}

pub fn ever_changing(shown: impl std::fmt::Display) -> Problem {
    Reason::ApplyFailed.because(format!("{shown} changed under each of {MAX_ATTEMPTS} writes in a row")).retried()
}
