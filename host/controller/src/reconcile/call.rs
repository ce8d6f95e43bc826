//! Calls the plugin, and passes on what it said.

use std::sync::Arc;
use std::time::{Duration, Instant};

use trimtab_contract::{Cause, Hook};
use trimtab_plan::{Desired, Problem};

use super::schedule::Schedule;
use crate::context::Context;
use crate::plugin::{Evaluation, Output, Plugin};
use crate::problems::require_whole;
use crate::report::Progress;
use crate::reporter::Reporter;

/// Keeps a plugin that asks for no delay from taking a core.
const SHORTEST_REQUEUE: Duration = Duration::from_millis(100);

pub struct Caller<'a> {
    pub context: &'a Arc<Context>,
    pub plugin: &'a dyn Plugin,
    pub reporter: &'a Reporter<'a>,
    pub schedule: &'a Schedule,
}

impl Caller<'_> {
    /// `None` if the plugin is done, and has no output.
    pub async fn call(
        &self,
        hook: Hook,
        cause: Cause,
        progress: &mut Progress,
    ) -> Result<Option<Vec<Desired>>, Problem> {
        require_whole(&self.context.parent.object).map_err(|problem| progress.stop(problem))?;
        let started = Instant::now();
        let Evaluation { output, parent, followup, events, logs, requeue_after } =
            self.plugin.call(hook, cause, self.context).await;
        self.reporter.plugin_returned(started, logs);
        events.iter().for_each(|event| self.reporter.record(event));
        requeue_after.inspect(|delay| self.schedule.after(SHORTEST_REQUEUE.max(*delay)));
        self.reporter.detail(|details| {
            details.events = [events, followup.events_on_success.clone()].concat();
            (details.requeue_after, details.parent_fields) = (requeue_after, parent.fields().cloned());
        });
        (progress.parent, progress.followup) = (parent, followup);
        match output {
            Output::Objects(desired) => Ok(Some(desired)),
            Output::Done => Ok(None),
            Output::Stopped(problem) => Err(progress.stop(problem)),
        }
    }
}
