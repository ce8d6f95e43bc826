//! Whether this host may write. Work that writes runs within a term of leadership, and is dropped when that ends.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Instant;

use tokio::sync::watch;

/// An unbroken period of leadership, identified by its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term(pub Instant);

/// A term, and when it ends unless it is renewed.
type Grant = Option<(Term, Option<Instant>)>;

#[derive(Clone)]
pub struct Leadership(watch::Sender<Grant>);

impl Leadership {
    /// For a host that needs no election.
    pub fn open() -> Self {
        Self(watch::Sender::new(Some((Term(Instant::now()), None))))
    }

    pub fn term(&self) -> Option<Term> {
        self.0.borrow().filter(|(_, until)| until.is_none_or(|until| Instant::now() < until)).map(|(term, _)| term)
    }

    /// Starts a new term if the last one has run out.
    pub fn extend(&self, until: Instant) {
        self.0.send_replace(Some((self.term().unwrap_or(Term(Instant::now())), Some(until))));
    }

    pub fn close(&self) {
        self.0.send_replace(None);
    }

    /// Runs the work until `term` ends. `None` stands for the time between two terms.
    pub async fn during<T>(&self, term: Option<Term>, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut ended) = (pin!(work), pin!(self.end_of(term)));
        // Check the clock before each poll: after the process was paused, the work may wake before the timer does.
        poll_fn(|cx| match self.term() != term || ended.as_mut().poll(cx).is_ready() {
            true => Poll::Ready(None),
            false => work.as_mut().poll(cx).map(Some),
        })
        .await
    }

    pub async fn next_term(&self) -> Term {
        loop {
            match self.term() {
                Some(term) => return term,
                None => self.end_of(None).await,
            }
        }
    }

    async fn end_of(&self, term: Option<Term>) {
        let mut grants = self.0.subscribe();
        while self.term() == term {
            let until = term.and(*grants.borrow()).and_then(|(_, until)| until);
            match until {
                Some(until) => drop(tokio::time::timeout_at(until.into(), grants.changed()).await),
                None => drop(grants.changed().await),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn work_takes_no_step_after_its_term_even_if_another_has_begun() {
        let leadership = Leadership::open();
        let first = leadership.term();
        let work = async {
            leadership.extend(Instant::now());
            leadership.extend(Instant::now() + Duration::from_secs(3600));
            tokio::task::yield_now().await;
        };
        assert_eq!(leadership.during(first, work).await, None);
        assert_eq!(leadership.during(Some(leadership.next_term().await), async { 1 }).await, Some(1));
    }
}
