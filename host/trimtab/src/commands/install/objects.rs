//! Reads, applies and deletes the objects of an installation, with the user's rights.

use anyhow::{Context, Result};
use serde_json::Value;
use trimtab_cluster::{Api, Attempt, Url, WriteRequest, guess_plural, retry_on_conflict};
use trimtab_plan::{Object, ObjectId};
use trimtab_spec::API_VERSION;

use crate::manifests::retention::ADMISSION;
use crate::package::{CRD, Mark, selector};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const KINDS: [(&str, &str); 8] = [
    (API_VERSION, "Reconciler"),
    ("apiextensions.k8s.io/v1", CRD),
    (RBAC, "ClusterRoleBinding"),
    (RBAC, "RoleBinding"),
    (RBAC, "ClusterRole"),
    (RBAC, "Role"),
    (ADMISSION, "MutatingWebhookConfiguration"),
    (ADMISSION, "ValidatingWebhookConfiguration"),
];

/// In the order in which they are applied.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Crd,
    Rights,
    Reconciler,
    /// A hook fails closed, so it comes once its module runs.
    Webhook,
}

impl Part {
    pub fn of(object: &Value) -> Self {
        match object["apiVersion"].text() {
            API_VERSION => Self::Reconciler,
            RBAC => Self::Rights,
            ADMISSION => Self::Webhook,
            _ => Self::Crd,
        }
    }

    pub fn among(self, objects: &[Value]) -> impl Iterator<Item = &Value> + Clone {
        objects.iter().filter(move |object| Self::of(object) == self)
    }
}

/// For the kinds that an installation has, whose plurals are all regular.
pub fn url(object: &Value) -> Url {
    let (id, group) = (ObjectId::of(object), Url::group(object["apiVersion"].text()));
    let scope = if id.namespace.is_empty() { group } else { group.segment("namespaces").segment(&id.namespace) };
    scope.segment(&guess_plural(&id.kind.kind)).segment(&id.name)
}

pub fn shown(object: &Value) -> String {
    let id = ObjectId::of(object);
    if id.namespace.is_empty() { id.to_string() } else { format!("{id} in {}", id.namespace) }
}

pub fn find<'v>(objects: &'v [Value], wanted: &Value) -> Option<&'v Value> {
    objects.iter().find(|object| ObjectId::of(object) == ObjectId::of(wanted))
}

/// All that has the package's mark, so also what an interrupted command has left.
pub async fn installed(api: &Api, package: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for (api_version, kind) in KINDS {
        let all = Url::group(api_version).segment(&guess_plural(kind)).query("labelSelector", &selector(package));
        let marked = |mut object: Value| {
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
            Mark::of(&object).is_some().then_some(object)
        };
        let listed = api.list(&all, false, marked).await;
        anyhow::ensure!(!listed.as_ref().is_err_and(|error| error.code() == Some(404)), NO_HOST);
        objects.extend(listed?);
    }
    Ok(objects)
}

pub const NO_HOST: &str = "the cluster has no host; `trimtab install --host --image IMAGE` installs one";

#[derive(Clone, Copy)]
pub struct Applier<'a> {
    pub api: &'a Api,
    pub manager: &'a str,
    pub force: bool,
}

impl Applier<'_> {
    pub async fn apply(self, object: &Value) -> Result<()> {
        self.send(object, "").await
    }

    /// Has the server check it, short of what needs an earlier object to exist.
    pub async fn try_out(self, object: &Value) -> Result<()> {
        self.send(object, "All").await
    }

    async fn send(self, object: &Value, dry_run: &str) -> Result<()> {
        let request = WriteRequest::Apply { body: object, force: self.force };
        let Err(error) = self.api.write(url(object).query("dryRun", dry_run), self.manager, request).await else {
            return Ok(());
        };
        let advice = match error.code() {
            Some(404) if !dry_run.is_empty() => return Ok(()),
            Some(409) => "; --force-conflicts takes those fields",
            _ => "",
        };
        anyhow::bail!("cannot apply {}: {error}{advice}", shown(object))
    }
}

/// Deletes the object of that UID, in whatever version it has by now.
pub async fn delete(api: &Api, url: &Url, object: &Value) -> Result<()> {
    let attempt = |()| async {
        let live = api.get_or_cut(url).await?;
        let Some(live) = live.filter(|live| live.uid() == object.uid() && !live.is_terminating()) else {
            return Ok(Attempt::Done(()));
        };
        match api.write(url.clone(), "", WriteRequest::Delete { live: &live, orphan: false }).await {
            Err(error) if error.is_conflict() => Ok(Attempt::Conflict(())),
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(Attempt::Done(())),
        }
    };
    let deleted = retry_on_conflict((), attempt)
        .await
        .map_err(anyhow::Error::from)
        .and_then(|done| done.context("it keeps changing"));
    deleted.with_context(|| format!("cannot delete {}", shown(object)))
}
