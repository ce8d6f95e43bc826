//! Finds out whether a Service would be taken, before those that hold its node ports or its address are deleted.
//!
//! The server refuses a port that is in use before it asks admission, also in a dry run. So the holders give up their
//! ports for the time of one dry run.

use serde_json::Value;
use trimtab_cluster::{ApiError, WriteRequest};
use trimtab_plan::{
    Action, Allocations, KindInfo, Object, ObjectId, Observed, Problem, Reason, cluster_ips, is_removable, ports_aside,
};

use super::replace::{is_in_quota, plan_replacement, require_free_addresses};
use super::target::{Clients, Target};
use crate::fingerprint::{self, fingerprint};
use crate::writer::ObjectWrite;

pub struct Handover<'a> {
    pub target: Target<'a>,
    /// Those that are to be deleted for it.
    pub holders: Vec<&'a Value>,
    live: Option<Value>,
    body: Value,
    /// The body is that of a new object, which replaces `live` if there is one.
    creates: bool,
}

impl<'a> Handover<'a> {
    /// `None` if no write is planned.
    pub fn new(target: Target<'a>, live: Option<Value>, holders: Vec<&'a Value>) -> Option<Self> {
        let (desired, parent) = (target.desired, &target.clients.context.parent);
        // Only a replacement can change the address.
        let moves = !Allocations::of(holders.iter().copied()).ips.is_disjoint(&cluster_ips(&desired.object));
        let replaced = live
            .as_ref()
            .filter(|live| moves && desired.may_be_recreated() && desired.why_irreplaceable(parent, live).is_none());
        let plan = match replaced {
            Some(old) => plan_replacement(&target, old),
            None => target.plan(Observed { live: live.as_ref(), ..Observed::default() }),
        };
        let creates = matches!(plan.action, Action::Create(_));
        let (Action::Create(write) | Action::Update(write)) = plan.action else { return None };
        Some(Self { target, holders, live, body: write.unconditional().body, creates })
    }

    /// For an object that is in the way of its own replacement.
    pub fn of_replacement(target: Target<'a>, old: &Value, body: Value) -> Self {
        Self { target, holders: Vec::new(), live: Some(old.clone()), body, creates: true }
    }

    fn leaving(&self) -> impl Iterator<Item = &Value> {
        self.holders.iter().copied().chain(self.live.as_ref().filter(|_| self.creates))
    }

    /// Whether the server has nothing against it but, perhaps, the holders' ports.
    pub async fn is_promising(&self) -> bool {
        let known = Allocations::of(self.holders.iter().copied().chain(&self.live));
        Allocations::of([&self.target.desired.object]).are_in_range_besides(&known)
            && self.try_without_ports().await.is_ok()
            && require_free_addresses(&self.target, &known.ips).await.is_ok()
    }

    pub async fn try_without_ports(&self) -> Result<(), ApiError> {
        let body = Allocations::of(self.leaving()).without_ports(self.body.clone());
        self.judge(self.target.send(self.updated(), self.request(&body)).await.map(drop), &body)
    }

