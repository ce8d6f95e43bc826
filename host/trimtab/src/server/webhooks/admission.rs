//! AdmissionReviews, and the responses of plugins and handlers to them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::Request;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_contract::{Cause, Hook, Reply};
use trimtab_controller::Context;
use trimtab_plan::whitebox::member;
use trimtab_plan::{Object, Problem, or_default, text};
use trimtab_plugins::call_problem;

use crate::supervisor::ActiveConfig;

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Validate,
    Mutate,
}

impl Step {
    pub fn named(verb: &str) -> Option<Self> {
        [("validate", Self::Validate), ("mutate", Self::Mutate)]
            .into_iter()
            .find(|(name, _)| *name == verb)
            .map(|(_, step)| step)
    }

    pub fn hook(self, request: &Value) -> Hook {
        match self {
            Self::Validate => Hook::Validate(request.to_string()),
            Self::Mutate => Hook::Mutate(request.to_string()),
        }
    }

    /// The response when the hook itself has failed.
    pub fn failure(self, message: &str) -> AdmissionResponse {
        let message = format!("handler error: {message}");
        match self {
            // Whitebox's clients look for a validator's failure in the reason.
            Self::Validate => AdmissionResponse::denying(json!({"code": 403, "reason": message, "message": message})),
            Self::Mutate => AdmissionResponse::deny(500, &message),
        }
    }
}

/// An `AdmissionResponse`, as a handler may print it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionResponse {
    #[serde(deserialize_with = "or_default")]
    allowed: bool,
    #[serde(deserialize_with = "or_default")]
    status: serde_json::Map<String, Value>,
    /// In base64.
    #[serde(deserialize_with = "or_default")]
    patch: String,
    #[serde(deserialize_with = "or_default")]
    patches: Vec<Value>,
    #[serde(deserialize_with = "or_default")]
    pub warnings: Vec<String>,
    audit_annotations: Option<std::collections::BTreeMap<String, String>>,
}

impl AdmissionResponse {
    pub fn allow() -> Self {
        Self { allowed: true, ..Self::default() }
    }

    pub fn deny(code: u16, message: &str) -> Self {
        Self::denying(json!({"code": code, "message": text::line(message, 4096)}))
    }

    fn denying(status: Value) -> Self {
        Self { status: status.as_object().cloned().unwrap_or_default(), ..Self::default() }
    }

    pub fn of_handler(step: Step, output: &[u8]) -> Self {
        let keys = ["allowed", "status", "patch", "patches", "warnings", "auditAnnotations"];
        let respelt = |output: Value| {
            Value::from_iter(keys.into_iter().filter_map(|key| Some((key, member(&output, key)?.clone()))))
        };
        match serde_json::from_slice::<Value>(output)
            .ok()
            .filter(Value::is_object)
            .map(respelt)
            .map(serde_path_to_error::deserialize)
        {
            // The API server rejects a patch from a validating webhook.
            Some(Ok(decision)) if step == Step::Validate => {
                Self { patch: String::new(), patches: Vec::new(), ..decision }
            }
            Some(Ok(decision)) => decision,
            Some(Err(error)) => step.failure(&format!("its output has a wrong {}", error.path())),
            None => step.failure("its output is not a JSON object"),
        }
    }

    pub fn of_plugin(step: Step, request: &Value, reply: Result<Reply, Problem>, warnings: Vec<String>) -> Self {
        let decision = match reply {
            Err(problem) => step.failure(&problem.message),
            Ok(Reply::Failed(failure)) => Self::deny(403, &failure.message),
            Ok(Reply::Json(merge)) => match serde_json::from_str::<Value>(&merge) {
                Ok(merge) if merge.is_object() && request["object"].is_object() => {
                    let mut merged = request["object"].clone();
                    json_patch::merge(&mut merged, &merge);
                    Self {
                        patches: json_patch::diff(&request["object"], &merged).iter().map(|step| json!(step)).collect(),
                        ..Self::allow()
                    }
                }
                Ok(merge) if merge.is_object() => Self::allow(),
                _ => step.failure("its patch is not a JSON object"),
            },
            Ok(_) => Self::allow(),
        };
        Self { warnings, ..decision }
    }
}

pub struct Review {
    api_version: Value,
    pub request: Result<Value, AdmissionResponse>,
}

impl Review {
    pub fn read(http: &Request<Bytes>) -> Self {
        let is_json =
            http.headers().get(CONTENT_TYPE).is_some_and(|given| given.as_bytes().starts_with(b"application/json"));
        let review: Value = serde_json::from_slice(http.body()).unwrap_or_default();
        let request = Some(review["request"].clone()).filter(|request| is_json && request.is_object());
        Self {
            api_version: review["apiVersion"].as_str().unwrap_or("admission.k8s.io/v1").into(),
            request: request
                .ok_or_else(|| AdmissionResponse::deny(400, "the body must be an AdmissionReview in application/json")),
        }
    }

    pub fn respond_with(&self, mut decision: AdmissionResponse) -> Value {
        decision.status.entry("code").or_insert(if decision.allowed { 200 } else { 403 }.into());
        let mut response = json!({
            "uid": self.request.as_ref().map_or("", |request| request["uid"].text()),
            "allowed": decision.allowed,
            "status": decision.status,
            "warnings": decision.warnings,
            "auditAnnotations": decision.audit_annotations,
        });
        let patch = if decision.patches.is_empty() {
            decision.patch
        } else {
            STANDARD.encode(json!(decision.patches).to_string())
        };
        if decision.allowed && !patch.is_empty() {
            (response["patch"], response["patchType"]) = (patch.into(), "JSONPatch".into());
        }
        json!({"apiVersion": self.api_version, "kind": "AdmissionReview", "response": response})
    }
}

/// The object that a request is about, and the cause that a plugin is told.
pub fn subject(request: &Value) -> (&Value, Cause) {
    if request["object"].is_null() {
        (&request["oldObject"], Cause::Deleted)
    } else {
        (&request["object"], Cause::Changed)
    }
}

pub async fn ask_reconciler(active: Option<ActiveConfig>, step: Step, request: &Value) -> AdmissionResponse {
    let Some((bound, module)) =
        active.and_then(|active| Some((active.bound.clone(), active.modules().next()?.clone())))
    else {
        return step.failure("the Reconciler runs no plugin");
    };
    let (object, cause) = subject(request);
    if !bound.spec().resource.is_parent(object) {
        return AdmissionResponse::allow();
    }
    let context = Context::of(bound, object.clone());
    let Some(call) = module.review(step.hook(request), cause, &context).await else {
        return AdmissionResponse::allow();
    };
    call.effects.logs.iter().for_each(|(level, line)| context.log(*level, &format!("plugin: {line}")));
    let warnings = call.effects.events.into_iter().filter(|event| event.warning).map(|event| event.message).collect();
    AdmissionResponse::of_plugin(step, request, call.result.map_err(call_problem), warnings)
}
