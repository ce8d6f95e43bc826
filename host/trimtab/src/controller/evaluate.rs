//! From a parent to an admitted output. Nothing here writes, so runs and previews share it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_plan::text::Redactor;
use trimtab_plan::{
    DependentKind, Desired, GroupKind, KindInfo, Object, ObjectId, Parent, Policy, Problem, Reason, UserRules, admit,
    admit_parent_fields, instructed_policies, parse_output, parse_parent_fields, stash, text,
};
use trimtab_sandbox::{Call, Failure, Fault, Hook, Level, Outcome, Reply};

use super::interests::Interests;
use super::reads::{Reads, View};
use super::{Module, Revision};
use crate::cluster::{ApiError, Event, Key, Stamp};
use crate::handlers;
use crate::modules::Code;
use crate::spec::is_api_version;

/// Versions of declared kinds, other than the declared ones, that one output may use.
const MAX_OTHER_VERSIONS: usize = 16;

pub enum Output {
    Objects(Vec<Desired>),
    /// `finalize` is done.
    Done,
    /// The plugin failed or waits, or its output was refused. Every dependent stays as it is.
    Stopped(Problem),
}

pub struct Evaluation {
    pub output: Output,
    pub wishes: Wishes,
    pub events: Vec<Event>,
    pub logs: Vec<(Level, String)>,
    pub requeue_after: Option<Duration>,
}

/// What a call asks for besides its dependents.
#[derive(Default)]
pub struct Wishes {
    pub parent_fields: Option<Value>,
    /// The reason that the plugin gave for its failure.
    pub failure_reason: Option<String>,
    /// The parent as a handler printed it. What it lacks is removed.
    pub echo: Option<Value>,
    pub deletes_parent: bool,
    /// Another call, with back-off.
    pub retry: bool,
    /// A handler's Events, which speak of its writes as done.
    pub events_on_success: Vec<Event>,
    /// A handler has no more to do before the parent goes, once its output is applied.
    pub finished: bool,
}

impl From<Output> for Evaluation {
    fn from(output: Output) -> Self {
        Self { output, wishes: Wishes::default(), events: Vec::new(), logs: Vec::new(), requeue_after: None }
    }
}

impl View {
    /// `unwatched` are objects that no watch vouches for, freshly read.
    pub fn new(
        revision: Arc<Revision>,
        parent: Value,
        unwatched: Vec<Value>,
        interests: Option<Arc<Mutex<Interests>>>,
    ) -> Arc<Self> {
        let parent = Arc::new(Parent::new(parent));
        let mark = parent.id.mark();
        let marked = revision.dependents.iter().flat_map(|watches| watches.of_parent(&mark));
        let marked =
            marked.filter(|cached| cached.reconciler() == Some(revision.name())).filter_map(|cached| cached.value());
        let live: BTreeMap<_, _> = marked
            .chain(unwatched)
            .filter(|object| !stash::is_stash(object))
            .map(|object| (ObjectId::of(&object), object))
            .collect();
        let mut secrets = Redactor::default();
        live.values().chain([&parent.object]).for_each(|object| secrets.learn(object));
        Arc::new(Self {
            revision,
            parent,
            live,
            secrets: secrets.into(),
            kinds_read: Mutex::default(),
            reads: Default::default(),
            instructed: Mutex::default(),
            interests,
        })
    }

    pub fn hide_secrets(&self, text: &str) -> String {
        self.secrets.lock().hide(text)
    }

    pub async fn user_rules(&self) -> Result<UserRules, Problem> {
        self.revision.user_rules(&self.parent).await
    }

    pub async fn evaluate(self: &Arc<Self>, module: &Module, hook: Hook, cause: &'static str) -> Evaluation {
        let module = if hook == Hook::Finalize { module.finalizer() } else { module };
        match &module.code {
            Code::Component(plugin) => {
                self.interpret(plugin.call(hook, self.inputs(module, cause), self.revision.spec().limits()).await).await
            }
            Code::Handler(handler) => self.ask_handler(handler, &module.source, &hook, cause).await,
        }
    }

    pub fn inputs(self: &Arc<Self>, module: &Module, cause: &'static str) -> Arc<Reads> {
        Arc::new(Reads {
            view: self.clone(),
            cause,
            module: module.clone(),
            runtime: tokio::runtime::Handle::current(),
        })
    }

    /// Text from a plugin, fit to show.
    pub fn said(&self, text: &str) -> String {
        text::line(&self.hide_secrets(text), 2048)
    }

    pub fn stopped_by(&self, fault: Fault) -> Problem {
        let problem = handlers::problem(fault);
        Problem { message: self.said(&problem.message), ..problem }
    }

    pub fn failed_with(&self, failure: &Failure) -> Problem {
        Problem { retry: !failure.terminal, ..Reason::PluginError.because(self.said(&failure.message)) }
    }

