//! A Reconciler's status, and the steps of a rollout as changes to it.
//!
//! It holds all that a rollout needs to survive a restart. Every later release must read this form.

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

    /// The fields that the host writes, without credentials or nulls. Nulls in a plugin's `config` stay.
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

    /// Takes note of the module that the source offers, and returns whether it needs a trial run.
    /// The running module needs a new trial if the spec now covers other objects.
    pub fn offer(&mut self, offered: &Record, spec: &Spec, promoted: bool) -> bool {
        let proven =
            self.runs(offered) && self.accepted_spec.as_ref().is_none_or(|accepted| accepted.has_scope_of(spec));
        let known = self.candidate.as_mut().filter(|candidate| candidate.module.digest == offered.digest);
        let rolled_back = known.as_ref().is_some_and(|candidate| candidate.phase == Phase::RolledBack);
        if (promoted && !rolled_back) || proven {
            self.accept(offered);
            return false;
        }
        let Some(candidate) = known else { return true };
        candidate.module = offered.clone();
        !rolled_back && candidate.trial != fingerprint(spec)
    }

    /// Records the result of a trial run. An objection holds the module back.
    pub fn tried(&mut self, offered: &Record, spec: &Spec, objection: Option<String>) {
        let phase = match objection {
            Some(_) => Phase::Held,
            None if spec.rollout.canary.is_some() && self.plugin.is_some() && !self.runs(offered) => Phase::Canary,
            None => return self.accept(offered),
        };
        self.candidate = Some(Candidate {
            module: offered.clone(),
            phase,
            message: objection.unwrap_or_default(),
            trial: fingerprint(spec),
        });
    }

    pub fn runs(&self, module: &Record) -> bool {
        self.plugin.as_ref().is_some_and(|running| running.digest == module.digest)
    }

    pub fn is_held(&self) -> bool {
        self.candidate.as_ref().is_some_and(|candidate| candidate.phase == Phase::Held)
    }

    /// A request that was made for another module has no effect.
    pub fn promote(&mut self, digest: &str) {
        if let Some(candidate) = self.candidate.take_if(|candidate| candidate.module.digest == digest) {
            self.accept(&candidate.module);
        }
    }

    /// A rollback ends a canary, or else returns to the previous module.
    pub fn rollback_target(&self) -> Option<&Record> {
        match self.candidate.as_ref().map(|candidate| candidate.phase) {
            Some(Phase::Canary) => self.plugin.as_ref(),
            _ => self.previous.as_ref(),
        }
    }

    /// The module that the source offers is not run again until it is promoted, or the source changes.
    pub fn roll_back(&mut self, digest: &str) {
        let Some(target) = self.rollback_target().filter(|target| target.digest == digest).cloned() else { return };
        let offered = self.candidate.take().map(|candidate| candidate.module).or_else(|| self.plugin.clone());
        self.accept(&target);
        let set_aside =
            |module| Candidate { module, phase: Phase::RolledBack, message: String::new(), trial: String::new() };
        self.candidate = offered.filter(|offered| offered.digest != digest).map(set_aside);
    }

    fn accept(&mut self, module: &Record) {
        if let Some(replaced) = self.plugin.replace(module.clone()).filter(|replaced| replaced.digest != module.digest)
        {
            self.previous = Some(replaced);
        }
        self.candidate = None;
    }
}

impl Candidate {
    /// Names the module together with the spec of its trial, so that approving it approves no later change.
    pub fn approval(&self) -> String {
        approval(&self.module, &self.trial)
    }
}

impl Record {
    /// As [`Candidate::approval`].
    pub fn approval_under(&self, spec: &Spec) -> String {
        approval(self, &fingerprint(spec))
    }
}

fn approval(module: &Record, spec_fingerprint: &str) -> String {
    trimtab_contract::digest(format!("{} {spec_fingerprint}", module.digest).as_bytes())
}

fn fingerprint(spec: &Spec) -> String {
    trimtab_contract::digest(&serde_json::to_vec(spec).unwrap_or_default())
}
