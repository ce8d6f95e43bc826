//! Asks a handler, and brings its answer into the form of a plugin's.

use std::collections::btree_map::Entry;

use serde_json::{Value, json};
use trimtab_plan::handler::{self, Answer, ByType, ParentAnswer, Said, type_key};
use trimtab_plan::{
    DeletionPolicy, Desired, Object, Problem, Reason, admit_parent_fields, is_inherited, is_orphaned, is_removable,
};
use trimtab_sandbox::{Hook, Kind, MAX_EVENTS, Query};

use super::evaluate::{Evaluation, Output, Wishes};
use super::reads::View;
use crate::cluster::Event;
use crate::handlers::Handler;
use crate::spec::PluginSpec;

impl View {
    pub async fn ask_handler(&self, handler: &Handler, source: &PluginSpec, hook: &Hook, cause: &str) -> Evaluation {
        let spec = self.revision.spec();
        let (dependents, references) = match self.surroundings().await {
            Ok(surroundings) => surroundings,
            Err(problem) => return Output::Stopped(problem).into(),
        };
        let input = match cause {
            "Deleted" if spec.observe => json!({"object": handler::stub(&self.parent.object)}),
            _ => handler::input(&self.revision.policy, &self.parent.object, &dependents, &references),
        };
        let exchange = handler.call(source, &input, spec.limits()).await;
        let evaluated = match exchange.output {
            Ok(_) if spec.observe => Ok(Output::Objects(Vec::new()).into()),
            Ok(output) => {
                let read = self.read_answer(&dependents, &output).await;
                read.inspect_err(|_| self.note_instructions(&handler::objects_in(&output)))
            }
            Err(problem) => Err(Problem { retry: !spec.observe, ..problem }),
        };
        let stopped =
            |problem: Problem| Output::Stopped(Problem { message: self.said(&problem.message), ..problem }).into();
        let mut evaluation: Evaluation = evaluated.unwrap_or_else(stopped);
        evaluation.logs = exchange.logs.iter().map(|(level, line)| (*level, self.hide_secrets(line))).collect();
        if *hook == Hook::Reconcile && matches!(evaluation.output, Output::Objects(_)) {
            let configured = source.whitebox.as_ref().and_then(|habits| habits.requeue_after);
            evaluation.requeue_after = evaluation.requeue_after.or(configured);
        }
        evaluation
    }

    async fn surroundings(&self) -> Result<(ByType, ByType), Problem> {
        let spec = self.revision.spec();
        if spec.observe {
            return Ok(Default::default());
        }
        let dependents = spec.dependents.iter().map(|entry| (&entry.api_version, &entry.kind)).collect();
        let references = spec.references.iter().map(|entry| (&entry.api_version, &entry.kind)).collect();
        let mut dependents = self.read_all(dependents, Query::Dependents).await?;
        if self.parent.object.is_terminating() {
            // A finalizer may wait for its dependents to go, which these never will.
            let (policy, parent) = (&self.revision.policy, &self.parent);
            let stays = |live: &Value| {
                is_orphaned(policy, parent, live) || is_removable(policy, parent, live) == Some(DeletionPolicy::Retain)
            };
            dependents.values_mut().for_each(|objects| objects.retain(|live| !stays(live)));
        }
        Ok((dependents, self.read_all(references, Query::References).await?))
    }

    async fn read_all(&self, kinds: Vec<(&String, &String)>, query: Query) -> Result<ByType, Problem> {
        let mut all = ByType::new();
        for (api_version, kind) in kinds {
            let key = type_key(api_version, kind);
            if let Entry::Vacant(entry) = all.entry(key.clone()) {
                let found = self.read(&Kind { api_version: api_version.clone(), kind: kind.clone() }, &query).await;
                let found = found.map_err(|error| {
                    let reason = if error.reason == "NotServed" { Reason::Waiting } else { Reason::ApplyFailed };
                    reason.because(format!("cannot read {key} for the handler: {}", error.message)).retried()
                })?;
                entry.insert(found.into_values().collect());
            }
        }
        Ok(all)
    }

    /// Nothing but a handler's output tells whose an orphan of Whitebox's is.
    async fn with_orphans_named(&self, shown: &ByType, desired: &[Desired]) -> Result<Option<ByType>, Problem> {
        let (policy, mut widened) = (&self.revision.policy, None::<ByType>);
        let is_new_orphan = |desired: &&Desired| {
            policy.succeeds_whitebox && !desired.echoed && desired.kind.deletion_policy == DeletionPolicy::Retain
        };
        for (id, info) in
            desired.iter().filter(is_new_orphan).filter_map(|desired| Some((&desired.id, desired.kind.info.as_ref()?)))
        {
            if let Some(live) = self.fetch(info, id).await?.filter(|live| is_inherited(policy, &self.parent, live)) {
                widened
                    .get_or_insert_with(|| shown.clone())
                    .entry(type_key(&info.api_version, &info.kind.kind))
                    .or_default()
                    .push(live);
            }
        }
        Ok(widened)
    }

    async fn read_answer(&self, shown: &ByType, output: &[u8]) -> Result<Evaluation, Problem> {
        let policy = &self.revision.policy;
        let Answer { parent, dependents, nulls, events, requeue, requeue_after } =
            Answer::read(policy, &self.parent, shown, output)?;
        if events.len() > MAX_EVENTS {
            return Err(
                Reason::LimitExceeded.because(format!("the handler made more than {MAX_EVENTS} events in one call"))
            );
        }
        let (objects, echoed): (Vec<_>, Vec<_>) =
            dependents.into_iter().map(|claim| (claim.object, claim.echoed)).unzip();
        let mut desired = self.admit(objects).await?;
        desired.iter_mut().zip(echoed).for_each(|(desired, echoed)| desired.echoed = echoed);

        if let Some(with_orphans) = self.with_orphans_named(shown, &desired).await? {
            // The handler has not seen them, and may have made up a new password. It is asked again once they are ours.
            return Ok(Evaluation {
                wishes: Wishes { retry: true, ..Wishes::default() },
                ..Box::pin(self.read_answer(&with_orphans, b"")).await?
            });
        }
        let event = |said: &Said| Event {
            warning: said.warning,
            reason: self.said(&said.reason),
            message: self.said(&said.message),
        };
        let mut wishes = Wishes {
            retry: requeue && requeue_after.is_none(),
            finished: !requeue && requeue_after.is_none(),
            events_on_success: events.iter().map(event).collect(),
            ..Wishes::default()
        };
        match parent {
            ParentAnswer::Unchanged => {}
            ParentAnswer::Deleted => wishes.deletes_parent = true,
            ParentAnswer::Edited { fields, echo } => {
                wishes.parent_fields = Some(admit_parent_fields(policy, &self.parent, fields, "the handler's object")?);
                wishes.echo = Some(echo);
            }
        }
        let kept = |key| Event {
            warning: true,
            reason: "Kept".into(),
            message: format!("the handler answered null for {key}, so those objects stay; [] prunes them"),
        };
        Ok(Evaluation {
            wishes,
            requeue_after,
            events: nulls.iter().map(kept).collect(),
            ..Output::Objects(desired).into()
        })
    }
}
