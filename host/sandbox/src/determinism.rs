//! The time and the randomness that a plugin sees.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use wasmtime::Result;
use wasmtime_wasi::{Deterministic, HostWallClock, WasiCtxBuilder};

use crate::limits::MAX_RANDOM_BYTES;

/// 2000-01-01T00:00:00Z. Users' golden files depend on it, and on `NOISE`.
const FIXED_TIME: Duration = Duration::from_secs(946_684_800);
static NOISE: LazyLock<Vec<u8>> =
    LazyLock::new(|| (0..MAX_RANDOM_BYTES / 32).flat_map(|block| Sha256::digest(block.to_le_bytes())).collect());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Determinism {
    Real,
    /// The same in every call, for output that can be compared.
    Fixed,
}

impl Determinism {
    pub(crate) fn now(self) -> Result<Duration> {
        Ok(if self == Self::Fixed { FIXED_TIME } else { SystemTime::UNIX_EPOCH.elapsed()? })
    }

    /// `drawn` is how many bytes this call has received so far.
    pub(crate) fn random(self, drawn: usize, count: usize) -> Result<Vec<u8>> {
        if self == Self::Fixed {
            return Ok(NOISE.iter().copied().cycle().skip(drawn % NOISE.len()).take(count).collect());
        }
        let mut random = vec![0; count];
        getrandom::fill(&mut random)?;
        Ok(random)
    }

    pub(crate) fn apply_to(self, wasi: &mut WasiCtxBuilder) {
        if self == Self::Fixed {
            let noise = || Deterministic::new(NOISE.clone());
            wasi.wall_clock(Stopped).secure_random(noise()).insecure_random(noise()).insecure_random_seed(0);
        }
    }
}

struct Stopped;

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        FIXED_TIME
    }
}
