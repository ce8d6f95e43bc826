//! A `wasi:cli` handler. It reports its surroundings in the parent's status, or misbehaves as `spec.act` says.

use std::hint::black_box;

use serde_json::{Value, json};
use wasip2::cli::{environment, stderr, stdin, stdout};

struct Handler;

impl wasip2::exports::cli::run::Guest for Handler {
    fn run() -> Result<(), ()> {
        let (source, mut input) = (stdin::get_stdin(), Vec::new());
        while let Ok(bytes) = source.blocking_read(1 << 16) {
            input.extend(bytes);
        }
        let mut state: Value = serde_json::from_slice(&input).map_err(drop)?;
        match state["object"]["spec"]["act"].as_str() {
            Some("spin") => loop {
                black_box(());
            },
            Some("flood") => while print(&[b' '; 4096]).is_ok() {},
            Some("allocate") => _ = black_box(Vec::<u8>::with_capacity(1 << 30)),
            Some("fail") => {
                return stderr::get_stderr().blocking_write_and_flush(b"told to fail").map_err(drop).and(Err(()));
            }
            _ => {}
        }
        state["object"]["status"]["seen"] = json!({
            "arguments": environment::get_arguments(),
            "environment": environment::get_environment(),
            "folders": wasip2::filesystem::preopens::get_directories().len(),
        });
        print(state.to_string().as_bytes())
    }
}

fn print(bytes: &[u8]) -> Result<(), ()> {
    bytes.chunks(4096).try_for_each(|chunk| stdout::get_stdout().blocking_write_and_flush(chunk).map_err(drop))
}

#[cfg(target_arch = "wasm32")]
wasip2::cli::command::export!(Handler);

// Keeps the handler in use in a native build, which exports nothing.
const _: fn() -> Result<(), ()> = <Handler as wasip2::exports::cli::run::Guest>::run;
