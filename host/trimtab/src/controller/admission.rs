//! Calls a plugin's admission hooks.

use std::sync::Arc;

use serde_json::Value;
use trimtab_plan::Problem;
use trimtab_sandbox::{Hook, Plugin, Reply};

use super::reads::View;
use super::{Module, Revision};

/// The reply or why there is none, and the warnings for the client. Text in them is fit to show.
pub async fn ask_plugin(
    revision: &Arc<Revision>,
    (module, plugin): (&Module, &Arc<Plugin>),
    hook: Hook,
    object: &Value,
    cause: &'static str,
) -> (Result<Reply, Problem>, Vec<String>) {
    let view = View::new(revision.clone(), object.clone(), Vec::new(), None);
    let mut call = plugin.call(hook, view.inputs(module, cause), revision.spec().limits()).await;
    for (level, line) in &call.effects.logs {
        view.log(*level, &format!("plugin: {}", view.said(line)));
    }
    if let Ok(Reply::Failed(failure)) = &mut call.result {
        failure.message = view.said(&failure.message);
    }
    let warnings = call.effects.events.iter().filter(|event| event.warning).map(|event| view.said(&event.message));
    (call.result.map_err(|fault| view.stopped_by(fault)), warnings.collect())
}
