//! Retries a write after a conflict.

/// How often a write is tried before its caller gives up.
pub const MAX_ATTEMPTS: usize = 8;

pub enum Attempt<T, S> {
    Done(T),
    /// With the state for the next attempt, such as the object as it is now.
    Conflict(S),
}

/// `None` if every attempt met a conflict.
pub async fn retry_on_conflict<S, T, E, F>(mut state: S, mut attempt: impl FnMut(S) -> F) -> Result<Option<T>, E>
where
    F: Future<Output = Result<Attempt<T, S>, E>>,
{
    for _ in 0..MAX_ATTEMPTS {
        match attempt(state).await? {
            Attempt::Done(result) => return Ok(Some(result)),
            Attempt::Conflict(next) => state = next,
        }
    }
    Ok(None)
}
