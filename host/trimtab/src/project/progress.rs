//! Says what a build is doing.

use std::time::Duration;

use tokio::time::{Instant, timeout};

/// The bounds of the time between two lines.
const SOONEST: Duration = Duration::from_secs(5);
const LATEST: Duration = Duration::from_secs(30);

pub async fn step<T>(doing: &str, work: impl Future<Output = T>) -> T {
    let (started, mut work) = (Instant::now(), std::pin::pin!(work));
    tracing::info!("{doing}");
    loop {
        match timeout(started.elapsed().clamp(SOONEST, LATEST), &mut work).await {
            Ok(done) => return done,
            Err(_) => tracing::info!("still {doing}, after {}s", started.elapsed().as_secs()),
        }
    }
}
