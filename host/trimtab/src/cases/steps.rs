//! Plays the steps of a case. After each, the host reconciles until nothing changes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use trimtab_controller::{ParentMemory, Preview, rehearse};
use trimtab_plan::{Object, ObjectId};
use trimtab_plugins::Loader;
use trimtab_sandbox::Determinism;
use trimtab_spec::Role;

use super::Played;
use super::answers::Answers;
use super::case::{Change, Step};
use super::golden::{self, Outcome};
use super::user::User;
use crate::offline::{Operator, Server, parents, parents_as_given, with_needs};

const MAX_ROUNDS: u32 = 32;
/// How many requeues one `wait` follows before it skips to its end.
const MAX_WAKINGS: u32 = 100;

pub struct Player<'a> {
    pub server: Server,
    pub loader: &'a Loader,
    pub operators: &'a [Operator],
    pub answers: Arc<Answers>,
}

/// What the host keeps within one step.
#[derive(Default)]
struct Turn {
    outcome: Outcome,
    /// Those of the last round.
    previews: Vec<Preview>,
    memories: HashMap<(usize, ObjectId), ParentMemory>,
    /// Each round has other random bytes, so that a value that is generated anew each time shows.
    seed: u32,
}

impl Player<'_> {
    /// One document for the start, and one for each step.
    pub async fn play(&self, steps: &[Step]) -> Result<Played> {
        User { server: &self.server, operators: self.operators }.take_inputs().await?;
        for operator in self.operators {
            let (bound, module) = operator.bind(&self.server.cluster()).await?;
            parents_as_given(&bound, &module)
                .into_iter()
                .filter(|parent| bound.policy.selection.selects(parent))
                .for_each(|parent| _ = self.server.store(parent));
        }
        let (start, mut played, mut requeue) = (Step::default(), Played::default(), None);
        for (number, step) in (0..).zip([&start].into_iter().chain(steps)) {
            let mut turn = Turn { seed: number * MAX_ROUNDS * (MAX_WAKINGS + 1), ..Turn::default() };
            let ended = self.step(step, &mut turn, &mut requeue).await;
            ended.with_context(|| if number == 0 { "the start".into() } else { format!("step {number}") })?;
            let name =
                step.name.as_deref().map_or(if number == 0 { json!("start") } else { json!(number) }, Value::from);
            played.documents.push(turn.outcome.document(name));
            played.previews.append(&mut turn.previews);
        }
        ensure!(!played.previews.is_empty(), "no step has a parent that the Reconciler selects");
        Ok(played)
    }

    /// `requeue` is the shortest that the last round has asked for.
    async fn step(&self, step: &Step, turn: &mut Turn, requeue: &mut Option<Duration>) -> Result<()> {
        let (user, mut end) = (User { server: &self.server, operators: self.operators }, self.server.now());
        self.answers.add(&step.answers);
        self.set_determinism(turn.seed)?;
        turn.outcome.said = match step.change()? {
            Change::None => Value::Null,
            Change::Apply { object, manager } => user.apply(object, manager).await?,
            Change::Edit { target, patch, manager } => user.edit(&target, patch, manager).await?,
            Change::Ready(target) => user.ready(&target).await?,
            Change::Delete(target) => user.delete(&target)?,
            Change::Convert { target, to } => user.convert(&target, to).await?,
            Change::Wait(period) => {
                end = end.checked_add(period.0).ok().context("it waits past the year 9999")?;
                Value::Null
            }
        };
        let before = self.server.objects();
        for waking in 0.. {
            let due =
                requeue.filter(|_| waking < MAX_WAKINGS).and_then(|delay| self.server.now().checked_add(delay).ok());
            self.server.set_clock(due.map_or(end, |due| due.min(end)));
            *requeue = self.settle(turn).await?;
            if self.server.now() == end {
                break;
            }
        }
        let is_hosts = |object: &Value| {
            let mut resources = self.operators.iter().map(|one| &one.reconciler.spec.resource);
            resources.any(|resource| resource.role() == Role::Controller && resource.is_parent(object))
        };
        turn.outcome.compare(&before, &self.server.objects(), is_hosts);
        Ok(())
    }

    async fn settle(&self, turn: &mut Turn) -> Result<Option<Duration>> {
        let mut before = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let version = self.server.version();
            before = self.server.objects();
            self.server.collect_garbage();
            let requeue = self.round(turn).await?;
            if self.server.version() == version {
                return Ok(requeue);
            }
        }
        let changed = self.server.objects().into_iter().filter(|object| !before.contains(object));
        let changed = trimtab_plan::text::first_few(changed.map(|object| golden::title(&ObjectId::of(&object))), ", ");
        bail!(
            "it does not settle: after {MAX_ROUNDS} reconciles, {changed} still changes. A random value needs generate_once"
        )
    }

    /// Reconciles each parent once.
    async fn round(&self, turn: &mut Turn) -> Result<Option<Duration>> {
        self.set_determinism(turn.seed)?;
        turn.seed += 1;
        turn.previews.clear();
        let (mut shown, mut requeues) = (BTreeMap::new(), Vec::new());
        for (index, operator) in self.operators.iter().enumerate() {
            let (bound, module) = operator.bind(&self.server.cluster()).await?;
            let (module, writer) = (module.tapped(&(self.answers.clone() as _)), self.server.writer(&bound));
            for (parent, need) in with_needs(parents(&bound), &bound, &module) {
                let (id, uid) = (ObjectId::of(&parent), parent.uid().to_owned());
                self.answers.begin_reconcile();
                let memory = turn.memories.entry((index, id.clone())).or_default();
                let preview = rehearse(&bound, &module, &writer, (parent, need), memory).await;
                turn.outcome.note(&preview, self.answers.take_actions()?);
                requeues.extend(preview.requeue_after.map(|delay| delay.max(Duration::from_millis(100))));
                let stored = Some(self.server.get(&id)).filter(|stored| stored.uid() == uid);
                let status = stored.as_ref().map(|stored| {
                    if bound.spec().resource.role() == Role::Controller { &stored["status"] } else { &Value::Null }
                });
                shown.extend(status.map(|status| ((id, index), golden::parent_after_step(&preview, status))));
                turn.previews.push(preview);
            }
        }
        turn.outcome.parents = shown.into_values().collect();
        Ok(requeues.into_iter().min())
    }

    fn set_determinism(&self, seed: u32) -> Result<()> {
        self.loader.set_determinism(Determinism::Fixed { now: self.server.now().as_duration().try_into()?, seed });
        Ok(())
    }
}
