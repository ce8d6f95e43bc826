//! A parent and its dependents, as one reconcile found them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tracing::Span;
use trimtab_cluster::{ApiError, Key, WatchSet};
use trimtab_contract::Level;
use trimtab_plan::text::{self, Redactor};
use trimtab_plan::{
    DeletionPolicy, GroupKind, KindInfo, Object, ObjectId, Parent, Policy, Problem, Propagation, Reason,
    ReferenceWrites, annotations, instructed_policies, marks, stash,
};

use super::interests::{Interest, Interests};
use super::read_log::{Read, ReadLog};
use super::requests::Requests;
use crate::bound_spec::BoundSpec;
use crate::problems::unavailable;
use crate::write_errors::WriteErrors;

const MAX_MESSAGE_BYTES: usize = 2048;

pub struct Context {
    pub bound: Arc<BoundSpec>,
    pub parent: Parent,
    /// The dependents that have the parent's marks, or had them until lately. Any may be
    /// [cut](trimtab_cluster::is_cut).
    pub live: BTreeMap<ObjectId, Value>,
    pub(crate) secrets: Mutex<Redactor>,
    /// The kinds of dependent that the plugin has read.
    pub(crate) kinds_read: Mutex<HashSet<GroupKind>>,
    pub(crate) reads: ReadLog,
    pub requests: Requests,
    /// The deletion policies that the output asks for, whether or not it is admitted.
    pub(crate) instructed: Mutex<Option<BTreeMap<ObjectId, DeletionPolicy>>>,
    /// The patches and evictions of the output, once it is admitted.
    pub(crate) reference_writes: Mutex<ReferenceWrites>,
    /// They come from the parent's memory, and go back there.
    pub(crate) write_errors: Mutex<WriteErrors>,
    /// That of the reconcile, if it is traced. A plugin's calls to the host come from other threads.
    pub span: Span,
    /// Absent where no change causes another call.
    interests: Option<Arc<Mutex<Interests>>>,
}

impl Context {
    /// For a call outside any reconcile, such as that of an admission hook.
    pub fn of(bound: Arc<BoundSpec>, parent: Value) -> Arc<Self> {
        Self::new(bound, parent, Vec::new(), None)
    }

    /// `unwatched` are objects that no watch reports, just read from the server.
    pub(crate) fn new(
        bound: Arc<BoundSpec>,
        parent: Value,
        unwatched: Vec<Value>,
        interests: Option<Arc<Mutex<Interests>>>,
    ) -> Arc<Self> {
        let parent = Parent::new(parent);
        let mark = parent.id.mark();
        let sharing = marks::sharing_manager(bound.name(), &parent.id);
        // Before the shared objects are read, so that no change falls between the two.
        for (watches, interests) in bound.dependents.iter().filter_map(|watches| Some((watches, interests.as_ref()?))) {
            for shared in watches.of_parent(&sharing) {
                interests.lock().add(&Key::of(&parent.id), Interest::Named(shared.key.id(&watches.info)));
            }
        }
        let marked =
            bound.dependents.iter().flat_map(|watches| [&mark, &sharing].map(|key| watches.of_parent(key))).flatten();
        let marked = marked
            .filter(|cached| cached.reconciler() == Some(bound.name()))
            .filter_map(|cached| cached.value_or_cut());
        let live: BTreeMap<_, _> = marked
            .chain(unwatched)
            .filter(|object| !stash::is_stash(object))
            .map(|object| (ObjectId::of(&object), object))
            .collect();
        let mut secrets = Redactor::default();
        live.values().chain([&parent.object]).for_each(|object| secrets.learn(object));
        Arc::new(Self {
            bound,
            parent,
            live,
            secrets: secrets.into(),
            kinds_read: Mutex::default(),
            reads: ReadLog::default(),
            requests: Requests::default(),
            instructed: Mutex::default(),
            reference_writes: Mutex::default(),
            write_errors: Mutex::default(),
            span: Span::current(),
            interests,
        })
    }

    pub fn policy(&self) -> &Policy {
        &self.bound.policy
    }

    /// Whether the parent's deletion leaves its dependents. One of unknown kind does.
    pub fn keeps_dependents(&self) -> bool {
        let parent = &self.parent.object;
        annotations::retains(parent)
            || (parent.is_terminating() && self.policy().propagation(parent) != Propagation::Cascade)
    }

    /// Whether the plugin has had Secrets within its reach.
    pub(crate) fn draws_on_secrets(&self) -> bool {
        self.parent.id.kind.is_secret()
            || self.bound.spec().endpoints().iter().any(|endpoint| self.bound.spec().is_sensitive(endpoint))
            || self.kinds_read.lock().iter().any(GroupKind::is_secret)
            || self.bound.spec().references.iter().any(|one| GroupKind::new(&one.api_version, &one.kind).is_secret())
    }

