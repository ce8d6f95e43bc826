//! A plugin that is a closure.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;
use trimtab_contract::{Cause, Hook};
use trimtab_controller::{Context, Evaluation, Followup, Output, ParentChange, Plugin, admit};
use trimtab_plan::{Abilities, Problem};

/// The objects, or `None` for done; and the change to the parent.
pub type Answer = (Result<Option<Vec<Value>>, Problem>, ParentChange);

pub struct Closure<F>(pub Abilities, pub F);

impl<F: Fn(&Hook, Cause, &Value) -> Answer + Send + Sync> Plugin for Closure<F> {
    fn abilities(&self) -> Abilities {
        Abilities { reconciles: true, ..self.0 }
    }

    fn call<'a>(&'a self, hook: Hook, cause: Cause, context: &'a Arc<Context>) -> BoxFuture<'a, Evaluation> {
        let (objects, parent) = self.1(&hook, cause, &context.parent.object);
        Box::pin(async move {
            let output = match objects {
                Ok(Some(objects)) => admit(context, objects).await.map_or_else(Output::Stopped, Output::Objects),
                Ok(None) => Output::Done,
                Err(problem) => Output::Stopped(problem),
            };
            Evaluation { parent, followup: Followup { finished: true, ..Followup::default() }, ..output.into() }
        })
    }
}
