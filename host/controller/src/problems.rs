//! The problems that requests to the API server cause.

use serde_json::Value;
use trimtab_cluster::{ApiError, MAX_ATTEMPTS, TOO_DEEP, is_cut, is_outline};
use trimtab_plan::{Problem, Reason, marks};

pub fn unavailable(action: &str, error: &ApiError) -> Problem {
    Reason::ApplyFailed.because(format!("cannot {action}: {error}")).retried()
}

/// No plugin may act on a parent of which a part is missing.
pub fn require_whole(parent: &Value) -> Result<(), Problem> {
    if is_outline(parent) {
        return Err(Reason::Waiting.because("the cache has only its metadata yet").retried());
    }
    if !is_cut(parent) {
        return Ok(());
    }
    Err(Reason::LimitExceeded.because(format!(
        "the parent is nested {TOO_DEEP} levels deep or more, with its managedFields, so the plugin is not called; \
         flatten it, or set {} if its deletion waits",
        marks::SKIP_FINALIZE
    )))
}

/// Nor may a plugin read such a dependent, or the host write it.
pub fn too_deep(shown: &str) -> Problem {
    Reason::LimitExceeded.because(format!(
        "{shown} is nested {TOO_DEEP} levels deep or more, with its managedFields; flatten or delete it"
    ))
}

pub fn ever_changing(shown: impl std::fmt::Display) -> Problem {
    Reason::ApplyFailed.because(format!("{shown} changed under each of {MAX_ATTEMPTS} writes in a row")).retried()
}