    /// What the plugin has been told so far, besides the parent and its dependents.
    pub fn reads(&self) -> Vec<Read> {
        self.reads.all()
    }

    /// Lets the caller add to what is hidden.
    pub fn learn_secrets(&self, learn: impl FnOnce(&mut Redactor)) {
        learn(&mut self.secrets.lock());
    }

    pub fn hide_secrets(&self, text: &str) -> String {
        self.secrets.lock().hide(text)
    }

    /// A plugin's text as one bounded line without Secret values.
    pub fn sanitize(&self, text: &str) -> String {
        text::line(&self.hide_secrets(text), MAX_MESSAGE_BYTES)
    }

    /// As the plugin reads them.
    pub fn show_write_errors(&self) -> Value {
        self.write_errors.lock().show()
    }

    pub(crate) fn note_write(&self, id: &ObjectId, declared: &Value, problem: Option<&Problem>) {
        // The next call may not read the Secret that a message quotes.
        let hidden = problem.map(|problem| Problem { message: self.sanitize(&problem.message), ..*problem });
        self.write_errors.lock().note(id, declared, hidden.as_ref());
    }

    pub fn log(&self, level: Level, message: &str) {
        let (reconciler, parent) = (self.bound.name(), Key::of(&self.parent.id));
        crate::at_level!(level, reconciler, %parent, "{message}");
    }

    /// Keeps an output's instructions to retain objects, which count even if the output is refused.
    pub fn note_instructions(&self, objects: &[Value]) {
        *self.instructed.lock() =
            Some(instructed_policies(self.policy(), &self.parent, objects)).filter(|all| !all.is_empty());
    }

    /// Reads an object from the server.
    pub async fn fetch(&self, info: &KindInfo, id: &ObjectId) -> Result<Option<Value>, Problem> {
        Ok(self.bound.fetch(info, id).await?.inspect(|object| self.secrets.lock().learn(object)))
    }

    /// Why this parent's dependents of a kind are not all known.
    pub(crate) fn watch_failure(&self, watches: &WatchSet) -> Option<ApiError> {
        watches.failure(self.dependents_namespace(watches))
    }

    /// The same for any kind that is served.
    pub(crate) fn watch_error(&self) -> Option<Problem> {
        self.bound.dependents.iter().find_map(|watches| {
            let error = self.watch_failure(watches).filter(|error| error.code() != Some(404))?;
            Some(unavailable(&format!("watch {}", watches.info.kind), &error))
        })
    }

    /// The namespace of the dependents of a kind, if they can be in only one.
    pub(crate) fn dependents_namespace(&self, watches: &WatchSet) -> Option<&str> {
        let elsewhere =
            self.policy().dependent(&watches.info.kind).is_some_and(|kind| kind.options.namespaces.is_some());
        self.parent.own_namespace().filter(|_| !elsewhere && watches.info.namespaced)
    }

    /// A failed write as a problem without Secret values.
    pub(crate) fn write_failure(&self, shown: &str, error: ApiError, live: Option<&Value>) -> Problem {
        let ApiError::Refused(mut status) = error else {
            return Reason::ApplyFailed.because(format!("{shown}: {error}")).retried();
        };
        for message in status.causes.iter_mut().map(|cause| &mut cause.message).chain([&mut status.message]) {
            *message = self.hide_secrets(message);
        }
        status.problem(shown, &self.policy().manager, live)
    }

    /// A change to this object causes another reconcile.
    pub(crate) fn follow(&self, id: &ObjectId) {
        self.track(Interest::Named(id.clone()));
    }

    /// `None` at the start of a reconcile, and the parent's intent at its end.
    pub(crate) fn note_heard(&self, intent: Option<u64>) {
        if let Some(interests) =
            self.interests.as_ref().filter(|_| self.policy().dependents.iter().any(|kind| kind.options.shared))
        {
            let (heard, key) = (&mut interests.lock().heard, Key::of(&self.parent.id));
            if intent.is_none() || heard.contains_key(&key) {
                heard.insert(key, intent);
            }
        }
    }

    /// The parent wants a shared object, and could not take its share.
    pub(crate) fn note_unheard(&self) {
        self.interests.iter().for_each(|interests| _ = interests.lock().heard.remove(&Key::of(&self.parent.id)));
    }

    /// Whether a parent has been reconciled for this intent, if this host keeps track of that.
    pub(crate) fn was_heard(&self, parent: &Key, intent: u64) -> Option<bool> {
        let interests =
            self.interests.as_ref().filter(|_| self.policy().dependents.iter().any(|kind| kind.options.shared))?;
        Some(interests.lock().heard.get(parent) == Some(&Some(intent)))
    }

    pub(super) fn track(&self, interest: Interest) {
        if let Some(interests) = &self.interests {
            interests.lock().add(&Key::of(&self.parent.id), interest);
        }
    }
}