    async fn interpret(&self, call: Call) -> Evaluation {
        let said = |text: &str| self.said(text);
        let mut failure_reason = None;
        let output = match call.result {
            Err(fault) => Err(self.stopped_by(fault)),
            Ok(Reply::Failed(failure)) => {
                failure_reason = Some(said(&failure.reason));
                Err(self.failed_with(&failure))
            }
            Ok(Reply::Outcome(Outcome::Wait(why))) => Err(Reason::Waiting.because(said(&why))),
            Ok(Reply::Outcome(Outcome::Objects(_))) if self.revision.spec().observe => Ok(Output::Objects(Vec::new())),
            Ok(Reply::Outcome(Outcome::Objects(objects))) => {
                async { self.admit(parse_output(&objects)?).await }.await.map(Output::Objects)
            }
            Ok(Reply::Done | Reply::Json(_)) => Ok(Output::Done),
        };
        let fields = call.effects.parent_fields.filter(|_| !self.revision.spec().observe);
        let fields = fields
            .map(|json| {
                admit_parent_fields(&self.revision.policy, &self.parent, parse_parent_fields(&json)?, "set-parent")
            })
            .transpose();
        let (output, parent_fields) = match (output, fields) {
            (Err(problem), _)
                if matches!(problem.reason, Reason::OutputRefused | Reason::InvalidPath | Reason::LimitExceeded) =>
            {
                (Output::Stopped(problem), None)
            }
            (Err(problem), Err(_)) if problem.reason == Reason::PluginError => (Output::Stopped(problem), None),
            (_, Err(problem)) => (Output::Stopped(problem), None),
            (output, Ok(fields)) => (output.unwrap_or_else(Output::Stopped), fields),
        };

        let event = |event: &trimtab_sandbox::Event| Event {
            warning: event.warning,
            reason: said(&event.reason),
            message: said(&event.message),
        };
        Evaluation {
            output,
            wishes: Wishes { parent_fields, failure_reason, ..Wishes::default() },
            events: call.effects.events.iter().map(event).collect(),
            logs: call.effects.logs.iter().map(|(level, line)| (*level, said(line))).collect(),
            requeue_after: call.effects.requeue_after,
        }
    }

    pub async fn admit(&self, objects: Vec<Value>) -> Result<Vec<Desired>, Problem> {
        objects.iter().for_each(|object| self.secrets.lock().learn(object));
        self.note_instructions(&objects);
        let widened = self.with_other_versions(&objects).await?;
        admit(widened.as_ref().unwrap_or(&self.revision.policy), &self.parent, objects)
    }

    pub fn note_instructions(&self, objects: &[Value]) {
        *self.instructed.lock() =
            Some(instructed_policies(&self.revision.policy, &self.parent, objects)).filter(|all| !all.is_empty());
    }

    /// An entry covers its group and kind in every version, but each version has its own schema.
    async fn with_other_versions(&self, objects: &[Value]) -> Result<Option<Policy>, Problem> {
        let policy = &self.revision.policy;
        let used = objects.iter().map(|object| (GroupKind::of(object), object["apiVersion"].text()));
        let others = used.filter(|(kind, version)| {
            policy.dependent(kind).is_some() && policy.dependent_in_version(kind, version).is_none()
        });
        let others: BTreeSet<_> = others.filter(|(_, version)| is_api_version(version)).collect();
        let mut widened = None;
        for (kind, version) in others.into_iter().take(MAX_OTHER_VERSIONS) {
            let info = self.revision.cluster.catalog.kind_if_served(version, &kind.kind).await;
            let info = info.map_err(|error| unavailable(&format!("look up {kind} in {version}"), &error))?;
            let mut options = policy.dependent(&kind).map(|declared| declared.options.clone()).unwrap_or_default();
            options.api_version = version.to_owned();
            widened.get_or_insert_with(|| policy.clone()).dependents.push(Arc::new(DependentKind::new(options, info)));
        }
        Ok(widened)
    }

    /// The object as far as the caches know, in the version that the plugin uses.
    pub async fn known(&self, desired: &Desired, is_own: impl Fn(Stamp) -> bool) -> Result<Option<Value>, Problem> {
        let (Some(info), watches) = (&desired.kind.info, self.revision.dependents_of(&desired.id.kind)) else {
            return Ok(None);
        };
        if let Some(error) = watches.and_then(|watches| watches.failure(Some(&desired.id.namespace))) {
            return Err(unavailable(&format!("watch {}", desired.shown), &error));
        }
        let Some(watches) = watches.filter(|watches| watches.info.api_version == info.api_version) else {
            return self.fetch(info, &desired.id).await;
        };
        let (seen, cached) = (self.live.get(&desired.id), watches.get(&Key::of(&desired.id)));
        // Retaining it has changed it since.
        let is_current = |seen: &&Value| {
            cached.as_ref().is_none_or(|cached| !is_own(cached.stamp) || cached.stamp == Stamp::of(seen))
        };
        let known = seen.filter(is_current).cloned().or_else(|| cached?.value());
        Ok(known.inspect(|object| self.secrets.lock().learn(object)))
    }

    pub async fn fetch(&self, info: &KindInfo, id: &ObjectId) -> Result<Option<Value>, Problem> {
        Ok(self.revision.fetch(info, id).await?.inspect(|object| self.secrets.lock().learn(object)))
    }
}

impl Revision {
    pub async fn user_rules(&self, parent: &Parent) -> Result<UserRules, Problem> {
        let (policy, catalog) = (&self.policy, &self.cluster.catalog);
        let mut served = Vec::new();
        if UserRules::names_undeclared_kind(policy, parent) {
            let kinds = catalog.served().await.map_err(|error| unavailable("list the cluster's kinds", &error))?;
            served.extend(kinds.iter().map(|info| info.kind.clone()));
        }
        let rules = UserRules::read(policy, parent, &served);
        if !rules.invalid.is_empty() {
            // The field may be one that its CRD has only just gained.
            catalog.nudge();
        }
        Ok(rules)
    }

    pub async fn fetch(&self, info: &KindInfo, id: &ObjectId) -> Result<Option<Value>, Problem> {
        let fetched = self.cluster.fetch(info, id).await;
        fetched.map_err(|error| unavailable(&format!("read {id}"), &error))
    }
}

pub fn unavailable(action: &str, error: &ApiError) -> Problem {
    Reason::ApplyFailed.because(format!("cannot {action}: {error}")).retried()
}
