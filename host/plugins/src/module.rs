//! A loaded plugin with its settings. They are held, promoted and rolled back together.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::BoxFuture;
use trimtab_contract::{Assets, Call, Cause, Hook};
use trimtab_controller::{BoundSpec, Context, Evaluation, External, Plugin};
use trimtab_plan::Abilities;
use trimtab_plan::external::Description;
use trimtab_sandbox::{CompiledPlugin, Export, Form};
use trimtab_spec::{Endpoint, PluginSpec, Spec};

use crate::outbound::{Granted, Tap};
use crate::protocols::external::ExternalHooks;
use crate::protocols::{component, whitebox};
use crate::transports::Handler;

#[derive(Clone)]
pub enum Code {
    Component(Arc<CompiledPlugin>),
    Handler(Handler),
}

impl From<Arc<CompiledPlugin>> for Code {
    fn from(plugin: Arc<CompiledPlugin>) -> Self {
        if plugin.form() == Form::Component { Self::Component(plugin) } else { Self::Handler(Handler::Command(plugin)) }
    }
}

#[derive(Clone)]
pub struct Module {
    pub code: Code,
    pub source: Arc<PluginSpec>,
    /// A Whitebox configuration has a separate handler for finalizing.
    pub(crate) finalizer: Option<Arc<Module>>,
    external: Option<ExternalHooks>,
    endpoints: Arc<[Granted]>,
    assets: Assets,
    digest: Arc<str>,
}

impl Module {
    pub(crate) fn new(code: Code, digest: &str, source: &PluginSpec, assets: Assets) -> Result<Self> {
        let mut external = None;
        if let Code::Component(plugin) = &code
            && let Some(json) = plugin.description()
        {
            let description = Description::parse(json).map_err(|fault| anyhow!("its description is wrong: {fault}"))?;
            let (plugin, description) = (plugin.clone(), description.into());
            let given = Given::new(source, &assets);
            external = Some(ExternalHooks { plugin, description, endpoints: Arc::default(), given });
        }
        Ok(Self {
            code,
            digest: digest.into(),
            source: Arc::new(source.clone()),
            finalizer: None,
            external,
            endpoints: Arc::default(),
            assets,
        })
    }

    /// Checks that the module suits the Reconciler, and grants it the Reconciler's endpoints.
    pub fn fitted_to(self, bound: &BoundSpec) -> Result<Self, String> {
        match (&self.external, &bound.policy.external) {
            (Some(hooks), Some(_)) => hooks
                .description
                .check(&bound.policy.parent.info)
                .map_err(|fault| format!("the plugin's description does not fit the kind: {fault}")),
            (Some(_), None) => {
                Err("the plugin manages a resource outside the cluster, so it needs spec.external, with URLs \
                    and the host's credentials only, and no dependents, references or observe"
                    .into())
            }
            (None, Some(rules)) if !rules.is_empty() => {
                Err("rules under spec.resource need a plugin that exports external".into())
            }
            (None, _) if self.is_handler() && bound.spec().external.is_some() => {
                Err("spec.external needs a component, since a handler cannot ask the host for a request".into())
            }
            (None, _) => Ok(()),
        }?;
        self.with_endpoints_of(bound.spec())
    }

    pub fn with_endpoints_of(mut self, spec: &Spec) -> Result<Self, String> {
        let grant = |endpoint: &Endpoint| {
            Granted::new(endpoint).map_err(|error| format!("spec.external: the endpoint {}: {error:#}", endpoint.name))
        };
        self.endpoints = spec.endpoints().iter().map(grant).collect::<Result<_, _>>()?;
        self.external.iter_mut().for_each(|hooks| hooks.endpoints = self.endpoints.clone());
        Ok(self)
    }

    /// The requests to its endpoints then pass the tap.
    pub fn tapped(mut self, tap: &Arc<dyn Tap>) -> Self {
        self.endpoints = self.endpoints.iter().cloned().map(|granted| granted.with_tap(tap)).collect();
        self.external.iter_mut().for_each(|hooks| hooks.endpoints = self.endpoints.clone());
        self
    }

    pub fn with_settings_of(&self, source: &PluginSpec) -> Self {
        let given = Given::new(source, &self.assets);
        let external = self.external.clone().map(|hooks| ExternalHooks { given, ..hooks });
        Self { source: Arc::new(source.clone()), external, ..self.clone() }
    }

    /// That of its [`Record`](trimtab_spec::Record).
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn exports(&self, export: Export) -> bool {
        matches!(&self.code, Code::Component(plugin) if plugin.has(export))
    }

    pub fn is_handler(&self) -> bool {
        matches!(self.code, Code::Handler(_))
    }

    /// Calls an admission hook. `None` for a handler, which has none.
    pub async fn review(&self, hook: Hook, cause: Cause, context: &Arc<Context>) -> Option<Call> {
        let Code::Component(plugin) = &self.code else { return None };
        Some(component::call(plugin, Given::new(&self.source, &self.assets), None, hook, cause, context).await)
    }
}

/// What the Reconciler hands to each call of a component.
#[derive(Clone)]
pub struct Given {
    pub config: String,
    pub assets: Assets,
}

impl Given {
    fn new(source: &PluginSpec, assets: &Assets) -> Self {
        Self { config: source.config.as_ref().map_or("{}".into(), ToString::to_string), assets: assets.clone() }
    }
}

impl Plugin for Module {
    fn abilities(&self) -> Abilities {
        let is_handler = self.is_handler();
        let finalizes = self.finalizer.is_some()
            || self.external.is_some()
            || self.exports(Export::Finalizer)
            || (is_handler && self.source.finalize);
        Abilities {
            reconciles: true,
            finalizes,
            has_effects: self.source.is_unconfined(),
            called_while_terminating: is_handler && !finalizes,
            sees_own_edits: is_handler,
            finalizes_after_failure: !is_handler,
        }
    }

    fn call<'a>(&'a self, hook: Hook, cause: Cause, context: &'a Arc<Context>) -> BoxFuture<'a, Evaluation> {
        let Self { code, source, .. } = self.finalizer.as_deref().filter(|_| hook == Hook::Finalize).unwrap_or(self);
        match code {
            Code::Component(plugin) => Box::pin(async move {
                let given = Given::new(source, &self.assets);
                let call = component::call(plugin, given, Some(&self.endpoints), hook, cause, context).await;
                component::evaluate(call, context).await
            }),
            Code::Handler(handler) => {
                Box::pin(async move { whitebox::call(context, handler, source, &self.assets, &hook, cause).await })
            }
        }
    }

    fn external(&self) -> Option<&dyn External> {
        self.external.as_ref().map(|hooks| hooks as _)
    }
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        (&self.digest, &self.finalizer) == (&other.digest, &other.finalizer)
            && self.source.settings() == other.source.settings()
    }
}
