use serde::Serialize;

use crate::glue::Outcome;
use crate::{Context, Error, Result, Value};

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

    /// Fails if it has a Secret without a value that was generated for it, which the host would then remove.
    pub(crate) fn with_generated(self, cx: &Context) -> Result<Self> {
        let (generated, Outcome::Objects(objects)) = (cx.1.borrow(), &self.0) else { return Ok(self) };
        let objects = objects.iter().filter(|_| !generated.is_empty()).flat_map(|json| json.parse::<Value>());
        let secrets = Vec::from_iter(objects.filter(|object| object["kind"] == "Secret"));
        for (name, key) in generated.iter() {
            let mut named = secrets.iter().filter(|secret| secret["metadata"]["name"] == *name).peekable();
            if named.peek().is_some() && named.all(|secret| secret["data"][key].is_null()) {
                let message = format!("Secret/{name} lacks the generated key {key}; return the Dependent that has it");
                return Err(Error::terminal("InvalidOutput", message));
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

#[test]
fn a_secret_must_keep_what_was_generated_for_it() {
    let secret = crate::json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}});
    let result = crate::testing::Scene::new(&secret).call(|cx, _: Value| {
        let mut dependent = crate::Dependent::new(&secret)?;
        dependent.generate_once(cx, "k", || Ok("v"))?;
        Output::new().with(dependent)?.with_generated(cx)?;
        Ok(Output::new().with(&secret)?.with_generated(cx).is_err())
    });
    assert!(result.unwrap());
}
