//! Questions to the user, and waits that show their progress.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use trimtab_plan::text;

const POLL: Duration = Duration::from_millis(200);
/// A shorter wait says nothing, and a longer one nothing more often.
const QUIET: Duration = Duration::from_secs(2);
const REMINDER: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, clap::Args)]
pub struct Patience {
    /// How long to wait for each step
    #[arg(long, value_name = "PERIOD", default_value = "5m")]
    timeout: jiff::SignedDuration,
}

impl Patience {
    pub const fn seconds(seconds: i64) -> Self {
        Self { timeout: jiff::SignedDuration::from_secs(seconds) }
    }

    /// `pending` says what there is to wait for, until there is nothing.
    pub async fn until(self, mut pending: impl AsyncFnMut() -> Result<Option<String>>) -> Result<()> {
        let (started, mut told) = (Instant::now(), (Instant::now(), String::new()));
        while let Some(what) = pending().await? {
            if started.elapsed() > self.timeout.unsigned_abs() {
                bail!("after {:#}, still waiting for {what}", self.timeout);
            }
            if told.0.elapsed() > if told.1 == what { REMINDER } else { QUIET } {
                eprintln!("{}s: waiting for {}", started.elapsed().as_secs(), text::line(&what, 1024));
                told = (Instant::now(), what);
            }
            tokio::time::sleep(POLL.max(started.elapsed() / 20).min(QUIET)).await;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct Confirmation {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Confirmation {
    pub fn ask(self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        eprint!("{question} [y/N] ");
        let mut answer = String::new();
        tokio::task::block_in_place(|| std::io::stdin().read_line(&mut answer))?;
        ensure!(
            ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
            "nothing was changed; --yes does not ask"
        );
        Ok(())
    }
}
