//! Watches the objects that may have a `caBundle` of the host's, each by its name, so that RBAC can name it too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tracing::debug;
use trimtab_cluster::{Cached, Filter, Key, Url, WatchSet};
use trimtab_plan::{GroupKind, KindInfo, Schema};

use super::Name;
use crate::supervisor::Supervisor;

/// A Reconciler with no hooks has no rights to these, which is no error. So they are only asked for now and then.
const AFTER_REFUSAL: Duration = Duration::from_secs(15);
const LOOKUP_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Mutating,
    Validating,
    Crd,
}

impl Target {
    pub fn info(self) -> KindInfo {
        let (api_version, kind) = match self {
            Self::Mutating => ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
            Self::Validating => ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
            Self::Crd => ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
        };
        KindInfo {
            api_version: api_version.into(),
            kind: GroupKind::new(api_version, kind),
            plural: kind.to_lowercase() + "s",
            namespaced: false,
            status_subresource: false,
            schema: Schema::default(),
        }
    }
}

#[derive(Default)]
pub struct Targets {
    /// With the time of the refusal, for those that the host may not read.
    known: BTreeMap<(Target, String), Result<WatchSet, Instant>>,
    /// The names of the CRDs of parents' kinds.
    crds: BTreeMap<GroupKind, String>,
    looked_up: Option<Instant>,
}

impl Targets {
    /// Follows the host's Reconcilers, and returns the objects that exist.
    pub async fn find(&mut self, supervisor: &Supervisor, host: &Name) -> Vec<(Url, Arc<Cached>)> {
        let (cluster, wanted) = (&supervisor.shared.cluster, self.wanted(supervisor, host).await);
        self.known.retain(|target, known| {
            wanted.contains(target) && !matches!(known, Err(at) if at.elapsed() > AFTER_REFUSAL)
        });
        let mut found = Vec::new();
        for (target, name) in wanted {
            let (info, key) = (target.info(), (target, name.clone()));
            let url = Url::object(&info, "", &name);
            if !self.known.contains_key(&key) {
                let watch = match cluster.api.get::<Value>(&url).await {
                    Ok(_) => Ok(cluster.watches.open(&info.into(), None, Filter::Named(name.clone()))),
                    Err(error) => {
                        debug!("it does not fill in the caBundle of {name}: {error}");
                        Err(Instant::now())
                    }
                };
                self.known.insert(key.clone(), watch);
            }
            let cached = self.known.get(&key).and_then(|watch| watch.as_ref().ok()?.get(&Key::new("", &name)));
            found.extend(cached.map(|cached| (url, cached)));
        }
        found
    }

    async fn wanted(&mut self, supervisor: &Supervisor, host: &Name) -> BTreeSet<(Target, String)> {
        let (mut wanted, mut kinds) = (BTreeSet::from([(Target::Validating, host.service.clone())]), BTreeSet::new());
        for (reconciler, handle) in supervisor.handles.lock().iter() {
            let name = format!("{}.{reconciler}", host.service);
            wanted.extend([(Target::Mutating, name.clone()), (Target::Validating, name)]);
            kinds.extend(handle.wanted.borrow().parent_kind().filter(|kind| !kind.is_built_in()));
        }
        self.crds.retain(|kind, _| kinds.contains(kind));
        if self.crds.len() < kinds.len() && self.looked_up.is_none_or(|at| at.elapsed() > AFTER_REFUSAL / 3) {
            self.looked_up = Some(Instant::now());
            let served = tokio::time::timeout(LOOKUP_DEADLINE, supervisor.shared.cluster.discovery.served()).await;
            let served = served.ok().and_then(Result::ok).unwrap_or_default();
            let parents = served.iter().filter(|info| kinds.contains(&info.kind));
            self.crds.extend(parents.map(|info| (info.kind.clone(), format!("{}.{}", info.plural, info.kind.group))));
        }
        wanted.extend(self.crds.values().map(|name| (Target::Crd, name.clone())));
        wanted
    }
}
