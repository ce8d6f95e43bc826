//! A Reconciler's spec, bound to the cluster: its kinds looked up, its paths checked and its watches open.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_plan::{
    DependentKind, DependentOptions, GroupKind, ImmutablePolicy, KindInfo, Object, ObjectId, ParentKind, Policy,
    Propagation, marks, reconciler_rules, stash,
};

use crate::cluster::{ApiError, Catalog, Cluster, Filter, Url, WatchSet};
use crate::outbound::Granted;
use crate::spec::{Reconciler, Reference, Role, Spec, dependents_fault};
use crate::whitebox;

#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("{0}")]
    Invalid(String),
    #[error("the cluster does not serve {kind} in {api_version}; is its CRD installed?")]
    NotServed { api_version: String, kind: String },
    #[error(transparent)]
    Api(#[from] ApiError),
}

pub struct Revision {
    pub reconciler: Arc<Reconciler>,
    pub cluster: Arc<Cluster>,
    pub policy: Policy,
    pub parents: WatchSet,
    /// Only the kinds that are served: in the declared version, or else in any.
    pub dependents: Vec<WatchSet>,
    /// For each kind under `Recreate`, where copies are kept during a replacement.
    pub stashes: Vec<(GroupKind, WatchSet)>,
    /// Beside the spec's references. `None` while the kind is not served.
    pub references: Vec<Option<WatchSet>>,
    pub endpoints: Arc<[Granted]>,
    /// Ours, then one that it replaces.
    pub finalizers: Vec<String>,
    /// What Whitebox left, by the UID of its parent. It has no label, so no watch sees it.
    leftovers: Mutex<HashMap<String, Vec<ObjectId>>>,
}

impl Revision {
    /// A spec that is `running` stays bound when a schema stops fitting its paths; only that kind's objects stop.
    pub async fn bind(
        reconciler: Arc<Reconciler>,
        cluster: &Arc<Cluster>,
        running: bool,
    ) -> Result<Arc<Self>, BindError> {
        let spec = &reconciler.spec;
        let cluster = cluster
            .as_account(spec.service_account.as_ref())
            .map_err(|error| BindError::Invalid(format!("{error:#}")))?;
        let policy = bind_policy(&reconciler, &cluster.catalog, running).await?;
        let referenced: Vec<_> = spec.references.iter().map(|entry| (&*entry.api_version, &*entry.kind)).collect();
        let infos = cluster.catalog.kinds(&referenced).await?;
        let (parent, kinds, succeeds_whitebox) =
            (policy.parent.info.clone(), &policy.dependents, policy.succeeds_whitebox);
        let open = |info: &Arc<KindInfo>, globs: &Option<Vec<String>>, filter| {
            cluster.watches.open(info, scope(spec, globs.as_ref()), filter)
        };
        let open_reference = |(entry, info): (&Reference, Option<Arc<KindInfo>>)| {
            info.map(|info| {
                open(
                    &info,
                    &entry.namespaces,
                    if info.kind.is_secret() { Filter::Metadata } else { Filter::EVERYTHING },
                )
            })
        };
        let mut dependents = Vec::new();
        for kind in kinds {
            let info = match kind.info.clone() {
                None => cluster.catalog.in_any_version(&kind.kind).await?,
                info => info,
            };
            dependents
                .extend(info.map(|info| open(&info, &kind.options.namespaces, Filter::Dependents(cluster.shard))));
        }
        let open_stash = |kind: &Arc<DependentKind>| {
            let (info, namespaces) = stash_place(spec, kind)?;
            Some((kind.kind.clone(), cluster.watches.open(&info.into(), namespaces, Filter::Dependents(cluster.shard))))
        };
        let former = succeeds_whitebox.then(|| whitebox::finalizer(&parent.kind));
        let endpoints = spec.external.iter().flat_map(|external| &external.endpoints).map(|endpoint| {
            Granted::new(endpoint).map_err(|error| {
                BindError::Invalid(format!("spec.external: the endpoint {}: {error:#}", endpoint.name))
            })
        });
        let revision = Self {
            endpoints: endpoints.collect::<Result<_, _>>()?,
            finalizers: [marks::finalizer(reconciler.name())].into_iter().chain(former).collect(),
            leftovers: Mutex::default(),
            parents: open(&parent, &None, Filter::Share(cluster.shard)),
            dependents,
            stashes: kinds.iter().filter_map(open_stash).collect(),
            references: spec.references.iter().zip(infos).map(open_reference).collect(),
            policy,
            reconciler,
            cluster,
        };
        for watches in revision.caches() {
            watches.started().await;
        }
        if succeeds_whitebox {
            revision.find_leftovers().await?;
        }
        Ok(Arc::new(revision))
    }

    async fn find_leftovers(&self) -> Result<(), ApiError> {
        let (parent, everywhere) = (&self.policy.parent.info.kind, [String::new()].into());
        for WatchSet { info, .. } in &self.dependents {
            let controlled = |object: Value| {
                let mut owners = object.metadata()["ownerReferences"].items().iter();
                let owner = owners.find(|owner| owner["controller"] == true && GroupKind::of(owner) == *parent)?;
                Some((owner["uid"].text().to_owned(), ObjectId { kind: info.kind.clone(), ..ObjectId::of(&object) }))
            };
            for namespace in scope(self.spec(), None).filter(|_| info.namespaced).as_ref().unwrap_or(&everywhere) {
                let url = Url::collection(info, namespace).query("labelSelector", &format!("!{}", marks::RECONCILER));
                for (uid, id) in self.cluster.api.list(&url, true, controlled).await? {
                    self.leftovers.lock().entry(uid).or_default().push(id);
                }
            }
        }
        Ok(())
    }

