use serde::Serialize;

use crate::Result;
use crate::glue::Outcome;

/// All the objects that should exist for a parent. Dependents that are left out are pruned.
#[derive(Debug)]
pub struct Output(pub(crate) Outcome);

impl Output {
    /// No objects yet.
    pub fn new() -> Self {
        Self(Outcome::Objects(Vec::new()))
    }

    /// Touches no dependent, and tells the user why. Objects added to it are dropped.
    pub fn wait(why: impl Into<String>) -> Self {
        Self(Outcome::Wait(why.into()))
    }

    /// Adds a [`Dependent`](crate::Dependent), a [`Patch`](crate::Patch), an [`Eviction`](crate::Eviction), a
    /// `k8s-openapi` object, a JSON value, or anything else that serialises as an object.
    pub fn with(self, object: impl Serialize) -> Result<Self> {
        self.with_all([object])
    }

    /// Adds several objects, or with an `Option` perhaps one.
    pub fn with_all(mut self, objects: impl IntoIterator<Item = impl Serialize>) -> Result<Self> {
        if let Outcome::Objects(known) = &mut self.0 {
            for object in objects {
                known.push(serde_json::to_string(&object)?);
            }
        }
        Ok(self)
    }
}

impl Default for Output {
    fn default() -> Self {
        Self::new()
    }
}

/// How far `finalize` has come.
#[derive(Debug)]
pub enum Progress {
    /// The parent may go.
    Done,
    /// The output is applied, and `finalize` is called again on the next change or requeue.
    Pending(Output),
}
