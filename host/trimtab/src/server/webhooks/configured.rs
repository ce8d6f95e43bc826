//! A hook of a Whitebox configuration.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use http::Uri;
use parking_lot::Mutex;
use serde_json::Value;
use trimtab_contract::{Cause, Inputs, Kind, Level, Limits, Query, ReadError, ReadErrorReason, Reading};
use trimtab_plan::text::Redactor;
use trimtab_plan::{Problem, Reason};
use trimtab_plugins::{Code, Module, call_problem};
use trimtab_sandbox::{Caller, Export};

use super::admission::{AdmissionResponse, Step, subject};
use super::token::VerifyingKey;
use crate::supervisor::Supervisor;
use crate::whitebox::{Purpose, Webhook};

pub struct Configured {
    pub hook: Webhook,
    module: Mutex<Module>,
    /// Only an injector has one.
    key: Option<VerifyingKey>,
}

impl Configured {
    pub async fn load(supervisor: &Arc<Supervisor>, hook: &Webhook) -> Result<Arc<Self>> {
        let named = || format!("the hook {}", hook.path());
        let key = match &hook.purpose {
            Purpose::Inject { verify_key_file } => Some(VerifyingKey::read(verify_key_file).with_context(named)?),
            _ => None,
        };
        let mut source = supervisor.shared.loader.watch(&hook.handler).await;
        let module = load_module(supervisor, hook).await.with_context(named)?;
        let configured = Arc::new(Self { hook: hook.clone(), module: module.into(), key });
        let (supervisor, swapped) = (supervisor.clone(), configured.clone());
        tokio::spawn(async move {
            loop {
                source.changed().await;
                let told = match load_module(&supervisor, &swapped.hook).await {
                    Ok(module) => (
                        Level::Info,
                        format!("swapped plugin {}", std::mem::replace(&mut *swapped.module.lock(), module).digest()),
                    ),
                    Err(error) => (Level::Error, format!("{error:#}; the last good one runs on")),
                };
                swapped.log(told.0, &told.1);
            }
        });
        Ok(configured)
    }

    /// For an injector, the namespace that the request's token grants.
    pub fn authenticate(&self, uri: &Uri) -> Option<Result<String, &'static str>> {
        let token = uri.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("token="));
        Some(self.key.as_ref()?.namespace(token.unwrap_or_default(), jiff::Timestamp::now().as_second()))
    }

    pub async fn review(&self, request: &Value) -> AdmissionResponse {
        let step = if self.hook.purpose == Purpose::Mutate { Step::Mutate } else { Step::Validate };
        let module = self.module.lock().clone();
        let Code::Component(plugin) = &module.code else {
            return self.call(request).await.map_or_else(
                |problem| step.failure(&problem.message),
                |output| AdmissionResponse::of_handler(step, &output),
            );
        };
        let (object, cause) = subject(request);
        let limits =
            Limits { timeout: module.source.timeout().unwrap_or(self.hook.limits.timeout), ..self.hook.limits };
        let inputs = Arc::new(Alone(object.to_string(), cause));
        let call = plugin.call(Caller::new(self.hook.path()), step.hook(request), inputs, limits).await;
        let warnings =
            call.effects.events.into_iter().filter(|event| event.warning).map(|event| event.message).collect();
        let reply = self.tell(request, call.effects.logs, call.result.map_err(call_problem));
        AdmissionResponse::of_plugin(step, request, reply, warnings)
    }

    pub async fn call(&self, input: &Value) -> Result<Vec<u8>, Problem> {
        let module = self.module.lock().clone();
        let Code::Handler(handler) = &module.code else { return Err(Reason::PluginError.because("it is no handler")) };
        let exchange = handler.call(Caller::new(self.hook.path()), &module.source, input, self.hook.limits).await;
        self.tell(input, exchange.logs, exchange.output)
    }

    /// Logs the call's output, and redacts the request's Secret values from the logs and the result.
    fn tell<T>(&self, request: &Value, logs: Vec<(Level, String)>, result: Result<T, Problem>) -> Result<T, Problem> {
        let mut secrets = Redactor::default();
        ["object", "oldObject"].iter().for_each(|version| secrets.learn(&request[version]));
        logs.iter().for_each(|(level, line)| self.log(*level, &format!("plugin: {}", secrets.hide(line))));
        let result = result.map_err(|problem| Problem { message: secrets.hide(&problem.message), ..problem });
        result.inspect_err(|problem| self.log(Level::Warning, &problem.message))
    }

    pub fn log(&self, level: Level, message: &str) {
        trimtab_controller::at_level!(level, hook = self.hook.path(), "{message}");
    }
}

async fn load_module(supervisor: &Supervisor, hook: &Webhook) -> Result<Module> {
    let (_, module) = supervisor.shared.loader.offered(&hook.handler).await?;
    let fits = match hook.purpose {
        Purpose::Validate => module.exports(Export::Validator),
        Purpose::Mutate => module.exports(Export::Mutator),
        Purpose::Inject { .. } => false,
    };
    ensure!(fits || module.is_handler(), "the module is no WASI command, and does not export this hook");
    Ok(module)
}

/// The inputs of a plugin that has no Reconciler to grant it reads: the object and the cause.
struct Alone(String, Cause);

impl Inputs for Alone {
    fn object(&self) -> String {
        self.0.clone()
    }

    fn cause(&self) -> Cause {
        self.1
    }

    fn managed(&self) -> String {
        "{}".into()
    }

    fn config(&self) -> String {
        "{}".into()
    }

    fn read(&self, _: Kind, _: Query) -> Reading {
        let message = "a hook of a Whitebox configuration can read nothing".into();
        Box::pin(std::future::ready(Err(ReadError { reason: ReadErrorReason::NotDeclared, message })))
    }
}
