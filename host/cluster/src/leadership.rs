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
pub struct Leadership {
    own: watch::Sender<Grant>,
    /// The host's, if this is the leadership for one Reconciler. A term needs both.
    whole: Option<watch::Sender<Grant>>,
}

fn term_of(grant: &watch::Sender<Grant>) -> Option<Term> {
    grant.borrow().filter(|(_, until)| until.is_none_or(|until| Instant::now() < until)).map(|(term, _)| term)
}

impl Leadership {
    /// For a host that needs no election.
    pub fn open() -> Self {
        Self { own: watch::Sender::new(Some((Term(Instant::now()), None))), whole: None }
    }

    /// One that is closed at first, and has a term only while this one has.
    pub(crate) fn part(&self) -> Self {
        Self { own: watch::Sender::new(None), whole: Some(self.own.clone()) }
    }

    pub fn term(&self) -> Option<Term> {
        let own = term_of(&self.own)?;
        self.whole.as_ref().map_or(Some(own), |whole| Some(Term(own.0.max(term_of(whole)?.0))))
    }

    /// Starts a new term if the last one has run out.
    pub fn extend(&self, until: Instant) {
        self.own.send_replace(Some((term_of(&self.own).unwrap_or(Term(Instant::now())), Some(until))));
    }

    /// Extends a term that has not run out, and returns whether there was one.
    pub(crate) fn prolong(&self, until: Instant) -> bool {
        term_of(&self.own).map(|term| self.own.send_replace(Some((term, Some(until))))).is_some()
    }

    pub fn close(&self) {
        self.own.send_if_modified(|grant| grant.take().is_some());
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
        let (mut own, mut whole) = (self.own.subscribe(), self.whole.as_ref().unwrap_or(&self.own).subscribe());
        loop {
            let ends = [&own, &whole].map(|grant| term.and(*grant.borrow()).and_then(|(_, until)| until));
            let until = ends.into_iter().flatten().min();
            if self.term() != term {
                return;
            }
            tokio::select! {
                _ = own.changed() => {}
                _ = whole.changed() => {}
                () = tokio::time::sleep_until(until.unwrap_or_else(Instant::now).into()), if until.is_some() => {}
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

    #[tokio::test]
    async fn a_part_leads_only_while_the_whole_does() {
        let (whole, later) = (Leadership::open(), Instant::now() + Duration::from_secs(3600));
        let part = whole.part();
        assert!(!part.prolong(later) && part.term().is_none());
        part.extend(later);
        let work = async {
            whole.extend(Instant::now() + Duration::from_millis(1));
            std::future::pending::<()>().await;
        };
        assert_eq!(part.during(Some(part.next_term().await), work).await, None);
        assert_eq!(part.term(), None);
    }
}
