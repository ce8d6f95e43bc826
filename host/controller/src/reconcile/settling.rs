//! Finds out whether the output has moved and what could explain that, and names and slows one that never settles.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trimtab_cluster::{Cached, Stamp};
use trimtab_plan::{GroupKind, Moves, News, Object, ObjectId, Path, Reason, text};

use super::parent::ParentClient;
use super::parent_fields::FieldWriter;
use super::schedule::Schedule;
use super::sender::Sender;
use crate::context::{Context, Read};
use crate::fingerprint::{self, fingerprint};
use crate::queue::FIRST_RETRY;
use crate::report::Progress;
use crate::reporter::EventReason;

/// What the last reconcile left behind, its own writes included.
#[derive(Default)]
pub struct SettlingMemory {
    pub parent: Option<Stamp>,
    /// Sorted.
    dependents: Box<[Stamp]>,
    references: u64,
    parent_fields: u64,
    /// When the plugin or the Reconciler wants the next call.
    due: Option<Instant>,
    /// The plugin had read what was then written.
    echoes: bool,
    moves: Moves,
    /// Kept for the whole loop, since a message that moved would feed it.
    message: Option<String>,
}

pub struct Settling<'a> {
    context: &'a Context,
    memory: &'a Mutex<SettlingMemory>,
    started: Instant,
    moved: Mutex<Moved>,
}

#[derive(Default)]
struct Moved {
    any: bool,
    updated: Vec<ObjectId>,
    /// Only near a loop, since finding them takes another plan.
    fields: Vec<String>,
}

/// What the call read as references.
#[derive(Default)]
struct References {
    /// Of all but the parent and its dependents, and of the answers of endpoints.
    fingerprint: u64,
    /// The kinds in which it found those.
    own_kinds: HashSet<GroupKind>,
}

impl<'a> Settling<'a> {
    pub fn new(context: &'a Context, memory: &'a Mutex<SettlingMemory>) -> Self {
        Self { context, memory, started: Instant::now(), moved: Mutex::default() }
    }

    /// A dependent was written because its output has changed.
    pub fn note_update(&self, id: &ObjectId, shown: &str, paths: impl FnOnce() -> Vec<Path>) {
        self.moved.lock().updated.push(id.clone());
        self.note(|| paths().iter().map(|path| format!("{shown} {path}")).collect());
    }

    /// An object was created that the last output did not have.
    pub fn note_newcomer(&self, id: &ObjectId) {
        self.note(|| vec![format!("metadata.name of a {}", id.kind.kind)]);
    }

    fn note(&self, fields: impl FnOnce() -> Vec<String>) {
        let is_near_a_loop = self.memory.lock().moves.is_near_a_loop(self.started);
        let (fields, mut moved) = (is_near_a_loop.then(fields), self.moved.lock());
        // A change in what is ignored moves nothing.
        moved.any |= fields.as_ref().is_none_or(|fields| !fields.is_empty());
        moved.fields.extend(fields.into_iter().flatten());
    }

    /// Call it between the writes to the dependents and those to the parent. No write is held back, since the plugin
    /// may count on it. The next call is.
    pub fn judge(&self, parent: &ParentClient<'_>, progress: &mut Progress) {
        if let Some(fields) = progress.parent.fields().map(fingerprint::of_fields)
            && std::mem::replace(&mut self.memory.lock().parent_fields, fields) != fields
        {
            let moving = || FieldWriter::of(parent).moving_fields(progress);
            self.note(|| moving().iter().map(|path| format!("the parent's {path}")).collect());
        }
        let (Moved { any, updated, mut fields }, memory) =
            (std::mem::take(&mut *self.moved.lock()), &mut *self.memory.lock());
        let (references, before) = (self.references(), &memory.dependents);
        let changed = self.context.live.iter().filter(|(_, live)| before.binary_search(&Stamp::of(live)).is_err());
        let changed = Vec::from_iter(changed.map(|(id, _)| id));
        let mut read = self.context.kinds_read.lock().clone();
        read.extend(references.own_kinds.iter().cloned());
        let has_lost_one = self.context.live.len() < before.len();
        let news = News {
            input: memory.parent != Some(Stamp::of(&self.context.parent.object))
                || memory.references != references.fingerprint
                || (has_lost_one && !read.is_empty()),
            clock: memory.due.is_some_and(|due| due <= self.started),
            is_provoked: memory.echoes || has_lost_one || !changed.is_empty(),
            dependents: changed.into_iter().filter(|id| read.contains(&id.kind)).cloned().collect(),
        };
        (memory.references, memory.echoes) = (references.fingerprint, any && !references.own_kinds.is_empty());
        let Some(pause) = memory.moves.record(&news, any, updated, self.started) else { return memory.message = None };

        let message = memory.message.get_or_insert_with(|| {
            fields.sort();
            fields.dedup();
            let fields = self.context.sanitize(&text::first_few(fields, ", "));
            format!("the output never settles, so calls are slowed down; it keeps changing {fields}")
        });
        parent.reporter.warn(EventReason::Unsettled, message.clone());
        progress.summary.problems.push(Reason::Waiting.because(&**message));
        parent.schedule.damp(pause);
    }

    fn references(&self) -> References {
        let (parent, mut references) = (&self.context.parent, References::default());
        references.fingerprint = self.context.requests.sent().map_or(0, |sent| sent.answers);
        let mark = parent.id.mark();
        let is_own = |object: &Cached| {
            *object.uid == *parent.object.uid()
                || (object.parent.as_deref() == Some(&mark) && object.reconciler() == Some(self.context.bound.name()))
        };
        for read in self.context.reads.all() {
            if let Read::Served(Ok(offer)) = &read {
                references.fingerprint = references.fingerprint.wrapping_add(fingerprint(offer));
            }
            let Read::Reference { watches, answer: Ok(listed), .. } = read else { continue };
            for object in &listed.objects {
                if is_own(object) {
                    references.own_kinds.insert(watches.info.kind.clone());
                } else {
                    references.fingerprint = references.fingerprint.wrapping_add(fingerprint(object.stamp));
                }
            }
        }
        references
    }

    /// Call it after the last write.
    pub fn finish(self, sender: &Sender<'_>, schedule: &Schedule, progress: &Progress) {
        let (context, memory) = (self.context, &mut *self.memory.lock());
        let (parent, dependents) = sender.versions_left();
        (memory.parent, memory.dependents) = (Some(parent), dependents.into());
        memory.dependents.sort_unstable();
        memory.echoes |= schedule.goes_again();
        // Jitter may bring a resync or a retry a little early.
        let resync = context.bound.spec().resync_period().map(|period| period.mul_f64(0.9));
        let asked = [schedule.asked_for(), resync, progress.followup.retry.then_some(FIRST_RETRY / 2)];
        memory.due = asked.into_iter().flatten().min().and_then(|delay: Duration| Instant::now().checked_add(delay));
    }
}
