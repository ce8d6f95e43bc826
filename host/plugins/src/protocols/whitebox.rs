//! Whitebox Controller's protocol: a handler gets the live objects, and returns them edited.

use std::collections::btree_map::Entry;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_contract::{Assets, Cause, Event, Hook, Kind, MAX_EVENTS, Query, ReadErrorReason};
use trimtab_controller::{Context, Evaluation, EventReason, Followup, Output, ParentChange, admit, read};
use trimtab_plan::whitebox::{self, Answer, ByType, ParentAnswer, type_key};
use trimtab_plan::{
    DeletionPolicy, Desired, GroupKind, Object, Problem, Reason, admit_parent_fields, is_inherited, is_orphaned,
    is_removable,
};
use trimtab_sandbox::Caller;
use trimtab_spec::PluginSpec;

use crate::errors::sanitized;
use crate::transports::Handler;

pub async fn call(
    context: &Context,
    handler: &Handler,
    source: &PluginSpec,
    assets: &Assets,
    hook: &Hook,
    cause: Cause,
) -> Evaluation {
    let spec = context.bound.spec();
    let (dependents, references) = match surroundings(context).await {
        Ok(surroundings) => surroundings,
        Err(problem) => return Output::Stopped(problem).into(),
    };
    let mut input = match cause {
        Cause::Deleted if spec.observe => json!({"object": whitebox::stub(&context.parent.object)}),
        _ => whitebox::input(context.policy(), &context.parent.object, &dependents, &references),
    };
    for (name, contents) in assets.iter() {
        input["assets"][name] = STANDARD.encode(contents).into();
    }
    let exchange = handler.call(Caller::new(context.bound.name()), source, &input, spec.limits()).await;
    let evaluated = match exchange.output {
        Ok(_) if spec.observe => Ok(Output::Done.into()),
        Ok(output) => {
            let read = read_answer(context, &dependents, &output).await;
            read.inspect_err(|_| context.note_instructions(&whitebox::objects_in(&output)))
        }
        Err(problem) => Err(Problem { retry: !spec.observe, ..problem }),
    };
    let stopped = |problem| Output::Stopped(sanitized(context, problem)).into();
    let mut evaluation: Evaluation = evaluated.unwrap_or_else(stopped);
    evaluation.logs = exchange.logs.iter().map(|(level, line)| (*level, context.hide_secrets(line))).collect();
    if *hook == Hook::Reconcile && !matches!(evaluation.output, Output::Stopped(_)) {
        let configured = source.whitebox.as_ref().and_then(|options| options.requeue_after);
        evaluation.requeue_after = evaluation.requeue_after.or(configured);
    }
    evaluation
}

async fn surroundings(context: &Context) -> Result<(ByType, ByType), Problem> {
    let spec = context.bound.spec();
    if spec.observe {
        return Ok(Default::default());
    }
    let dependents = spec.dependents.iter().map(|entry| (&entry.api_version, &entry.kind)).collect();
    let references = spec.references.iter().map(|entry| (&entry.api_version, &entry.kind)).collect();
    let mut dependents = read_all(context, dependents, Query::Dependents).await?;
    if context.parent.object.is_terminating() {
        // Hide the dependents that are kept, since a finalizer may wait until it sees none.
        let (policy, parent) = (context.policy(), &context.parent);
        let stays = |live: &Value| {
            is_orphaned(policy, parent, live) || is_removable(policy, parent, live) == Some(DeletionPolicy::Retain)
        };
        dependents.values_mut().for_each(|objects| objects.retain(|live| !stays(live)));
    }
    Ok((dependents, read_all(context, references, Query::References).await?))
}

