//! Every wait in a test ends at a deadline, so that a hang is a failure with a message.

use std::process::{Command, Output};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

/// Only a failing test waits this long.
pub static PATIENCE: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_secs(std::env::var("PATIENCE").map_or(120, |seconds| seconds.parse().unwrap())));
/// For what may include a build, or the whole life of a watch.
const LONG_PATIENCE: Duration = Duration::from_secs(900);
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Polls until `check` passes, and fails with its last complaint.
#[track_caller]
pub fn eventually<T>(check: impl FnMut() -> Result<T, String>) -> T {
    poll(*PATIENCE, Duration::from_millis(40), check)
}

/// The same for what takes minutes.
#[track_caller]
pub fn patiently<T>(check: impl FnMut() -> Result<T, String>) -> T {
    poll(LONG_PATIENCE, Duration::from_millis(200), check)
}

#[track_caller]
fn poll<T>(patience: Duration, pause: Duration, mut check: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + patience;
    loop {
        match check() {
            Ok(value) => return value,
            Err(complaint) if Instant::now() > deadline => panic!("{complaint}"),
            Err(_) => std::thread::sleep(pause),
        }
    }
}

#[track_caller]
pub fn in_time<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(*PATIENCE, work).await }).expect("no answer in time")
}

pub trait Finish {
    /// Runs the command to its end, or kills it at the deadline. It cannot be run again.
    fn finish(&mut self) -> Output;
}

impl Finish for Command {
    #[track_caller]
    fn finish(&mut self) -> Output {
        let mut command = tokio::process::Command::from(std::mem::replace(self, Self::new("")));
        let output =
            RUNTIME.block_on(async { tokio::time::timeout(LONG_PATIENCE, command.kill_on_drop(true).output()).await });
        output.unwrap_or_else(|_| panic!("{command:?} does not end")).unwrap()
    }
}
