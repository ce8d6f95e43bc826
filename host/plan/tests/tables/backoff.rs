use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use trimtab_plan::Backoff;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Given {
    first: u64,
    longest: u64,
    earlier: u32,
}

#[test]
fn backoff() {
    crate::table::check("backoff", |Given { first, longest, earlier }| {
        let backoff = Backoff { first: Duration::from_secs(first), longest: Duration::from_secs(longest) };
        let jittered = [0.0, 0.5, 1.0].map(|jitter| backoff.jittered(earlier, jitter).as_secs());
        json!({"pause": backoff.pause(earlier).as_secs(), "jittered": jittered})
    });
}
