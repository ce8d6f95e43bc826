//! Why a request has no answer. Plugins see these reasons.

use trimtab_contract::Failure;

pub fn not_granted(endpoint: &str, why: impl std::fmt::Display) -> Failure {
    let message = format!("a request to {endpoint} is refused: {why}");
    Failure { reason: "NotGranted".into(), message, terminal: true }
}

pub fn no_credentials(endpoint: &str, error: &anyhow::Error) -> Failure {
    let message = format!("no credentials for {endpoint}: {error:#}");
    Failure { reason: "NoCredentials".into(), message, terminal: false }
}

pub fn unreachable(endpoint: &str, why: impl std::fmt::Display) -> Failure {
    Failure { reason: "Unreachable".into(), message: format!("cannot reach {endpoint}: {why}"), terminal: false }
}
