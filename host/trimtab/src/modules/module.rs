//! A loaded plugin with its settings. They are held, promoted and rolled back together.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use trimtab_plan::Policy;
use trimtab_plan::external::Description;
use trimtab_sandbox::{Export, Form, Plugin};

use crate::handlers::Handler;
use crate::spec::PluginSpec;

#[derive(Clone)]
pub enum Code {
    Component(Arc<Plugin>),
    Handler(Handler),
}

impl From<Arc<Plugin>> for Code {
    fn from(plugin: Arc<Plugin>) -> Self {
        if plugin.form() == Form::Component { Self::Component(plugin) } else { Self::Handler(Handler::Command(plugin)) }
    }
}

#[derive(Clone)]
pub struct Module {
    pub code: Code,
    pub source: Arc<PluginSpec>,
    /// A Whitebox configuration has a handler of its own for that.
    pub(super) finalizer: Option<Arc<Module>>,
    pub description: Option<Arc<Description>>,
    digest: Arc<str>,
}

impl Module {
    pub(super) fn new(code: Code, digest: &str, source: &PluginSpec) -> Result<Self> {
        let described = if let Code::Component(plugin) = &code { plugin.description() } else { None };
        let description = described
            .map(Description::parse)
            .transpose()
            .map_err(|fault| anyhow!("its description is wrong: {fault}"))?;
        Ok(Self {
            code,
            digest: digest.into(),
            source: Arc::new(source.clone()),
            finalizer: None,
            description: description.map(Arc::new),
        })
    }

    /// Whether it suits the Reconciler.
    pub fn fits(&self, policy: &Policy) -> Result<(), String> {
        match (&self.description, &policy.external) {
            (Some(description), Some(_)) => description
                .check(&policy.parent.info)
                .map_err(|fault| format!("the plugin's description does not fit the kind: {fault}")),
            (Some(_), None) => {
                Err("the plugin manages a resource outside the cluster, so it needs spec.external".into())
            }
            (None, Some(_)) => Err("spec.external needs a plugin that exports external".into()),
            (None, None) => Ok(()),
        }
    }

    pub fn with_settings_of(&self, source: &PluginSpec) -> Self {
        Self { source: Arc::new(source.clone()), ..self.clone() }
    }

    /// For `exec` and `http` it is that of their spec.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn config(&self) -> String {
        self.source.config.as_ref().map_or("{}".into(), ToString::to_string)
    }

    pub fn exports(&self, export: Export) -> bool {
        matches!(&self.code, Code::Component(plugin) if plugin.has(export))
    }

    pub fn is_handler(&self) -> bool {
        matches!(self.code, Code::Handler(_))
    }

    pub fn finalizes(&self) -> bool {
        self.finalizer.is_some()
            || self.description.is_some()
            || self.exports(Export::Finalizer)
            || (self.is_handler() && self.source.finalize)
    }

    pub fn finalizer(&self) -> &Self {
        self.finalizer.as_deref().unwrap_or(self)
    }
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        let (one, another) = (&self.source, &other.source);
        (&self.digest, &self.finalizer) == (&other.digest, &other.finalizer)
            && (&one.config, &one.args, &one.env, one.finalize)
                == (&another.config, &another.args, &another.env, another.finalize)
    }
}