    /// That disturbs the holders, so `last` keeps the answer for as long as the question is the same.
    pub async fn try_with_ports(&self, last: &mut Option<(u64, Result<(), Problem>)>) -> Result<(), Problem> {
        let (Target { clients, desired, info, .. }, wanted) = (self.target, Allocations::of([&self.body]).ports);
        let holders =
            Vec::from_iter(self.leaving().filter(|live| !Allocations::of([*live]).ports.is_disjoint(&wanted)));
        let question =
            fingerprint((fingerprint::of_fields(&self.body), Vec::from_iter(holders.iter().map(|live| live.uid()))));
        if let Some((_, answer)) = last.as_ref().filter(|(asked, _)| *asked == question) {
            return answer.clone();
        }
        if holders.is_empty() {
            return Ok(());
        }
        let (mut aside, mut freed) = (Vec::new(), Ok(()));
        for holder in holders {
            match self.free(holder).await {
                Ok(moved) => aside.push((holder, moved)),
                Err(error) => {
                    let action = format!("{} cannot give its node port to {}", shown(clients, holder), desired.shown);
                    freed = Err(clients.context.write_failure(&action, error, None).retried());
                    break;
                }
            }
        }
        // Past the sender, which may know a refusal from when the port was in use.
        let write = ObjectWrite::new(info, &desired.id, self.updated(), self.request(&self.body));
        let tried = match freed {
            Ok(()) => Ok(self.judge(clients.sender.writer.send(write).await.map(drop), &self.body)),
            Err(problem) => Err(problem),
        };
        for (holder, moved) in aside {
            // After a failure the next reconcile does it, and reports.
            match restore(clients, info, &moved).await {
                Ok(back) => drop(patch(clients, info, &back, &ports_aside::restore_managers(&back, holder)).await),
                Err(_) => clients.schedule.again_if(true),
            }
        }
        let answer = match tried? {
            Err(error) if !matches!(error.code(), Some(400 | 403 | 422)) => {
                return Err(self.target.failure(error, None).retried());
            }
            tried => tried.map_err(|error| {
                let message = self.target.failure(error, None).message;
                Reason::ApplyFailed
                    .because(format!("{message} (its node port stays where it is until its declaration changes)"))
            }),
        };
        last.insert((question, answer)).1.clone()
    }

    async fn free(&self, holder: &Value) -> Result<Value, ApiError> {
        let (Target { clients, info, .. }, id) = (self.target, ObjectId::of(holder));
        // A rule against the port may cover updates too, and the holder would not get it back.
        let rehearsal = ports_aside::rehearsal(holder);
        clients.sender.send(ObjectWrite::new(info, &id, Some(holder), WriteRequest::TryJsonPatch(&rehearsal))).await?;
        patch(clients, info, holder, &ports_aside::free(holder, &Allocations::of([&self.body]).ports)).await
    }

    fn updated(&self) -> Option<&Value> {
        self.live.as_ref().filter(|_| !self.creates)
    }

    fn request<'b>(&self, body: &'b Value) -> WriteRequest<'b> {
        if self.creates { WriteRequest::Create { body, dry_run: true } } else { WriteRequest::TryApply(body) }
    }

    /// The name and the quota are free once the others are gone.
    fn judge(&self, tried: Result<(), ApiError>, body: &Value) -> Result<(), ApiError> {
        match tried {
            Err(ApiError::Refused(refusal))
                if self.creates
                    && ((self.live.is_some() && refusal.reason == "AlreadyExists")
                        || self.leaving().any(|old| is_in_quota(&self.target, &refusal, old, body))) =>
            {
                Ok(())
            }
            tried => tried,
        }
    }
}

/// Gives back the ports that a crash or a failure has left aside.
pub async fn restore_ports(clients: &Clients<'_>) -> Vec<Problem> {
    let (context, mut problems) = (clients.context, Vec::new());
    for (id, live) in context.live.iter().filter(|(id, _)| id.kind.is("", "Service") && clients.sender.writer.is_live())
    {
        if ports_aside::restore(live).is_some()
            && !live.is_terminating()
            && is_removable(context.policy(), &context.parent, live).is_some()
            && let Some(watches) = context.bound.dependents_of(&id.kind)
        {
            let action = format!("giving {} its node ports back", shown(clients, live));
            match Box::pin(restore(clients, &watches.info, live)).await {
                // What this reconcile knows of it is out of date.
                Ok(_) => clients.schedule.again_if(true),
                Err(error) => problems.push(context.write_failure(&action, error, None).retried()),
            }
        }
    }
    problems
}

async fn restore(clients: &Clients<'_>, info: &KindInfo, aside: &Value) -> Result<Value, ApiError> {
    let Some(undo) = ports_aside::restore(aside) else { return Ok(aside.clone()) };
    patch(clients, info, aside, &undo).await
}

async fn patch(clients: &Clients<'_>, info: &KindInfo, live: &Value, patch: &Value) -> Result<Value, ApiError> {
    let id = ObjectId::of(live);
    clients.sender.send(ObjectWrite::new(info, &id, Some(live), WriteRequest::MergePatch(patch))).await?.object()
}

fn shown(clients: &Clients<'_>, live: &Value) -> String {
    ObjectId::of(live).shown_to(&clients.context.parent.id)
}
