//! The time and the randomness that a plugin sees.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use rand_core::TryRng;
use sha2::{Digest, Sha256};
use wasmtime::Result;
use wasmtime_wasi::{HostWallClock, WasiCtxBuilder};

/// 2000-01-01T00:00:00Z. Users' golden files depend on it, and on [`Noise`].
const FIXED_TIME: Duration = Duration::from_secs(946_684_800);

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
        let mut random = vec![0; count];
        match self {
            Self::Fixed => Noise::from(drawn).try_fill_bytes(&mut random)?,
            Self::Real => getrandom::fill(&mut random)?,
        }
        Ok(random)
    }

    pub(crate) fn apply_to(self, wasi: &mut WasiCtxBuilder) {
        if self == Self::Fixed {
            let noise = || Noise::from(0);
            wasi.wall_clock(Stopped).secure_random(noise()).insecure_random(noise()).insecure_random_seed(0);
        }
    }
}

/// The SHA-256 of 0, of 1 and so on. It never repeats, or the search for a key's primes might not end.
struct Noise {
    drawn: usize,
    block: Option<[u8; 32]>,
}

impl From<usize> for Noise {
    fn from(drawn: usize) -> Self {
        Self { drawn, block: None }
    }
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
            *byte = self.block.insert(block.unwrap_or_else(|| Sha256::digest(number.to_le_bytes()).into()))[at];
            self.drawn += 1;
        }
        Ok(())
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
