//! The plugin contract: a component reads what it needs, and returns the objects that should exist.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;
use tokio::runtime::Handle;
use trimtab_contract::{
    Answering, Assets, Call, CallError, Cause, Hook, Inputs, Kind, Outcome, Query, ReadErrorReason, Reading, Reply,
    Request, Served, no_requests,
};
use trimtab_controller::{Context, Evaluation, Followup, Output, ParentChange, admit_with_references, discover, read};
use trimtab_plan::{
    Problem, Reason, admit_annotation_removals, admit_gauges, admit_parent_fields, admit_status_on_success,
    parse_output, parse_parent_fields,
};
use trimtab_sandbox::{Caller, CompiledPlugin, EagerTask};

use crate::errors::{call_problem, failure_problem};
use crate::module::Given;
use crate::outbound::{Granted, Requester};

/// Secret values are redacted from the messages in the result. An admission hook has no `endpoints`.
pub async fn call(
    plugin: &Arc<CompiledPlugin>,
    given: Given,
    endpoints: Option<&Arc<[Granted]>>,
    hook: Hook,
    cause: Cause,
    context: &Arc<Context>,
) -> Call {
    let requester = endpoints.map(|endpoints| Arc::new(Requester::new(endpoints, context)));
    let inputs =
        Arc::new(ContextInputs { context: context.clone(), cause, given, requester, runtime: Handle::current() });
    let mut call = plugin.call(Caller::new(context.bound.name()), hook, inputs, context.bound.spec().limits()).await;
    sanitize(&mut call, context);
    call
}

pub fn sanitize(Call { result, effects }: &mut Call, context: &Context) {
    let said = match result {
        Ok(Reply::Failed(failure)) => vec![&mut failure.reason, &mut failure.message],
        Ok(Reply::Outcome(Outcome::Wait(why))) => vec![why],
        Err(CallError::Trapped(message) | CallError::LimitExceeded(message)) => vec![message],
        Ok(_) => Vec::new(),
    };
    let events = effects.events.iter_mut().flat_map(|event| [&mut event.reason, &mut event.message]);
    let logs = effects.logs.iter_mut().map(|(_, line)| line);
    let labels = effects.gauges.iter_mut().flat_map(|gauge| &mut gauge.labels).map(|(_, value)| value);
    said.into_iter().chain(labels).chain(events).chain(logs).for_each(|text| *text = context.sanitize(text));
}

pub async fn evaluate(Call { result, effects }: Call, context: &Context) -> Evaluation {
    let (policy, mut followup) = (context.policy(), Followup::default());
    let output = match result {
        Err(error) => Err(call_problem(error)),
        Ok(Reply::Failed(failure)) => {
            followup.failure_reason = Some(failure.reason.clone());
            Err(failure_problem(&failure))
        }
        Ok(Reply::Outcome(Outcome::Wait(why))) => Err(Reason::Waiting.because(why)),
        Ok(Reply::Outcome(Outcome::Objects(objects))) if !policy.observe => {
            async { admit_with_references(context, parse_output(&objects)?).await }.await.map(Output::Objects)
        }
        Ok(_) => Ok(Output::Done),
    };
    let admit_fields =
        |json: String| admit_parent_fields(policy, &context.parent, parse_parent_fields(&json)?, "set-parent");
    let fields = effects.parent_fields.filter(|_| !policy.observe).map(admit_fields).transpose();
    let fields = fields.and_then(|fields| {
        followup.gauges = admit_gauges(effects.gauges)?;
        if !policy.observe {
            let status = effects.status_on_success.map(|json| admit_status_on_success(policy, &context.parent, &json));
            followup.status_on_success = status.transpose()?;
            followup.removed_annotations =
                admit_annotation_removals(policy, effects.removed_annotations, fields.as_ref())?;
        }
        Ok(fields)
    });
    let fields =
        fields.map_err(|problem: Problem| Problem { message: context.hide_secrets(&problem.message), ..problem });
    let (output, parent) = combine(output, fields);
    Evaluation {
        output,
        parent,
        followup,
        events: effects.events,
        logs: effects.logs,
        requeue_after: effects.requeue_after,
    }
}

/// A plugin that fails or waits may still set fields of its parent. If either part is refused, neither is written.
fn combine(output: Result<Output, Problem>, fields: Result<Option<Value>, Problem>) -> (Output, ParentChange) {
    let is_refusal = |reason| matches!(reason, Reason::OutputRefused | Reason::InvalidPath | Reason::LimitExceeded);
    match (output, fields) {
        (Err(problem), _) if is_refusal(problem.reason) => (Output::Stopped(problem), ParentChange::None),
        (Err(problem), Err(_)) if problem.reason == Reason::PluginError => {
            (Output::Stopped(problem), ParentChange::None)
        }
        (_, Err(problem)) => (Output::Stopped(problem), ParentChange::None),
        (output, Ok(fields)) => {
            (output.unwrap_or_else(Output::Stopped), fields.map_or(ParentChange::None, ParentChange::Set))
        }
    }
}

struct ContextInputs {
    context: Arc<Context>,
    cause: Cause,
    given: Given,
    requester: Option<Arc<Requester>>,
    /// Requests run on the host's runtime, where a busy plugin cannot delay them.
    runtime: Handle,
}

impl Inputs for ContextInputs {
    fn object(&self) -> String {
        shown(&self.context.parent.object)
    }

    fn cause(&self) -> Cause {
        self.cause
    }

    fn managed(&self) -> String {
        self.context.policy().managed(&self.context.parent.object).to_string()
    }

    fn config(&self) -> String {
        self.given.config.clone()
    }

    fn assets(&self) -> Assets {
        self.given.assets.clone()
    }

    fn keeps_dependents(&self) -> bool {
        self.context.keeps_dependents()
    }

    fn discover(&self, question: Served) -> Reading {
        let context = self.context.clone();
        let asking = EagerTask::here(&self.runtime, async move { discover(&context, &question).await });
        Box::pin(async move { asking.end().await.map_err(|error| ReadErrorReason::Unavailable.because(error))? })
    }

    fn write_errors(&self) -> String {
        self.context.show_write_errors().to_string()
    }

    fn read(&self, kind: Kind, query: Query) -> Reading {
        let context = self.context.clone();
        let reading = EagerTask::here(&self.runtime, async move { read(&context, &kind, &query).await });
        Box::pin(async move {
            let found = reading.end().await.map_err(|error| ReadErrorReason::Unavailable.because(error))??;
            Ok(found.values().map(shown).collect())
        })
    }

    fn request(&self, request: Request) -> Answering {
        let Some(requester) = self.requester.clone() else { return no_requests() };
        let answering = EagerTask::on(&self.runtime, async move { requester.request(request).await });
        Box::pin(async { answering.end().await.ok()? })
    }
}

/// Leaves out `managedFields`, which is often half of an object and which only the host needs.
fn shown(object: &Value) -> String {
    struct Without<'v>(&'v Value, &'static [&'static str]);

    impl Serialize for Without<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let (Value::Object(members), [first, rest @ ..]) = (self.0, self.1) else {
                return self.0.serialize(serializer);
            };
            let kept = members.iter().filter(|(name, _)| name != first || !rest.is_empty());
            serializer
                .collect_map(kept.map(|(name, value)| (name, Without(value, if name == first { rest } else { &[] }))))
        }
    }

    serde_json::to_string(&Without(object, &["metadata", "managedFields"])).unwrap_or_default()
}
