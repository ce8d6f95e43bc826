//! Calls the plugin, decides on its actions, and passes on what it said.

use std::sync::Arc;
use std::time::{Duration, Instant};

use trimtab_contract::{Cause, Hook};
use trimtab_plan::{Desired, Problem, Reason};

use super::target::Clients;
use crate::context::{Action, Context};
use crate::plugin::{Evaluation, Output, Plugin};
use crate::problems::require_whole;
use crate::report::Progress;
use crate::slow_lane::{PATIENCE, Ticket};

/// Keeps a plugin that asks for no delay from taking a core.
const SHORTEST_REQUEUE: Duration = Duration::from_millis(100);

pub struct Caller<'a> {
    pub context: &'a Arc<Context>,
    pub plugin: &'a dyn Plugin,
    pub clients: Clients<'a>,
    pub ticket: Option<&'a Ticket<'a>>,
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
        let (Clients { reporter, schedule, .. }, started) = (self.clients, Instant::now());
        let span = self.context.span.id().map(|parent| tracing::trace_span!(parent: parent, "call", hook = ?hook));
        let Evaluation { output, parent, followup, events, logs, requeue_after } =
            match self.context.bound.spec().endpoints() {
                [] => self.plugin.call(hook, cause, self.context).await,
                _ => Box::pin(self.call_with_requests(hook, cause)).await,
            };
        drop(span);
        reporter.plugin_returned(started, logs);
        events.iter().for_each(|event| reporter.record(event));
        requeue_after.inspect(|delay| schedule.after(SHORTEST_REQUEUE.max(*delay)));
        reporter.detail(|details| {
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

    async fn call_with_requests(&self, hook: Hook, cause: Cause) -> Evaluation {
        let (requests, holds) = (&self.context.requests, hook == Hook::Reconcile && self.plugin.abilities().finalizes);
        let (mut proposals, mut confirmed_reads, mut refusal) = (requests.proposals(), None, None);
        let mut call = self.plugin.call(hook, cause, self.context);
        let mut ticks = tokio::time::interval_at((Instant::now() + PATIENCE).into(), PATIENCE);
        let mut evaluation = loop {
            tokio::select! {
                evaluation = &mut call => break evaluation,
                Some((action, consent)) = proposals.recv() => {
                    match self.prepare(action, holds, &mut confirmed_reads).await {
                        Ok(()) => _ = consent.send(()),
                        Err(problem) => refusal = Some(problem),
                    }
                }
                _ = ticks.tick() => self.ticket.filter(|_| requests.sent().is_some()).into_iter().for_each(Ticket::step_aside),
            }
        };
        if let Some((Output::Stopped(trap), refusal)) = Some(&mut evaluation.output).zip(refusal) {
            *trap = refusal;
        }
        evaluation
    }

    /// An action cannot be undone. So `finalize` must be sure to follow it, and what the call read must still hold.
    async fn prepare(&self, action: Action, holds: bool, confirmed_reads: &mut Option<usize>) -> Result<(), Problem> {
        let Clients { context, sender, reporter, parent, deleter, .. } = self.clients;
        if !sender.writer.is_live() {
            let ends = Reason::Waiting.because(format!("a preview ends at its action on {}", action.endpoint));
            reporter.detail(|details| details.action = Some(action));
            return Err(ends);
        }
        let reads = context.reads.count();
        if confirmed_reads.replace(reads) != Some(reads) {
            deleter.confirmer.confirm_action().await?;
            if holds {
                parent.set_finalizer(true).await?;
            }
        }
        reporter.metrics().inspect(|metrics| metrics.count_write("action"));
        Ok(())
    }
}
