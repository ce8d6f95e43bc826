//! One object of the output, with the means to plan it and to write it.

use serde_json::Value;
use trimtab_cluster::{ApiError, Response, Url, WriteRequest};
use trimtab_plan::{
    Desired, Fight, KindInfo, ObjectId, Observed, Plan, Problem, Reason, UserRules, former_parent, plan_dependent,
};

use super::delete::Deleter;
use super::parent::ParentClient;
use super::schedule::Schedule;
use super::sender::Sender;
use super::settling::Settling;
use super::stashes::Stashes;
use crate::context::Context;
use crate::reporter::{EventReason, Reporter};
use crate::writer::ObjectWrite;

/// What the writes to all of a parent's dependents share.
#[derive(Clone, Copy)]
pub struct Clients<'a> {
    pub context: &'a Context,
    pub sender: &'a Sender<'a>,
    pub reporter: &'a Reporter<'a>,
    pub schedule: &'a Schedule,
    pub parent: &'a ParentClient<'a>,
    pub deleter: &'a Deleter<'a>,
    pub stashes: &'a Stashes<'a>,
    pub settling: &'a Settling<'a>,
}

impl Clients<'_> {
    /// Reports a fight, and fails while the next repair has to wait.
    pub fn damp(&self, shown: &str, fight: Option<Fight>) -> Result<(), Problem> {
        let Some(fight) = fight else { return Ok(()) };
        let message = format!("{shown} {}; repairs are slowed down", fight.complaint);
        self.reporter.warn(EventReason::FieldFight, message.clone());
        if fight.pause.is_zero() {
            return Ok(());
        }
        self.schedule.after(fight.pause);
        Err(Reason::Waiting.because(message))
    }
}

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub clients: &'a Clients<'a>,
    pub desired: &'a Desired,
    pub info: &'a KindInfo,
    pub users: &'a UserRules,
}

impl Target<'_> {
    pub fn plan(&self, observed: Observed<'_>) -> Plan {
        let context = self.clients.context;
        let observed = Observed { draws_on_secrets: context.draws_on_secrets(), ..observed };
        plan_dependent(context.policy(), &context.parent, self.users, self.desired, observed)
    }

    pub async fn send(&self, live: Option<&Value>, request: WriteRequest<'_>) -> Result<Response, ApiError> {
        self.clients.sender.send(ObjectWrite::new(self.info, &self.desired.id, live, request)).await
    }

    /// Whether this is a dry run that may ask the server what only that knows, as `diff` does. A trial may not.
    pub fn foresees(&self) -> bool {
        self.clients.reporter.wants_every_field() && !self.clients.context.bound.cluster.api.is_offline()
    }

    /// Sends a request that the server only checks.
    pub async fn check(&self, live: &Value, request: WriteRequest<'_>) -> Result<Response, ApiError> {
        if !(self.foresees() && request.is_dry_run()) {
            return self.send(Some(live), request).await;
        }
        let (bound, id) = (&self.clients.context.bound, &self.desired.id);
        bound.cluster.api.write(Url::object(self.info, &id.namespace, &id.name), &bound.policy.manager, request).await
    }

    pub async fn fetch(&self) -> Result<Option<Value>, Problem> {
        self.clients.context.fetch(self.info, &self.desired.id).await
    }

    /// Whether the object could be adopted but for another parent, and the server says that that one is gone.
    pub async fn is_abandoned(&self, live: &Value) -> bool {
        match former_parent(&self.desired.kind, &self.clients.context.parent, live) {
            Some(former) => Box::pin(self.is_gone(&former)).await.unwrap_or(false),
            None => false,
        }
    }

    async fn is_gone(&self, parent: &ObjectId) -> Result<bool, ApiError> {
        let (cluster, own) = (&self.clients.context.bound.cluster, &self.clients.context.policy().parent.info);
        let url = |info| Url::object(info, &parent.namespace, &parent.name);
        if parent.kind == own.kind {
            return cluster.api.is_missing(&url(own)).await;
        }
        match cluster.discovery.served_now(&parent.kind).await? {
            Some(info) => cluster.api.is_missing(&url(&info)).await,
            None => Ok(!cluster.is_defined(&parent.kind).await?),
        }
    }

    pub fn failure(&self, error: ApiError, live: Option<&Value>) -> Problem {
        self.clients.context.write_failure(&self.desired.shown, error, live)
    }
}
