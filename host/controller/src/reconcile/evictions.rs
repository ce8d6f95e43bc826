//! Evicts pods through the Eviction API, so that their disruption budgets hold.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::{ApiError, Key, WriteRequest};
use trimtab_plan::{Eviction, Object, ObjectId, Problem, Reason, text};

use super::target::Clients;
use crate::preview::{Intent, PreviewedObject};
use crate::writer::ObjectWrite;

/// No watch tells when a budget has room again. `kubectl drain` waits as long.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Evictor<'a> {
    pub clients: Clients<'a>,
    /// The pods that this parent has evicted, with their UIDs, until they are gone.
    pub evicted: &'a Mutex<Vec<(Key, String)>>,
}

impl Evictor<'_> {
    /// The pods that are still to go.
    pub async fn due(&self, evictions: &[Eviction]) -> Result<Vec<Value>, Problem> {
        let (context, mut pods) = (self.clients.context, Vec::new());
        let Some(kind) = context.policy().references.iter().find(|kind| kind.evictable) else { return Ok(pods) };
        let read = context.versions_read(&kind.rules.kind).len().max(evictions.len());
        context.bound.evictable.lock().insert(Key::of(&context.parent.id), read);
        let watches = || context.policy().references.iter().filter_map(|kind| context.watches_of(kind));
        let exists = |key, uid: &str| watches().any(|pods| pods.get(key).is_some_and(|pod| *pod.uid == *uid));
        let earlier = std::mem::take(&mut *self.evicted.lock());
        self.evicted.lock().extend(earlier.iter().filter(|(key, uid)| exists(key, uid)).cloned());
        for Eviction { id, uid, kind, .. } in evictions {
            let pod = context.reference(kind, id, false).await?.filter(|pod| pod.uid() == uid && !pod.is_terminating());
            if pod.is_none() {
                self.show(id, Intent::Keep("the pod to evict is gone or terminating".into()));
            }
            pods.extend(pod);
        }
        Ok(pods)
    }

    /// Whether it is one pod, and each that the parent has evicted before is gone. The brake does not count that.
    pub fn is_rolling(&self, pods: &[Value]) -> bool {
        matches!(pods, [pod] if self.evicted.lock().iter().all(|(_, uid)| uid == pod.uid()))
    }

    /// Shows in a preview that they wait.
    pub fn put_off(&self, pods: &[Value]) {
        let problem = Reason::Waiting.because("it is evicted once all else in the output is written");
        pods.iter().for_each(|pod| self.show(&ObjectId::of(pod), Intent::Blocked(problem.clone())));
    }

    pub async fn evict_all(&self, mut pods: Vec<&Value>) -> Vec<Problem> {
        let mut problems = Vec::from_iter(self.clients.deleter.confirmer.confirm(&mut pods).await.err());
        for pod in pods {
            let problem = self.evict(pod).await.err();
            self.clients.context.note_write(&ObjectId::of(pod), &Value::Null, problem.as_ref());
            problems.extend(problem);
        }
        problems
    }

    async fn evict(&self, pod: &Value) -> Result<(), Problem> {
        let (Clients { context, sender, reporter, schedule, .. }, id) = (self.clients, &ObjectId::of(pod));
        let mut kinds = context.policy().references.iter().filter(|kind| kind.evictable);
        let Some(info) = kinds.find_map(|kind| kind.rules.info.as_ref()) else { return Ok(()) };
        let shown = id.shown_to(&context.parent.id);
        let write = ObjectWrite::new(info, id, Some(pod), WriteRequest::Evict(pod));
        match sender.send(ObjectWrite { subresource: "eviction", ..write }).await {
            Ok(_) => {
                self.evicted.lock().push((Key::of(id), pod.uid().into()));
                self.show(id, Intent::Evict);
                reporter.log_step(&format!("evicted {shown}"));
                Ok(())
            }
            Err(error) if error.is_not_found() => Ok(()),
            Err(ApiError::Refused(refusal)) if refusal.code == 429 => {
                schedule.after(LONGEST_PAUSE);
                let why = text::line(refusal.causes.first().map_or(&refusal.message, |cause| &cause.message), 700);
                Err(Reason::Waiting
                    .because(format!("{shown} is not evicted yet: {}", context.sanitize(&why)))
                    .retried())
            }
            // Another pod has the name, or the budget kept changing. The next call sees which.
            Err(error) if error.is_conflict() => {
                Err(Reason::Waiting.because(format!("{shown} or its budget changed under the eviction")).retried())
            }
            Err(error) => Err(context.write_failure(&format!("evicting {shown}"), error, None).retried()),
        }
    }

    fn show(&self, id: &ObjectId, intent: Intent) {
        self.clients.reporter.detail(|details| details.references.push(PreviewedObject::new(id, intent)));
    }
}
