//! The time and the randomness that a plugin sees.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use rand_core::TryRng;
use sha2::{Digest, Sha256};
use wasmtime::Result;
use wasmtime_wasi::{HostWallClock, WasiCtxBuilder};

/// 2000-01-01T00:00:00Z. Users' golden files depend on it, and on [`Noise`].
pub const FIXED_TIME: Duration = Duration::from_secs(946_684_800);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Determinism {
    Real,
    /// For output that can be compared. `now` counts from 1970, and each `seed` has random bytes of its own.
    Fixed {
        now: Duration,
        seed: u32,
    },
}

impl Determinism {
    pub const FIXED: Self = Self::Fixed { now: FIXED_TIME, seed: 0 };

    pub(crate) fn now(self) -> Result<Duration> {
        Ok(if let Self::Fixed { now, .. } = self { now } else { SystemTime::UNIX_EPOCH.elapsed()? })
    }

    /// `drawn` is how many bytes this call has received so far.
    pub(crate) fn random(self, drawn: usize, count: usize) -> Result<Vec<u8>> {
        let mut random = vec![0; count];
        match self {
            Self::Fixed { seed, .. } => Noise { seed, drawn, block: None }.try_fill_bytes(&mut random)?,
            Self::Real => getrandom::fill(&mut random)?,
        }
        Ok(random)
    }

    pub(crate) fn apply_to(self, wasi: &mut WasiCtxBuilder) {
        if let Self::Fixed { now, seed } = self {
            let noise = || Noise { seed, drawn: 0, block: None };
            wasi.wall_clock(Stopped(now)).secure_random(noise()).insecure_random(noise()).insecure_random_seed(0);
        }
    }
}

/// The SHA-256 of 0, of 1 and so on. It never repeats, or the search for a key's primes might not end.
struct Noise {
    /// Any but 0 is hashed too.
    seed: u32,
    drawn: usize,
    block: Option<[u8; 32]>,
}

impl TryRng for Noise {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        let mut bytes = [0; 4];
        self.try_fill_bytes(&mut bytes).map(|()| u32::from_be_bytes(bytes))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        let mut bytes = [0; 8];
        self.try_fill_bytes(&mut bytes).map(|()| u64::from_be_bytes(bytes))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for byte in bytes {
            let (number, at) = ((self.drawn / 32) as u32, self.drawn % 32);
            let block = self.block.take().filter(|_| at > 0);
            let (words, length) = ([number, self.seed].map(u32::to_le_bytes), if self.seed == 0 { 1 } else { 2 });
            *byte =
                self.block.insert(block.unwrap_or_else(|| Sha256::digest(words[..length].as_flattened()).into()))[at];
            self.drawn += 1;
        }
        Ok(())
    }
}

struct Stopped(Duration);

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        self.0
    }
}