async fn read_all(context: &Context, kinds: Vec<(&String, &String)>, query: Query) -> Result<ByType, Problem> {
    let mut all = ByType::new();
    for (api_version, kind) in kinds {
        let key = type_key(api_version, kind);
        if let Entry::Vacant(entry) = all.entry(key.clone()) {
            let mut found = read(context, &Kind { api_version: api_version.clone(), kind: kind.clone() }, &query).await;
            if found.as_ref().is_err_and(|error| error.reason == ReadErrorReason::NotServed)
                && is_absent(context, &GroupKind::new(api_version, kind)).await
            {
                found = Ok(Default::default());
            }
            let found = found.map_err(|error| {
                let reason =
                    if error.reason == ReadErrorReason::NotServed { Reason::Waiting } else { Reason::ApplyFailed };
                reason.because(format!("cannot read {key} for the handler: {}", error.message)).retried()
            })?;
            entry.insert(found.into_values().collect());
        }
    }
    Ok(all)
}

/// A kind that is served in another version may have objects, of which "none" would be a guess.
async fn is_absent(context: &Context, kind: &GroupKind) -> bool {
    context.bound.cluster.discovery.served().await.is_ok_and(|served| served.iter().all(|info| info.kind != *kind))
}

/// Only the handler's output shows which parent an object that Whitebox orphaned belongs to.
async fn with_orphans_named(context: &Context, shown: &ByType, desired: &[Desired]) -> Result<Option<ByType>, Problem> {
    let (policy, mut widened) = (context.policy(), None::<ByType>);
    let is_new_orphan = |desired: &&Desired| {
        policy.options.adopts_unmarked && !desired.echoed && desired.kind.deletion_policy == DeletionPolicy::Retain
    };
    for (id, info) in
        desired.iter().filter(is_new_orphan).filter_map(|desired| Some((&desired.id, desired.kind.info.as_ref()?)))
    {
        if let Some(live) = context.fetch(info, id).await?.filter(|live| is_inherited(policy, &context.parent, live)) {
            widened
                .get_or_insert_with(|| shown.clone())
                .entry(type_key(&info.api_version, &info.kind.kind))
                .or_default()
                .push(live);
        }
    }
    Ok(widened)
}

async fn read_answer(context: &Context, shown: &ByType, output: &[u8]) -> Result<Evaluation, Problem> {
    let policy = context.policy();
    let Answer { parent, dependents, nulls, events, requeue, requeue_after } =
        Answer::read(policy, &context.parent, shown, output)?;
    if events.len() > MAX_EVENTS {
        return Err(
            Reason::LimitExceeded.because(format!("the handler made more than {MAX_EVENTS} events in one call"))
        );
    }
    let (objects, echoed): (Vec<_>, Vec<_>) = dependents.into_iter().map(|claim| (claim.object, claim.echoed)).unzip();
    let mut desired = admit(context, objects).await?;
    desired.iter_mut().zip(echoed).for_each(|(desired, echoed)| desired.echoed = echoed);

    if let Some(with_orphans) = with_orphans_named(context, shown, &desired).await? {
        // The handler has not seen these objects, and may have generated a new password. Adopt them, then call it
        // again.
        return Ok(Evaluation {
            followup: Followup { retry: true, ..Followup::default() },
            ..Box::pin(read_answer(context, &with_orphans, b"")).await?
        });
    }
    let event = |said: &Event| Event {
        warning: said.warning,
        reason: context.sanitize(&said.reason),
        message: context.sanitize(&said.message),
    };
    let followup = Followup {
        retry: requeue && requeue_after.is_none(),
        finished: !requeue && requeue_after.is_none(),
        events_on_success: events.iter().map(event).collect(),
        ..Followup::default()
    };
    let parent = match parent {
        ParentAnswer::Unchanged => ParentChange::None,
        ParentAnswer::Deleted => ParentChange::Delete { why: "the handler answers object: null" },
        ParentAnswer::Edited { fields, echo } => {
            let fields = admit_parent_fields(policy, &context.parent, fields, "the handler's object")?;
            ParentChange::Replace { fields, echo }
        }
    };
    let kept = |key| {
        EventReason::Kept.warning(format!("the handler answered null for {key}, so those objects stay; [] prunes them"))
    };
    let (output, events) = (Output::Objects(desired), nulls.iter().map(kept).collect());
    Ok(Evaluation { output, parent, followup, events, logs: Vec::new(), requeue_after })
}
