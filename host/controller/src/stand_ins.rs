//! Plugins that stand in for a missing one, or let only some calls reach a real one.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use trimtab_contract::{Cause, Hook};
use trimtab_plan::{Abilities, Reason};

use crate::context::Context;
use crate::plugin::{Evaluation, External, Output, Plugin};

/// For a module that is held or cannot be loaded. Parents can still go, unless it had a `finalize` hook.
pub struct NoPlugin {
    pub finalizes: bool,
}

impl Plugin for NoPlugin {
    fn abilities(&self) -> Abilities {
        Abilities { finalizes: self.finalizes, ..Abilities::default() }
    }

    fn call<'a>(&'a self, _: Hook, _: Cause, _: &'a Arc<Context>) -> BoxFuture<'a, Evaluation> {
        ready(Output::Stopped(Reason::Waiting.because("the Reconciler has no module that it may run")).into()).boxed()
    }
}

/// Is never called in a trial, which then shows only what the spec does by itself.
pub struct Uncalled<P>(pub P);

impl<P: Plugin> Plugin for Uncalled<P> {
    fn abilities(&self) -> Abilities {
        Abilities { has_effects: true, ..self.0.abilities() }
    }

    fn call<'a>(&'a self, _: Hook, _: Cause, _: &'a Arc<Context>) -> BoxFuture<'a, Evaluation> {
        ready(Output::Done.into()).boxed()
    }

    fn external(&self) -> Option<&dyn External> {
        self.0.external()
    }
}

/// Takes finalizing to succeed, so that a dry run reaches the deletions that follow it.
pub struct SkipFinalize<'p> {
    pub plugin: &'p dyn Plugin,
    /// Otherwise the plugin is not called at all.
    pub calls_reconcile: bool,
}

impl Plugin for SkipFinalize<'_> {
    fn abilities(&self) -> Abilities {
        self.plugin.abilities()
    }

    fn call<'a>(&'a self, hook: Hook, cause: Cause, context: &'a Arc<Context>) -> BoxFuture<'a, Evaluation> {
        let may_act = !context.bound.spec().endpoints().is_empty() && !self.plugin.abilities().has_effects;
        match hook {
            Hook::Reconcile if self.calls_reconcile => self.plugin.call(hook, cause, context),
            // Only so that its action is listed.
            Hook::Finalize if may_act => self.plugin.call(hook, cause, context).map(|_| Output::Done.into()).boxed(),
            _ => ready(Output::Done.into()).boxed(),
        }
    }

    fn external(&self) -> Option<&dyn External> {
        self.plugin.external()
    }
}
