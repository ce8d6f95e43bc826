//! Calls the four hooks that may reach outside.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use trimtab_plan::external::{Claim, Description, Observation, query, target};
use trimtab_plan::{Problem, Reason};
use trimtab_sandbox::{Operation, Plugin, Reply};

use crate::controller::reads::View;
use crate::metrics::Metrics;
use crate::modules::{Code, Module};
use crate::outbound::{Effect, Session};

pub struct Hooks<'a> {
    pub description: &'a Description,
    /// The reason that the plugin gave for its last failure.
    pub failure_reason: Mutex<Option<String>>,
    /// The first request of the last observation, which tells where the resource is.
    pub address: Mutex<String>,
    view: &'a View,
    module: &'a Module,
    plugin: &'a Arc<Plugin>,
    /// Absent in a preview, which neither counts nor logs.
    metrics: Option<&'a Metrics>,
}

impl<'a> Hooks<'a> {
    /// `None` unless the module manages a resource outside the cluster.
    pub fn of(view: &'a View, module: &'a Module, metrics: Option<&'a Metrics>) -> Option<Self> {
        let Code::Component(plugin) = &module.code else { return None };
        Some(Self {
            description: module.description.as_ref()?,
            failure_reason: Mutex::default(),
            address: Mutex::default(),
            view,
            module,
            plugin,
            metrics,
        })
    }

    pub async fn observe(
        &self,
        parent: &Value,
        claim: Option<&Claim>,
        status: Option<&Value>,
    ) -> Result<Option<Observation>, Problem> {
        let target = target(&self.view.revision.policy, parent, &query(self.description, parent, claim), status);
        let (reply, session) = self.call(Operation::Observe(target.to_string())).await;
        *self.address.lock() = session.first_request();
        reply?.map(|json| read("observe", "an object with a spec", &json)).transpose()
    }

    /// The status, and what the call may have changed.
    pub async fn create(&self, parent: &Value, spec: &Value) -> (Result<Option<Value>, Problem>, Effect) {
        let target = target(&self.view.revision.policy, parent, spec, None);
        let (reply, session) = self.call(Operation::Create(target.to_string())).await;
        let status = reply.and_then(|json| {
            read::<Option<Map<String, Value>>>("create", "an object or null", &json.unwrap_or_default())
        });
        (status.map(|status| status.map(Value::from)), session.effect())
    }

    pub async fn update(&self, parent: &Value, spec: &Value, observed: &Observation) -> Result<(), Problem> {
        let before = Value::from(observed.spec.clone()).to_string();
        self.call(Operation::Update(self.target(parent, spec, observed), before)).await.0.map(drop)
    }

    pub async fn delete(&self, parent: &Value, observed: &Observation) -> Result<(), Problem> {
        self.call(Operation::Delete(self.target(parent, &observed.spec.clone().into(), observed))).await.0.map(drop)
    }

    fn target(&self, parent: &Value, spec: &Value, observed: &Observation) -> String {
        target(&self.view.revision.policy, parent, spec, observed.status.clone().map(Value::from).as_ref()).to_string()
    }

    async fn call(&self, operation: Operation) -> (Result<Option<String>, Problem>, Arc<Session>) {
        let (view, started) = (self.view, std::time::Instant::now());
        let session = Session::new(&view.revision.endpoints, &view.revision.cluster, self.module.config());
        let call = self.plugin.operate(operation, session.clone(), view.revision.spec().limits()).await;
        if let Some(metrics) = self.metrics {
            metrics.plugin_call_seconds.observe(started.elapsed().as_secs_f64());
            call.effects
                .logs
                .iter()
                .for_each(|(level, line)| view.log(*level, &format!("plugin: {}", view.said(line))));
        }
        let reply = match call.result {
            Err(fault) => Err(view.stopped_by(fault)),
            Ok(Reply::Failed(failure)) => {
                *self.failure_reason.lock() = Some(view.said(&failure.reason));
                Err(view.failed_with(&failure))
            }
            Ok(Reply::Json(json)) => Ok(Some(json)),
            Ok(_) => Ok(None),
        };
        (reply, session)
    }
}

fn read<T: DeserializeOwned>(hook: &str, shape: &str, json: &str) -> Result<T, Problem> {
    serde_json::from_str(json)
        .map_err(|_| Reason::OutputRefused.because(format!("what {hook} returned is not {shape}")))
}
