//! Says when a request that the server is too busy for is sent again, and notices a long run of 429s.

use std::time::{Duration, Instant};

use http::{Response, header};
use parking_lot::Mutex;
use trimtab_plan::{Backoff, Damper, Pace};

/// Few, so that a lasting failure reaches the caller, who reports it and has a longer back-off.
const MAX_RETRIES: u32 = 4;
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(1) };
/// No retry is sent later than this after the first attempt.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Throttling(Mutex<Damper>);

impl Throttling {
    pub fn is_lasting(&self) -> bool {
        self.0.lock().pause(Pace::THROTTLING, Instant::now()).is_some()
    }

    /// The pause before the request that got this response is sent again, if it is.
    pub(crate) fn retry<B>(&self, response: &Response<B>, retries: u32, spent: Duration) -> Option<Duration> {
        let least = match response.status().as_u16() {
            429 => self.record(Instant::now()).unwrap_or_default(),
            503 | 504 => Duration::ZERO,
            _ => return None,
        };
        let asked = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let pause = BACKOFF.pause(retries).max(least).max(Duration::from_secs(asked.unwrap_or(0)));
        (retries < MAX_RETRIES && spent.saturating_add(pause) <= PATIENCE).then_some(pause)
    }

    /// Counts one a second, since many at once are not a long run.
    fn record(&self, now: Instant) -> Option<Duration> {
        let mut damper = self.0.lock();
        let before = damper.pause(Pace::THROTTLING, now);
        if damper.last().is_none_or(|last| now - last >= Duration::from_secs(1)) {
            damper.record(Pace::THROTTLING, now);
        }
        let pause = damper.pause(Pace::THROTTLING, now);
        if before.is_none() && pause.is_some() {
            tracing::warn!("the API server keeps answering 429 Too Many Requests, so retries are slowed down");
        }
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_server_is_asked_again_a_few_times_and_no_sooner_than_it_says() {
        for (status, asked, retries, wanted) in [
            (429, "", 0, Some(100)),
            (429, "2", 3, Some(2000)),
            (429, "2", 4, None),
            (429, "18446744073709551615", 0, None),
            (503, "soon", 3, Some(800)),
            (504, "", 1, Some(200)),
            (500, "1", 0, None),
        ] {
            let response = Response::builder().status(status).header(header::RETRY_AFTER, asked).body(()).unwrap();
            let pause = Throttling::default().retry(&response, retries, Duration::from_secs(1));
            assert_eq!(pause, wanted.map(Duration::from_millis), "{status} {asked} {retries}");
        }
    }

    #[test]
    fn a_burst_is_no_long_run() {
        let (throttling, now) = (Throttling::default(), Instant::now());
        assert!((0..100).all(|_| throttling.record(now).is_none()));
        assert_eq!((1..20).find(|second| throttling.record(now + Duration::from_secs(*second)).is_some()), Some(7));
    }
}
