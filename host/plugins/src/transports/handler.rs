//! Calls a handler: JSON in, JSON out, from a process, a service or a WASI command.

use std::sync::Arc;

use serde_json::Value;
use trimtab_contract::{CallError, Level, Limits, MAX_LOG_LINES};
use trimtab_plan::Problem;
use trimtab_plan::text::Redactor;
use trimtab_sandbox::{Caller, CommandLine, CompiledPlugin, Ran};
use trimtab_spec::{Exec, PluginSpec};

use super::process;
use super::service::Service;
use crate::errors::{call_problem, plugin_error};

#[derive(Clone)]
pub enum Handler {
    Command(Arc<CompiledPlugin>),
    Process(Arc<Exec>),
    Service(Arc<Service>),
}

pub struct Exchange {
    pub output: Result<Vec<u8>, Problem>,
    /// The caller must redact Secret values from these.
    pub logs: Vec<(Level, String)>,
}

impl Handler {
    pub async fn call(&self, caller: Caller, source: &PluginSpec, input: &Value, limits: Limits) -> Exchange {
        let limits = Limits { timeout: source.timeout().unwrap_or(limits.timeout), ..limits };
        let bytes = input.to_string().into_bytes();
        let mut exchange = match self {
            Self::Command(plugin) => {
                let line = CommandLine { arguments: source.args.clone(), environment: source.env.clone() };
                plugin.run(caller, line, bytes, limits).await.into()
            }
            Self::Process(exec) => match process::run(exec, source.whitebox.is_some(), &bytes, limits).await {
                Ok(ran) => ran.into(),
                Err(error) => Exchange {
                    output: Err(plugin_error(format!("cannot run {}: {error}", exec.command))),
                    logs: Vec::new(),
                },
            },
            Self::Service(service) => Exchange { output: service.post(bytes, limits).await, logs: Vec::new() },
        };
        if source.debug() {
            exchange.logs.insert(0, (Level::Info, format!("input: {}", presentable(input.clone()))));
            let output = exchange.output.iter().map(|output| match serde_json::from_slice(output) {
                Ok(output) => format!("output: {}", presentable(output)),
                Err(_) => format!("output: {} bytes that are not JSON", output.len()),
            });
            exchange.logs.extend(output.map(|line| (Level::Info, line)));
        }
        exchange
    }
}

/// The document for the log: without Secrets, fields that could contain one, or `managedFields`.
fn presentable(mut document: Value) -> Value {
    fn strip(value: &mut Value) {
        if let Value::Object(map) = value {
            map.retain(|key, _| {
                !matches!(key.as_str(), "managedFields" | "patch" | "patches" | "Authorization" | "Cookie")
            });
            map.values_mut().for_each(strip);
        }
        value.as_array_mut().into_iter().flatten().for_each(strip);
    }
    strip(&mut document);
    if let Some(body) = document.get_mut("body") {
        *body = trimtab_plan::text::HIDDEN.into();
    }
    Redactor::default().hide_in(&document)
}

impl From<Ran> for Exchange {
    fn from(Ran { ended, stdout, stderr }: Ran) -> Self {
        let stderr = String::from_utf8_lossy(&stderr);
        let lines: Vec<&str> = stderr.lines().filter(|line| !line.trim().is_empty()).collect();
        // Go puts a panic's message before the stack, and most others put it last.
        let panic = lines.iter().position(|line| line.starts_with("panic: "));
        let last_message =
            panic.map_or_else(|| lines[lines.len().saturating_sub(3)..].join(" "), |at| lines[at].to_owned());
        let with_last_message = |told: String| if lines.is_empty() { told } else { format!("{told}: {last_message}") };
        let output = match ended {
            Ok(0) => Ok(stdout),
            Ok(code) => Err(plugin_error(with_last_message(format!("the handler exited with {code}")))),
            Err(CallError::Trapped(message)) => Err(call_problem(CallError::Trapped(with_last_message(message)))),
            Err(fault) => Err(call_problem(fault)),
        };
        let mut logs: Vec<_> = lines.iter().take(MAX_LOG_LINES).map(|line| (Level::Info, (*line).to_owned())).collect();
        if lines.len() > MAX_LOG_LINES {
            logs.push((Level::Warning, format!("dropped the lines after the first {MAX_LOG_LINES}")));
        }
        Self { output, logs }
    }
}
