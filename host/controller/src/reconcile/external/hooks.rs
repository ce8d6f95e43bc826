//! Calls the four hooks that reach the service.

use std::time::Instant;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use trimtab_contract::Operation;
use trimtab_plan::external::{Description, Observation, OwnershipRecord, query, target};
use trimtab_plan::{GroupKind, ObjectId, Problem, Reason};

use crate::context::Context;
use crate::plugin::{Effect, External, Operated};
use crate::reporter::Reporter;

/// How a dry run names the resource of a parent.
pub fn resource_id(parent: &ObjectId) -> ObjectId {
    ObjectId { kind: GroupKind::new("", "External"), ..parent.clone() }
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub struct Hooks<'a> {
    pub context: &'a Context,
    pub description: &'a Description,
    /// The reason that the plugin gave for its last failure.
    pub failure_reason: Mutex<Option<String>>,
    /// The first request of the last observation, which tells where the resource is.
    pub address: Mutex<String>,
    plugin: &'a dyn External,
    reporter: &'a Reporter<'a>,
}

impl<'a> Hooks<'a> {
    pub fn new(context: &'a Context, plugin: &'a dyn External, reporter: &'a Reporter<'a>) -> Self {
        let description = plugin.description();
        Self { context, description, failure_reason: Mutex::default(), address: Mutex::default(), plugin, reporter }
    }

    pub async fn observe(
        &self,
        parent: &Value,
        claim: Option<&OwnershipRecord>,
        status: Option<&Value>,
    ) -> Result<Option<Observation>, Problem> {
        let target = target(self.context.policy(), parent, &query(self.description, parent, claim), status);
        let Operated { result, first_request, .. } = self.call(Operation::Observe(target.to_string())).await;
        *self.address.lock() = first_request;
        result?.map(|json| read("observe", "an object with a spec", &json)).transpose()
    }

    /// The claim, with where the last observation looked.
    pub fn located(&self, claim: OwnershipRecord) -> OwnershipRecord {
        let bound = &self.context.bound;
        let auths = bound.spec().endpoints().iter().map(|one| &one.auth);
        // The spec does not say whose AWS credentials a host has, so they count as this Reconciler's alone.
        let credentials = auths.filter_map(|auth| match &auth.bearer_token {
            Some(token) => Some(json!([token.namespace, token.name, token.key])),
            None => auth.aws_sig_v4.as_ref().map(|_| json!([bound.name(), bound.spec().resource.namespaces])),
        });
        claim.at(&self.address.lock(), &credentials.collect())
    }

    /// The status, and what the call may have changed.
    pub async fn create(&self, parent: &Value, spec: &Value) -> (Result<Option<Value>, Problem>, Effect) {
        let target = target(self.context.policy(), parent, spec, None);
        let Operated { result, effect, .. } = self.call(Operation::Create(target.to_string())).await;
        let status = result.and_then(|json| {
            read::<Option<Map<String, Value>>>("create", "an object or null", &json.unwrap_or_default())
        });
        (status.map(|status| status.map(Value::from)), effect)
    }

    pub async fn update(&self, parent: &Value, spec: &Value, observed: &Observation) -> Result<(), Problem> {
        let before = Value::from(observed.spec.clone()).to_string();
        self.call(Operation::Update(self.target(parent, spec, observed), before)).await.result.map(drop)
    }

    pub async fn delete(&self, parent: &Value, observed: &Observation) -> Result<(), Problem> {
        let target = self.target(parent, &observed.spec.clone().into(), observed);
        self.call(Operation::Delete(target)).await.result.map(drop)
    }

    fn target(&self, parent: &Value, spec: &Value, observed: &Observation) -> String {
        target(self.context.policy(), parent, spec, observed.status.clone().map(Value::from).as_ref()).to_string()
    }

    async fn call(&self, operation: Operation) -> Operated {
        let started = Instant::now();
        let mut operated = self.plugin.operate(operation, self.context).await;
        self.reporter.plugin_returned(started, std::mem::take(&mut operated.logs));
        if let Some(reason) = operated.failure_reason.take() {
            *self.failure_reason.lock() = Some(reason);
        }
        operated
    }
}

fn read<T: DeserializeOwned>(hook: &str, shape: &str, json: &str) -> Result<T, Problem> {
    serde_json::from_str(json)
        .map_err(|_| Reason::OutputRefused.because(format!("what {hook} returned is not {shape}")))
}
