//! Processes and folders that end with their owner, however it ends.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

const PATIENCE: Duration = Duration::from_secs(120);

/// Runs a command to its end, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

/// Polls until `check` gives a value.
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(value) = check()? {
            return Ok(value);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    bail!("gave up waiting for {what}")
}

/// A shell that cleans up when its pipe closes, which the kernel does even after SIGKILL.
struct Undertaker(Child);

impl Undertaker {
    fn hire(script: &str, subject: impl AsRef<OsStr>) -> Result<Self> {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _ || {{ {script}; }}")]).arg(subject);
        // In a group of its own, Ctrl-C does not reach it.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("cannot run sh")?))
    }
}

impl Drop for Undertaker {
    fn drop(&mut self) {
        if let Some(mut pipe) = self.0.stdin.take() {
            let _ = pipe.write_all(b"\n");
        }
        let _ = self.0.wait();
    }
}

/// A background process whose output goes to a file.
pub struct Process {
    child: Child,
    log: PathBuf,
    undertaker: Option<Undertaker>,
}

impl Process {
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let undertaker = Undertaker::hire(r#"kill -9 "$0""#, child.id().to_string())?;
        Ok(Self { child, log: log.to_owned(), undertaker: Some(undertaker) })
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The exit status, once the process has ended.
    pub fn exited(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            // The id is free for another process now.
            self.undertaker = None;
        }
        Ok(status)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if self.exited()?.is_none() {
            kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.undertaker = None;
        let _ = self.child.wait();
    }
}

/// A temporary folder.
pub struct Scratch {
    folder: tempfile::TempDir,
    _undertaker: Undertaker,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("trimtab-").permissions(private).tempdir()?;
        // The second try comes after the processes that wrote here are gone.
        let undertaker = Undertaker::hire(r#"rm -rf -- "$0"; sleep 1; rm -rf -- "$0""#, folder.path())?;
        Ok(Self { folder, _undertaker: undertaker })
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}
