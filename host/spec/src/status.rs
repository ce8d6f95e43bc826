//! A Reconciler's status, and the steps of a rollout as changes to it.
//!
//! It holds all that a rollout needs to survive a restart. Every later release must read this form.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Location, PluginSpec, Progress, Spec, credentials};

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
    /// The module that the source offers, while not all parents run it under the present spec.
    pub candidate: Option<Candidate>,
    /// How far the candidate has come.
    pub rollout: Option<Box<Progress>>,
    /// What the brake holds, by shard.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub held_deletions: BTreeMap<String, HeldDeletions>,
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
    /// The module's SHA-256, or with assets a digest of the module and them.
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
    /// Why it is held or was rolled back, or what its wave waits for.
    pub message: String,
    /// A digest of the spec of its trial run. Another spec gets another trial.
    pub trial: String,
    /// An error that may pass holds it, so it is tried again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retried: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct HeldDeletions {
    /// What is held, and why.
    pub message: String,
    /// The value that lets these deletions go, and no later ones.
    pub approval: String,
}

pub enum TrialResult {
    Held {
        why: String,
        may_pass: bool,
    },
    /// It changes no more than one parent, or waves would tell nothing.
    AtOnce,
    /// With a canary, the progress is that of its wave.
    InWaves(Box<Progress>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Phase {
    Held,
    Canary,
    RollingOut,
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
    /// The approvals of held deletions that are to go, in place of a change of module.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deletions: Vec<String>,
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
        let mut status = status.unwrap_or_default();
        if status.phase() == Some(Phase::Canary) && status.rollout.is_none() {
            // Format 1 accepted a canary's spec at once, and stored no progress.
            let first_wave = |spec| Progress { wave: 1, ..Progress::new(spec, 0, jiff::Timestamp::UNIX_EPOCH) };
            status.rollout = status.accepted_spec.clone().map(first_wave).map(Box::new);
        }
        Ok(status)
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

    /// Takes note of the module that the source offers, and returns whether it needs a trial run under this spec.
    pub fn offer(&mut self, offered: &Record, spec: &Spec, promoted: bool) -> bool {
        let is_unchanged = self.plugin.as_ref().is_some_and(|running| running.is_same(offered))
            && self.accepted_spec.as_ref().is_none_or(|accepted| accepted == spec);
        let known = self.candidate.as_mut().filter(|candidate| candidate.module.digest == offered.digest);
        let is_set_aside = known.as_ref().is_some_and(|candidate| candidate.is_set_aside());
        if (promoted && !is_set_aside) || is_unchanged {
            self.accept(offered);
            return false;
        }
        let Some(candidate) = known else { return true };
        let is_due = !is_set_aside && (candidate.retried || candidate.trial != fingerprint(spec));
        if !is_due {
            candidate.module = offered.clone();
        }
        is_due
    }

    pub fn tried(&mut self, offered: &Record, spec: &Spec, result: TrialResult) {
        let earlier = self.candidate.take().filter(|earlier| earlier.module.is_same(offered)).map(|one| one.phase);
        let under_way = self.rollout.take().filter(|old| old.spec.rollout.order == spec.rollout.order);
        let (phase, message, retried) = match (result, earlier.zip(under_way)) {
            (TrialResult::Held { why, may_pass }, under_way) => {
                // Its parents return as after a failed wave.
                self.rollout = under_way.map(|(_, progress)| progress);
                (Phase::Held, why, may_pass)
            }
            (_, Some((Phase::RollingOut, progress))) if spec.rollout.has_waves() => {
                self.rollout = Some(Progress { spec: spec.clone(), ..*progress }.into());
                (Phase::RollingOut, String::new(), false)
            }
            (TrialResult::InWaves(progress), _) => {
                let phase = if progress.wave == 0 { Phase::RollingOut } else { Phase::Canary };
                self.rollout = Some(progress);
                (phase, String::new(), false)
            }
            (TrialResult::AtOnce, _) => return self.accept(offered),
        };
        self.candidate = Some(Candidate { module: offered.clone(), phase, message, trial: fingerprint(spec), retried });
    }

    pub fn runs(&self, module: &Record) -> bool {
        self.plugin.as_ref().is_some_and(|running| running.digest == module.digest)
    }

    pub fn phase(&self) -> Option<Phase> {
        self.candidate.as_ref().map(|candidate| candidate.phase)
    }

    /// Whether the candidate is on its way to more parents.
    pub fn is_under_way(&self) -> bool {
        matches!(self.phase(), Some(Phase::Canary | Phase::RollingOut))
    }

    /// Lets a canary go on in waves, and gives any other candidate all parents. A request that was made for another
    /// module has no effect.
    pub fn promote(&mut self, digest: &str) {
        let Some(candidate) = self.candidate.as_mut().filter(|candidate| candidate.module.digest == digest) else {
            return;
        };
        match self.rollout.as_mut().filter(|progress| progress.spec.rollout.has_waves()) {
            Some(progress) if candidate.phase == Phase::Canary => {
                progress.awaited.clear();
                (candidate.phase, candidate.message) = (Phase::RollingOut, String::new());
            }
            _ => self.finish(),
        }
    }

    /// Gives the candidate all parents.
    pub fn finish(&mut self) {
        if let Some(candidate) = self.candidate.take() {
            self.accepted_spec = self.rollout.take().map(|progress| progress.spec).or(self.accepted_spec.take());
            self.accept(&candidate.module);
        }
    }

    /// Whether what was held in an `earlier` status now runs as it was, which only a promotion brings about.
    pub fn has_promoted(&self, earlier: &Self) -> bool {
        let held = earlier.candidate.as_ref().filter(|held| held.phase == Phase::Held && !held.retried);
        let runs = held.filter(|held| self.candidate.is_none() && self.runs(&held.module));
        runs.is_some_and(|held| self.accepted_spec.as_ref().is_some_and(|spec| fingerprint(spec) == held.trial))
    }

    /// Ends the rollout after a wave has failed. Its progress stays, for the parents that cannot return.
    pub fn stop(&mut self, why: String) {
        if let Some(candidate) = &mut self.candidate {
            (candidate.phase, candidate.message) = (Phase::RolledBack, why);
        }
    }

    /// A rollback ends a rollout, or else returns to the previous module.
    pub fn rollback_target(&self) -> Option<&Record> {
        if self.rollout.is_some() { self.plugin.as_ref() } else { self.previous.as_ref() }
    }

    /// The module that the source offers is not run again until it is promoted, or the source changes.
    pub fn roll_back(&mut self, digest: &str) {
        let Some(target) = self.rollback_target().filter(|target| target.digest == digest).cloned() else { return };
        if self.rollout.take().is_some() && self.candidate.as_ref().is_some_and(|one| one.module.digest == digest) {
            return self.stop("`trimtab rollback` asked for that".into());
        }
        let offered = self.candidate.take().map(|candidate| candidate.module).or_else(|| self.plugin.clone());
        self.accept(&target);
        let (phase, message, trial, retried) = (Phase::RolledBack, String::new(), String::new(), false);
        let offered = offered.filter(|offered| offered.digest != digest);
        self.candidate = offered.map(|module| Candidate { module, phase, message, trial, retried });
    }

    fn accept(&mut self, module: &Record) {
        if let Some(replaced) = self.plugin.replace(module.clone()).filter(|replaced| replaced.digest != module.digest)
        {
            self.previous = Some(replaced);
        }
        (self.candidate, self.rollout) = (None, None);
    }
}

impl Candidate {
    /// Whether a user has rolled it back, so that no new spec gives it another trial.
    pub fn is_set_aside(&self) -> bool {
        self.phase == Phase::RolledBack && self.trial.is_empty()
    }

    /// Names the module together with the spec of its trial, so that approving it approves no later change.
    pub fn approval(&self) -> String {
        approval(&self.module, &self.trial)
    }
}

impl Record {
    /// `source` has the digests of the module and of each asset.
    pub fn digest_of(source: &PluginSpec) -> String {
        let assets = source.assets.iter().map(|(name, asset)| format!(" {name} {}", asset.sha256));
        match String::from_iter(assets) {
            none if none.is_empty() => source.sha256.clone(),
            assets => trimtab_contract::digest(format!("{}{assets}", source.sha256).as_bytes()),
        }
    }

    /// Its source, with the module's digest also where an earlier release left that out.
    pub fn pinned(&self) -> PluginSpec {
        let sha256 = if self.source.assets.is_empty() { &self.digest } else { &self.source.sha256 };
        PluginSpec { sha256: sha256.clone(), ..self.source.clone() }
    }

    /// Where its module and its assets are, each pinned.
    pub fn files(&self) -> Vec<Location> {
        self.pinned().locations().into_iter().map(|(_, location)| location).collect()
    }

    /// Whether both give the same output, wherever they come from.
    pub fn is_same(&self, other: &Self) -> bool {
        self.digest == other.digest && self.source.settings() == other.source.settings()
    }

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