    pub fn leftovers(&self, parent_uid: &str) -> Vec<ObjectId> {
        self.leftovers.lock().get(parent_uid).cloned().unwrap_or_default()
    }

    /// Keeps only those that are still to be taken over.
    pub fn retain_leftovers(&self, parent_uid: &str, is_left: impl Fn(&ObjectId) -> bool) {
        self.leftovers.lock().get_mut(parent_uid).into_iter().for_each(|ids| ids.retain(&is_left));
    }

    pub fn holds(&self, parent: &Value) -> bool {
        self.finalizers.iter().any(|name| parent.has_finalizer(name))
    }

    pub fn propagation(&self, parent: &Value) -> Propagation {
        Propagation::of(parent, &self.finalizers[0])
    }

    pub fn spec(&self) -> &Spec {
        &self.reconciler.spec
    }

    pub fn name(&self) -> &str {
        self.reconciler.name()
    }

    pub fn watches(&self) -> impl Iterator<Item = &WatchSet> {
        std::iter::once(&self.parents).chain(&self.dependents).chain(self.references.iter().flatten())
    }

    /// Also those of stashes, without which all but a replacement works.
    pub fn caches(&self) -> impl Iterator<Item = &WatchSet> {
        self.watches().chain(self.stashes.iter().map(|(_, watches)| watches))
    }

    /// Why the parents or the dependents are not all known.
    pub fn blindness(&self) -> Option<ApiError> {
        std::iter::once(&self.parents).chain(&self.dependents).find_map(|watches| watches.failure(None))
    }

    /// Whether both see the same kinds with the same schemas.
    pub fn has_kinds_of(&self, other: &Self) -> bool {
        self.watches().map(|watches| &watches.info).eq(other.watches().map(|watches| &watches.info))
    }

    pub fn dependents_of(&self, kind: &GroupKind) -> Option<&WatchSet> {
        self.dependents.iter().find(|watches| watches.info.kind == *kind)
    }
}

/// Checks the spec against the cluster's kinds.
pub async fn bind_policy(reconciler: &Reconciler, catalog: &Catalog, running: bool) -> Result<Policy, BindError> {
    let Spec { resource, dependents, plugin, .. } = &reconciler.spec;
    let mut infos = catalog.kinds(&reconciler.spec.kinds()).await?.into_iter();
    let parent = infos.next().flatten();
    let succeeds_whitebox = plugin.whitebox.is_some();
    let everywhere =
        (succeeds_whitebox && parent.as_ref().is_some_and(|parent| !parent.namespaced)).then(|| vec!["*".into()]);
    let kinds = dependents.iter().zip(infos).map(|(options, info)| {
        let namespaces = options.namespaces.clone().or(everywhere.clone());
        Arc::new(DependentKind::new(DependentOptions { namespaces, ..options.clone() }, info))
    });
    let kinds: Vec<_> = kinds.collect();
    if let Some(fault) = dependents_fault(&kinds).filter(|_| !running) {
        return Err(BindError::Invalid(fault));
    }
    let not_served = || BindError::NotServed { api_version: resource.api_version.clone(), kind: resource.kind.clone() };
    let parent = parent.ok_or_else(not_served)?;
    let invalid = |fault: String| BindError::Invalid(format!("spec.resource: {fault}"));
    if resource.namespaces.is_some() && !parent.namespaced {
        return Err(invalid(format!("{} is cluster-scoped, so namespaces does not apply", resource.kind)));
    }
    let rules = |_| reconciler_rules(resource.rules(), &parent.kind, &parent.schema).map_err(invalid);
    let external = reconciler.spec.external.as_ref().map(rules).transpose()?;
    let controller = resource.role() == Role::Controller;
    let parent =
        ParentKind::new(parent, controller, resource.writable.as_deref(), &resource.ignorable).map_err(invalid)?;
    let may_delete_parent = plugin.whitebox.as_ref().is_some_and(|habits| habits.allows_parent_deletion);
    Ok(Policy { succeeds_whitebox, may_delete_parent, external, ..Policy::new(reconciler.name(), parent, kinds) })
}

/// The namespaces to watch, where they can be listed. That needs no cluster-wide rights.
pub fn scope(spec: &Spec, globs: Option<&Vec<String>>) -> Option<BTreeSet<String>> {
    let names = globs.or(spec.resource.namespaces.as_ref())?;
    (!names.iter().any(|name| name.contains(['*', '?']))).then(|| names.iter().cloned().collect())
}

/// The kind and the namespaces of the stashes for a kind of dependent, if it is ever replaced.
pub fn stash_place(spec: &Spec, kind: &DependentKind) -> Option<(KindInfo, Option<BTreeSet<String>>)> {
    let info =
        kind.info.as_ref().filter(|_| kind.options.on_immutable == ImmutablePolicy::Recreate && !spec.observe)?;
    Some((stash::kind_for(&kind.kind), scope(spec, kind.options.namespaces.as_ref().filter(|_| info.namespaced))))
}
