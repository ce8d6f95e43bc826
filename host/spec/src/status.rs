//! A Reconciler's status: all that a rollout needs to survive a restart. Every later release must read this form.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{PluginSpec, Spec, credentials};

/// What the host runs, and why.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation that this status speaks of.
    pub observed_generation: Option<i64>,
    /// `Ready`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The module that runs.
    pub plugin: Option<Record>,
    /// The module that `trimtab rollback` returns to.
    pub previous: Option<Record>,
    /// The module that the source offers, while that is not the one that runs.
    pub candidate: Option<Candidate>,
    /// The last good spec, which runs on while a newer one is refused.
    #[schemars(with = "Option<Value>")]
    pub accepted_spec: Option<Spec>,
    /// Written by `trimtab promote` and `trimtab rollback`.
    pub request: Option<Request>,
    /// The id of the last request that the host has answered.
    pub handled_request: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Always `Ready`.
    pub r#type: String,
    /// `True` or `False`.
    pub status: String,
    /// One word for programs.
    pub reason: String,
    /// The details, for people.
    pub message: String,
    /// The generation that it speaks of.
    pub observed_generation: Option<i64>,
    /// When `status` last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Record {
    /// The module's SHA-256.
    pub digest: String,
    /// Whether it has a `finalize` hook.
    pub finalizes: bool,
    /// Where to get it again, and the `config` that it runs with.
    #[schemars(with = "Value")]
    pub source: PluginSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Candidate {
    #[serde(flatten)]
    pub module: Record,
    /// How far it has come.
    pub phase: Phase,
    /// Why it is held.
    pub message: String,
    /// A digest of the spec of its trial run. Another spec gets another trial.
    pub trial: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Phase {
    Held,
    Canary,
    RolledBack,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Request {
    /// Tells one request from the next.
    pub id: String,
    /// What to do.
    pub action: Action,
    /// The module that is to run.
    pub digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Action {
    Promote,
    Rollback,
}

impl Status {
    pub fn of(object: &Value) -> anyhow::Result<Self> {
        let status: Option<Self> = serde_path_to_error::deserialize(&Self::json_of(object))
            .map_err(|error| anyhow::anyhow!("status.{error}"))?;
        Ok(status.unwrap_or_default())
    }

    /// The object's status, with the credentials that its spec has for the sources there.
    pub fn json_of(object: &Value) -> Value {
        let mut status = object["status"].clone();
        credentials::restore(&mut status, &object["spec"]);
        status
    }

    pub fn has_credentials(object: &Value) -> bool {
        let mut bare = object["status"].clone();
        credentials::remove(&mut bare);
        bare != object["status"]
    }

    /// The host's part, without credentials or nulls. Nulls in a plugin's `config` are its own, and stay.
    pub fn to_stored(&self) -> Value {
        fn drop_nulls(value: &mut Value) {
            if let Value::Object(map) = value {
                map.retain(|_, value| !value.is_null());
                map.iter_mut().filter(|(key, _)| *key != "config").for_each(|(_, value)| drop_nulls(value));
            }
            value.as_array_mut().into_iter().flatten().for_each(drop_nulls);
        }
        let mut stored = serde_json::to_value(Self { request: None, ..self.clone() }).unwrap_or_default();
        drop_nulls(&mut stored);
        credentials::remove(&mut stored);
        stored
    }
}
