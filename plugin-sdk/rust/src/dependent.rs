use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};
use trimtab_object::Object;

use crate::{Context, Error, Kind, Result};

/// How trimtab, kubectl, Helm, Argo CD and Flux tell which objects are theirs, as prefixes of labels and annotations.
const MARKS: [&str; 11] = [
    "trimtab.dev/",
    "state.trimtab.dev/",
    "output.trimtab.dev/",
    "kubectl.kubernetes.io/last-applied-configuration",
    "applyset.kubernetes.io/",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/instance",
    "meta.helm.sh/",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
];

/// An object of the output, with instructions for the host.
///
/// ```
/// # use trimtab_sdk::{Dependent, Output, json};
/// let app = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "shop"}});
/// let app = Dependent::new(app)?.ignore_field_drift("spec.replicas").after(("batch/v1", "Job"), "migrate");
/// let output = Output::new().with(app)?;
/// # Ok::<(), trimtab_sdk::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Dependent(Value);

/// When the host may delete a dependent. An instruction can only make that rarer than the Reconciler has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum DeletionPolicy {
    /// When it leaves the output, or its parent goes.
    Delete,
    /// Only when its parent goes.
    WithParent,
    /// Never.
    Retain,
}

impl Dependent {
    /// From anything that serialises as an object.
    pub fn new(object: impl Serialize) -> Result<Self> {
        let object = serde_json::to_value(object)?;
        let annotations = &object.metadata()["annotations"];
        if object.metadata().is_object() && (annotations.is_object() || annotations.is_null()) {
            return Ok(Self(object));
        }
        Err(Error::terminal("InvalidOutput", "a dependent needs metadata, and its annotations must be a map"))
    }

    /// The content of a live object, under its name and in the parent's namespace. Its status, identity, owners and
    /// finalizers stay behind, and so do the labels and annotations by which a tool would take the copy for its own.
    ///
    /// ```
    /// # use trimtab_sdk::{Dependent, json};
    /// let live = json!({"kind": "Secret", "data": {}, "metadata": {
    ///     "name": "a", "uid": "1", "labels": {"team": "x", "trimtab.dev/reconciler": "other"},
    /// }});
    /// let copy = json!(Dependent::copy_of(live)?.named("b").in_namespace("shop"));
    /// assert_eq!(copy["metadata"], json!({"name": "b", "namespace": "shop", "labels": {"team": "x"}, "annotations": {}}));
    /// # Ok::<(), trimtab_sdk::Error>(())
    /// ```
    pub fn copy_of(live: impl Serialize) -> Result<Self> {
        let Self(mut copy) = Self::new(live)?;
        let unmarked = |map: &str| {
            let kept =
                copy.metadata()[map].members().filter(|(key, _)| !MARKS.iter().any(|mark| key.starts_with(mark)));
            Value::from_iter(kept.map(|(key, value)| (key, value.clone())))
        };
        copy["metadata"] = json!({"name": copy.metadata()["name"], "labels": unmarked("labels"), "annotations": unmarked("annotations")});
        copy.as_object_mut().map(|fields| fields.remove("status"));
        Ok(Self(copy))
    }

    /// An object that the host neither creates, writes nor prunes, such as a Job that has run.
    pub fn held((api_version, kind): Kind<'_>, name: &str) -> Self {
        Self(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})).hold()
    }

    /// Under another name.
    pub fn named(mut self, name: &str) -> Self {
        self.0["metadata"]["name"] = name.into();
        self
    }

    /// In another namespace, which the Reconciler must grant.
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.0["metadata"]["namespace"] = namespace.into();
        self
    }

    /// Sets the path once, and then leaves it to others.
    pub fn ignore_field_drift(self, path: &str) -> Self {
        self.list("ignore-field-drift", path)
    }

    /// Never sets the path.
    pub fn ignore_field(self, path: &str) -> Self {
        self.list("ignore-fields", path)
    }

    /// Shares an atomic list with others, member by member.
    pub fn additive_members(self, path: &str) -> Self {
        self.list("additive-members", path)
    }

    /// Holds it until that object of the same output is ready. The name may be `namespace/name`.
    pub fn after(self, (api_version, kind): Kind<'_>, name: &str) -> Self {
        let group = api_version.split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
        self.list("after", &format!("{kind}{group}/{name}"))
    }

    /// Holds it until all objects of lower stages are written. The default is 0, after which comes pruning.
    pub fn stage(mut self, stage: i16) -> Self {
        *self.instruction("stage") = stage.to_string().into();
        self
    }

    /// Makes it stand for one run. It is never updated, and one from a run of another name is replaced.
    pub fn run(mut self, name: &str) -> Self {
        *self.instruction("run") = name.into();
        self
    }

    /// Neither creates, writes nor prunes it.
    pub fn hold(mut self) -> Self {
        *self.instruction("hold") = "true".into();
        self
    }

    /// Keeps it for longer.
    pub fn deletion_policy(mut self, policy: DeletionPolicy) -> Self {
        *self.instruction("deletion-policy") = json!(policy);
        self
    }

    /// Gives this Secret a value that is made once, and returns it. Later calls get the stored one, also after an edit.
    ///
    /// ```
    /// # use trimtab_sdk::{Context, Dependent, Output, Result, Value, json, testing::Scene};
    /// fn reconcile(cx: &Context, _: Value) -> Result<Output> {
    ///     let mut secret = Dependent::new(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}}))?;
    ///     secret.generate_once(cx, "key", || Ok(cx.random(32)))?;
    ///     Output::new().with(secret)
    /// }
    ///
    /// let stored = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"key": "b2xk"}});
    /// assert_eq!(Scene::new(json!({})).dependent(stored).call(reconcile)?.object("Secret", "db")["data"]["key"], "b2xk");
    /// # Ok::<(), trimtab_sdk::Error>(())
    /// ```
    pub fn generate_once<T: Into<Vec<u8>>>(
        &mut self,
        cx: &Context,
        key: &str,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Vec<u8>> {
        if self.0["kind"] != "Secret" || !(self.0["data"].is_object() || self.0["data"].is_null()) {
            return Err(Error::terminal("InvalidOutput", "only a Secret can hold a value that is generated once"));
        }
        let metadata = self.0.metadata();
        let namespace = metadata["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        let live: Option<Value> = cx.get(("v1", "Secret"), namespace, metadata["name"].text())?;
        let value = match live.as_ref().and_then(|live| live["data"][key].as_str()) {
            Some(stored) => BASE64_STANDARD.decode(stored)?,
            None => make()?.into(),
        };
        self.0["data"][key] = BASE64_STANDARD.encode(&value).into();
        // A call that has not seen the Secret yet must not replace the value.
        self.append("generated", key);
        cx.1.borrow_mut().push((self.0.metadata()["name"].text().into(), key.into()));
        Ok(value)
    }

    pub(crate) fn instruction(&mut self, name: &str) -> &mut Value {
        &mut self.0["metadata"]["annotations"][format!("output.trimtab.dev/{name}")]
    }

    fn list(mut self, name: &str, entry: &str) -> Self {
        self.append(name, entry);
        self
    }

    fn append(&mut self, name: &str, entry: &str) {
        let list = self.instruction(name);
        *list = list.as_str().map_or_else(|| entry.into(), |others| format!("{others}\n{entry}")).into();
    }
}
