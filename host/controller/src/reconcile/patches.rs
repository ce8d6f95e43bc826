//! Applies an output's patches to objects that the parent does not own, and withdraws those that have left it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use trimtab_cluster::{Lookup, WatchSet};
use trimtab_plan::{
    ApplyOrder, Object, ObjectId, Patch, Problem, Propagation, ReferenceKind, Summary, annotations, text,
};

use super::patch_loop::PatchLoop;
use super::target::Clients;
use crate::memory::PatchedObject;
use crate::preview::{Intent, PreviewedObject};
use crate::problems::unavailable;
use crate::reporter::EventReason;

type Patched = BTreeMap<ObjectId, Arc<ReferenceKind>>;

#[derive(Clone, Copy)]
pub struct Patcher<'a> {
    pub clients: Clients<'a>,
    pub memory: &'a Mutex<HashMap<ObjectId, PatchedObject>>,
}

impl Patcher<'_> {
    /// Withdrawals go first, then the patches one after another, and none after one that fails. So a value that moves
    /// from one object to another is never on both. Returns whether all are in place.
    pub async fn apply(&self, patches: &[Patch], order: &ApplyOrder<'_>, summary: &mut Summary) -> bool {
        let context = self.clients.context;
        self.tell_of_abandoned();
        if self.writable().next().is_none() {
            return true;
        }
        let (policy, parent) = (context.policy(), &context.parent.object);
        let is_left_behind = parent.is_terminating()
            && (policy.propagation(parent) != Propagation::Cascade || annotations::retains(parent));
        // Without the finalizer it has no patches.
        let mut stopped = self.watch_error().filter(|_| policy.holds(parent));
        let wanted = HashSet::<_>::from_iter(patches.iter().map(|patch| &patch.id));
        let left = self.known().into_iter().filter(|(id, _)| !is_left_behind && !wanted.contains(id));
        let withdrawals = Vec::from_iter(left.map(|(id, kind)| Patch::withdrawal(id, &context.parent.id, kind)));
        let read = Mutex::default();
        for patch in withdrawals.iter().chain(patches) {
            tokio::task::coop::consume_budget().await;
            stopped = stopped.or_else(|| order.wait_for(&patch.id, &patch.shown, &patch.after));
            match &stopped {
                Some(problem) => self.clients.reporter.detail(|details| {
                    details.references.push(PreviewedObject::new(&patch.id, Intent::Blocked(problem.clone())));
                }),
                None => stopped = PatchLoop::new(self, patch, &read).converge(false, summary).await.err(),
            }
        }
        let is_done = stopped.is_none();
        summary.problems.extend(stopped);
        is_done
    }

    /// Ends every patch of a parent that goes. If it `keeps` them, their values stay.
    pub async fn end_all(&self, keeps: bool) -> Vec<Problem> {
        let mut problems = Vec::from_iter(self.look_on_server().await.err());
        let (parent, read) = (&self.clients.context.parent.id, Mutex::default());
        for (id, kind) in self.known() {
            let patch = Patch::withdrawal(id, parent, kind);
            problems.extend(PatchLoop::new(self, &patch, &read).converge(keeps, &mut Summary::default()).await.err());
        }
        problems
    }

    /// Whether a patch may be left, so that the parent has to keep the finalizer that it has.
    pub async fn need_finalizer(&self) -> Result<bool, Problem> {
        let Clients { context, parent, schedule, .. } = self.clients;
        if self.writable().next().is_none() || !parent.with_latest(|live| context.policy().holds(live)) {
            return Ok(false);
        }
        let is_left = self.look_on_server().await?;
        schedule.again_if(is_left);
        Ok(is_left)
    }

    /// The objects that have the parent's patch as far as this host knows.
    pub fn known(&self) -> Patched {
        let (manager, mut known) = (self.clients.context.parents_manager(), Patched::new());
        for (kind, watches) in self.writable() {
            let cached = watches.of_parent(&manager).into_iter().map(|object| object.key.id(&watches.info));
            let memory = self.memory.lock();
            let is_watched =
                |id: &&ObjectId| id.kind == watches.info.kind && watches.parts(Some(&id.namespace)).next().is_some();
            for id in cached.chain(memory.keys().filter(is_watched).cloned()) {
                known.entry(id).or_insert_with(|| kind.clone());
            }
        }
        known
    }

    /// Notes the patches that the server has, since a cache may be behind. Returns whether there are any.
    async fn look_on_server(&self) -> Result<bool, Problem> {
        let Clients { context, sender, .. } = self.clients;
        let (manager, mut has_found) = (context.parents_manager(), false);
        for (kind, watches) in self.writable().filter(|_| sender.writer.is_live()) {
            let is_local = watches.info.namespaced && kind.rules.options.namespaces.is_none();
            let namespace = context.parent.own_namespace().filter(|_| is_local).map(str::to_owned);
            let listed =
                watches.fetch(&context.bound.cluster.api, &Lookup { namespace, ..Lookup::default() }, false).await;
            let objects = match listed {
                Err(error) if error.code() == Some(404) => continue,
                listed => listed.map_err(|error| unavailable(&format!("list {}", watches.info.kind), &error))?.objects,
            };
            for object in objects.iter().filter(|object| object.parents_managers.iter().any(|one| **one == manager)) {
                self.memory.lock().entry(object.key.id(&watches.info)).or_default().is_in_doubt = true;
                has_found = true;
            }
        }
        Ok(has_found)
    }

    fn writable(&self) -> impl Iterator<Item = (&Arc<ReferenceKind>, &WatchSet)> {
        let context = self.clients.context;
        let kinds = context.policy().references.iter().filter(|kind| kind.is_writable());
        kinds.filter_map(|kind| Some((kind, context.watches_of(kind)?)))
    }

    /// A kind that cannot be watched may have patches to withdraw.
    fn watch_error(&self) -> Option<Problem> {
        self.writable().find_map(|(kind, watches)| {
            let own = self.clients.context.parent.own_namespace().filter(|_| kind.rules.options.namespaces.is_none());
            let error = watches.failure(own).filter(|error| error.code() != Some(404))?;
            Some(unavailable(&format!("watch {}", watches.info.kind), &error))
        })
    }

    /// Names the patches on objects that the Reconciler may now only read.
    pub fn tell_of_abandoned(&self) {
        let Clients { context, reporter, .. } = self.clients;
        for watches in context.bound.references.iter().flatten() {
            if self.writable().all(|(kind, _)| kind.rules.kind != watches.info.kind) {
                let patched = watches.of_parent(&context.parents_manager());
                let shown = patched.iter().map(|object| object.key.id(&watches.info).shown_to(&context.parent.id));
                let shown = text::first_few(shown, ", ");
                if !shown.is_empty() {
                    reporter.warn(EventReason::Kept, format!("the patch of {shown} stays: no reference is writable"));
                }
            }
        }
    }
}
