//! Compiles in a child process, so that the compiler cannot crash, block or bloat the host.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;

use crate::budget::{Account, Budget, Caller, process_size};

const TIMEOUT: Duration = Duration::from_secs(300);
const MEASURE_EVERY: Duration = Duration::from_millis(20);
/// Go modules of 27 MB and 78 MB took 15 times their size.
const BYTES_PER_BYTE: u64 = 16;
const BYTES_AT_LEAST: u64 = 16 << 20;
/// Each compile uses every core, so too many slow ones at once would all run out of time.
const LARGE_AT_ONCE: usize = 2;
const LARGE_MODULE_BYTES: usize = 4 << 20;

pub(crate) struct Compiler {
    /// It must call [`crate::compile_stdin`].
    command: fn() -> Command,
    budget: Arc<Budget>,
    large: Semaphore,
}

impl Compiler {
    pub fn new(command: fn() -> Command, budget: Arc<Budget>) -> Self {
        Self { command, budget, large: Semaphore::new(LARGE_AT_ONCE) }
    }

    /// The machine code, and the account that pays for it.
    pub async fn compile(&self, caller: Caller, wasm: &[u8]) -> Result<(Vec<u8>, Account)> {
        let _turn = if wasm.len() > LARGE_MODULE_BYTES { Some(self.large.acquire().await?) } else { None };
        // A compile that outgrows the estimate and finds no room starts again, so that it holds nothing as it waits.
        for size in [BYTES_AT_LEAST + BYTES_PER_BYTE * wasm.len() as u64, u64::MAX] {
            let account = self.budget.open(caller, u64::MAX);
            account.grow_to(size).await;
            if let Some(code) = self.attempt(wasm, &account).await? {
                return Ok((code, account));
            }
        }
        bail!("there is no memory to compile it")
    }

    async fn attempt(&self, wasm: &[u8], account: &Account) -> Result<Option<Vec<u8>>> {
        let mut command = (self.command)();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().context("cannot start the compiler")?;
        let id = child.id().context("the compiler has no process id")?;
        let ended = tokio::select! {
            code = tokio::time::timeout(TIMEOUT, exchange(&mut child, wasm)) => {
                code.with_context(|| format!("compiling takes over {TIMEOUT:?}")).flatten().map(Some)
            }
            outgrown = self.outgrown(id, account) => outgrown.map(|()| None),
        };
        // Its memory must be free before the account is.
        let _ = child.kill().await;
        ended
    }

    /// Charges the account for the child, and returns when the budget has no more.
    async fn outgrown(&self, child: u32, account: &Account) -> Result<()> {
        loop {
            tokio::time::sleep(MEASURE_EVERY).await;
            let size = process_size(child).unwrap_or(0);
            if !account.try_grow_to(size) {
                return Ok(());
            }
            // At the limit, the kernel would kill the host along with the compiler.
            if let Some(limit) = self.budget.container_limit {
                ensure!(
                    size + process_size(std::process::id()).unwrap_or(0) <= limit / 16 * 15,
                    "compiling it needs more memory than the host's limit of {} MiB leaves",
                    limit >> 20
                );
            }
        }
    }
}

async fn exchange(child: &mut Child, wasm: &[u8]) -> Result<Vec<u8>> {
    let (Some(mut input), Some(mut output), Some(mut errors)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        bail!("the compiler has no pipes")
    };
    // If the child has died, its exit status says more than the broken pipe.
    let _ = input.write_all(wasm).await;
    drop(input);
    let (mut code, mut said) = (Vec::new(), Vec::new());
    let (status, ..) = tokio::try_join!(child.wait(), output.read_to_end(&mut code), errors.read_to_end(&mut said))?;
    let said = String::from_utf8_lossy(&said);
    ensure!(status.success() || said.is_empty(), "{}", said.trim().trim_start_matches("error: "));
    ensure!(status.success(), "the compiler failed ({status})");
    Ok(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// Runs its input as a shell script, so that a test chooses how the compiler behaves.
    fn shell() -> Command {
        Command::new("sh")
    }

    /// Holds about 80 MB from then on.
    const SWELL: &str = "big=$(head -c 80000000 /dev/zero | tr '\\0' x)";

    #[tokio::test]
    async fn a_compile_that_would_fill_the_container_fails_alone() {
        let compiler = Compiler::new(shell, Budget::new(Some(64 * MIB)));
        let script = format!("{SWELL}; while :; do :; done");
        let error = compiler.compile(Caller::new(1), script.as_bytes()).await.err().unwrap();
        assert!(error.to_string().contains("the host's limit of 64 MiB"), "{error}");
    }

    #[tokio::test]
    async fn a_compile_that_outgrows_its_room_gives_way_and_starts_again() {
        let (budget, folder) = (Budget::new(Some(512 * MIB)), tempfile::tempdir().unwrap());
        let giant = budget.open(Caller::new(0), u64::MAX);
        giant.grow_to(u64::MAX).await;
        let (compiler, first) = (Compiler::new(shell, budget), folder.path().join("first"));
        let script = format!("cd '{}'; [ -e first ] && exec echo again; ", folder.path().display())
            + &format!("echo $$ > id; mv id first; {SWELL}; while :; do :; done");
        let meanwhile = async {
            let is_gone = |id: String| process_size(id.trim().parse().unwrap()).is_none();
            while !std::fs::read_to_string(&first).is_ok_and(is_gone) {
                tokio::time::sleep(MEASURE_EVERY).await;
            }
            assert_eq!(compiler.compile(Caller::new(2), b"echo small").await.unwrap().0, b"small\n");
            drop(giant);
        };
        let (compiled, ()) = tokio::join!(compiler.compile(Caller::new(1), script.as_bytes()), meanwhile);
        assert_eq!(compiled.unwrap().0, b"again\n");
    }
}
