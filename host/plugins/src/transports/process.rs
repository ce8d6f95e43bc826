//! Runs one process for one call.

use std::io;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use trimtab_contract::{CallError, Limits, MAX_CAPTURED_BYTES};
use trimtab_sandbox::Ran;
use trimtab_spec::Exec;

/// Kills the handler's process group when dropped, unless the handler has exited.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0.map(|leader| kill_process_group(leader, Signal::KILL));
    }
}

pub async fn run(exec: &Exec, inherits_environment: bool, input: &[u8], limits: Limits) -> io::Result<Ran> {
    let mut child = command(exec, inherits_environment)?.spawn()?;
    // Declared after the child so that it is dropped first, before the process ID can be reused.
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((mut input_pipe, output_pipe), mut error_pipe) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());

    let feed = async move {
        // A handler need not read its input.
        let _ = input_pipe.write_all(input).await;
        Ok(())
    };
    let collect = async {
        let _ = output_pipe.take(limits.output + 1).read_to_end(&mut stdout).await;
        if stdout.len() as u64 > limits.output { Err(limits.too_much_output()) } else { Ok(()) }
    };
    let drain = async {
        let _ = (&mut error_pipe).take(MAX_CAPTURED_BYTES as u64).read_to_end(&mut stderr).await;
        let _ = tokio::io::copy(&mut error_pipe, &mut tokio::io::sink()).await;
        Ok(())
    };
    let finish = async {
        tokio::try_join!(feed, collect, drain)?;
        let status = child.wait().await.map_err(|error| CallError::Trapped(error.to_string()))?;
        group.0 = None;
        status.code().ok_or_else(|| CallError::Trapped(format!("the handler was ended by {status}")))
    };
    let ended = tokio::time::timeout(limits.timeout, finish).await.unwrap_or_else(|_| Err(limits.out_of_time()));
    Ok(Ran { ended, stdout, stderr })
}

fn command(exec: &Exec, inherits_environment: bool) -> io::Result<Command> {
    let folder = std::path::absolute(Path::new(".").join(exec.working_dir.as_deref().unwrap_or(Path::new(""))))?;
    // The command is looked up on the host's PATH. A `PATH` in `env` is only for what the handler starts.
    let program = match exec.command.contains('/') {
        true => folder.join(&exec.command),
        false => which::which(&exec.command).map_err(|_| io::Error::other("it is not on the host's PATH"))?,
    };
    let mut command = Command::new(program);
    if !inherits_environment {
        command.env_clear().envs(std::env::var_os("PATH").map(|folders| ("PATH", folders)));
    }
    command.args(&exec.args).envs(&exec.env).current_dir(folder).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}
