//! `case.yaml`. Users keep these files, so every later release must read them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_plan::{Target, or_default};
use trimtab_spec::{Period, Reconciler, read_documents};

use super::answers::Scripted;

pub const KUBECTL: &str = "kubectl";
const MAX_STEPS: usize = 1000;

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    /// The name that the objects' marks have. It chooses among several Reconcilers, or renames the only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reconciler: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub now: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<Served>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Scripted>,
    /// Without them, the case is one preview.
    #[serde(skip_serializing)]
    pub steps: Option<Vec<Step>>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Time(pub Timestamp);

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Served {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// By API version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kinds: Option<BTreeMap<String, Vec<String>>>,
    /// Declared kinds that are not installed, by API version.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub lacks: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    pub name: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub answers: Vec<Scripted>,
    apply: Option<Value>,
    edit: Option<String>,
    patch: Option<Value>,
    r#as: Option<String>,
    ready: Option<String>,
    delete: Option<String>,
    wait: Option<Period>,
    convert: Option<String>,
    to: Option<String>,
}

/// What a step does before the host reconciles.
pub enum Change<'s> {
    None,
    Apply { object: &'s Value, manager: &'s str },
    Edit { target: Target, patch: &'s Value, manager: &'s str },
    Ready(Target),
    Delete(Target),
    Wait(Period),
    Convert { target: Target, to: &'s str },
}

impl Case {
    /// A file with nothing in it is a case with nothing set.
    pub fn read(file: &Path) -> Result<Self> {
        let mut documents = read_documents::<Self>(file)?;
        ensure!(documents.len() <= 1, "{} has more than one document", file.display());
        let case = documents.pop().unwrap_or_default();
        let steps = case.steps.as_deref().unwrap_or_default();
        ensure!(steps.len() <= MAX_STEPS, "{} has more than {MAX_STEPS} steps", file.display());
        for (number, step) in (1..).zip(steps) {
            step.change().map_err(|error| error.context(format!("{}: step {number}", file.display())))?;
        }
        Ok(case)
    }

    /// The Reconcilers of a project, as the case has them.
    pub fn adapt(&self, mut reconcilers: Vec<Reconciler>) -> Result<Vec<Reconciler>> {
        match (&self.reconciler, &mut reconcilers[..]) {
            (None, _) => {}
            (Some(name), [only]) => only.metadata.name.clone_from(name),
            (Some(name), _) => reconcilers.retain(|one| one.name() == name),
        }
        ensure!(!reconcilers.is_empty(), "none of the Reconcilers has the name that the case gives as `reconciler`");
        for plugin in reconcilers.iter_mut().map(|one| &mut one.spec.plugin) {
            plugin.config = self.config.clone().or(plugin.config.take());
            self.env.iter().for_each(|env| plugin.env.clone_from(env));
        }
        Ok(reconcilers)
    }
}

impl Step {
    pub fn change(&self) -> Result<Change<'_>> {
        let target = |text: &str| match text.parse::<Target>() {
            Ok(target) if target.name.is_some() => Ok(target),
            _ => bail!("`{text}` is not KIND/NAME or KIND/NAMESPACE/NAME"),
        };
        let Self { apply, edit, patch, r#as, ready, delete, wait, convert, to, .. } = self;
        ensure!(
            edit.is_some() == patch.as_ref().is_some_and(Value::is_object),
            "`edit` and a map as `patch` go together"
        );
        ensure!(convert.is_some() == to.is_some(), "`convert` and `to` go together");
        ensure!(r#as.is_none() || apply.is_some() || edit.is_some(), "`as` goes with `apply` or `edit`");
        let manager = r#as.as_deref().unwrap_or(KUBECTL);
        let changes = [
            apply.as_ref().map(|object| Ok(Change::Apply { object, manager })),
            edit.as_ref()
                .zip(patch.as_ref())
                .map(|(name, patch)| Ok(Change::Edit { target: target(name)?, patch, manager })),
            ready.as_deref().map(|name| target(name).map(Change::Ready)),
            delete.as_deref().map(|name| target(name).map(Change::Delete)),
            wait.map(|period| Ok(Change::Wait(period))),
            convert.as_ref().zip(to.as_ref()).map(|(name, to)| Ok(Change::Convert { target: target(name)?, to })),
        ];
        let mut changes = changes.into_iter().flatten();
        let change = changes.next().unwrap_or(Ok(Change::None));
        ensure!(changes.next().is_none(), "a step has only one of apply, edit, ready, delete, wait and convert");
        change
    }
}

impl TryFrom<String> for Time {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let time = text.parse().ok().filter(|time| *time >= Timestamp::UNIX_EPOCH);
        time.map(Self).ok_or("expected a time from 1970 on, such as 2030-01-02T03:04:05Z")
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        format!("{:.3}", time.0)
    }
}
