//! The `external` export: hooks that manage a resource through requests to granted endpoints.

use std::sync::Arc;

use futures::future::BoxFuture;
use trimtab_contract::{Operation, Reply};
use trimtab_controller::{Context, External, Operated};
use trimtab_plan::external::Description;
use trimtab_sandbox::{Caller, CompiledPlugin};

use super::component::sanitize;
use crate::errors::{call_problem, failure_problem};
use crate::module::Given;
use crate::outbound::{Granted, Session};

#[derive(Clone)]
pub struct ExternalHooks {
    pub plugin: Arc<CompiledPlugin>,
    pub description: Arc<Description>,
    pub endpoints: Arc<[Granted]>,
    pub given: Given,
}

impl External for ExternalHooks {
    fn description(&self) -> &Description {
        &self.description
    }

    fn operate<'a>(&'a self, operation: Operation, context: &'a Context) -> BoxFuture<'a, Operated> {
        Box::pin(async move {
            let session = Session::new(&self.endpoints, &context.bound.cluster, self.given.clone());
            let caller = Caller::new(context.bound.name());
            let mut call = self.plugin.operate(caller, operation, session.clone(), context.bound.spec().limits()).await;
            sanitize(&mut call, context);
            let (result, failure_reason) = match call.result {
                Err(error) => (Err(call_problem(error)), None),
                Ok(Reply::Failed(failure)) => (Err(failure_problem(&failure)), Some(failure.reason)),
                Ok(Reply::Json(json)) => (Ok(Some(json)), None),
                Ok(_) => (Ok(None), None),
            };
            let (effect, first_request) = (session.effect(), session.first_request());
            Operated { result, failure_reason, logs: call.effects.logs, effect, first_request }
        })
    }
}
