//! A Reconciler's spec, bound to the cluster: its kinds looked up, its paths checked and its watches open.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::{ApiError, Cluster, Discovery, Filter, Key, Shard, WatchSet};
use trimtab_plan::{
    DependentKind, DependentOptions, GroupKind, KindInfo, ObjectId, Parent, ParentKind, Policy, Problem, ReferenceKind,
    Selector, UserRules, reconciler_rules,
};
use trimtab_spec::{ObjectName, Reconciler, Reference, Role, Spec, dependents_fault, scope, stash_place};

use crate::problems::unavailable;
use crate::strays::{self, Strays};

#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("{0}")]
    Invalid(String),
    #[error("the cluster does not serve {kind} in {api_version}{hint}")]
    NotServed { api_version: String, kind: String, hint: String },
    #[error(transparent)]
    Api(#[from] ApiError),
}

pub struct BoundSpec {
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
    /// How many pods each parent read at its last call, against which the brake counts evictions.
    pub(crate) evictable: Mutex<HashMap<Key, usize>>,
    pub(crate) strays: Strays,
}

impl BoundSpec {
    /// A spec that is `running` stays bound when a schema stops fitting its paths; only that kind's objects stop.
    pub async fn bind(
        reconciler: Arc<Reconciler>,
        cluster: &Arc<Cluster>,
        running: bool,
    ) -> Result<Arc<Self>, BindError> {
        Self::bind_shard(reconciler, cluster, cluster.shard, running).await
    }

    /// The same spec, with the parents and dependents of every shard in its caches.
    pub async fn for_all_shards(self: &Arc<Self>, cluster: &Arc<Cluster>) -> Result<Arc<Self>, BindError> {
        match cluster.shard {
            Shard::WHOLE => Ok(self.clone()),
            _ => Self::bind_shard(self.reconciler.clone(), cluster, Shard::WHOLE, true).await,
        }
    }

    async fn bind_shard(
        reconciler: Arc<Reconciler>,
        cluster: &Arc<Cluster>,
        shard: Shard,
        running: bool,
    ) -> Result<Arc<Self>, BindError> {
        let spec = &reconciler.spec;
        let cluster = cluster
            .impersonating(spec.service_account.as_ref().map(ObjectName::user_name))
            .map_err(|error| BindError::Invalid(format!("{error:#}")))?;
        let mut policy = bind_policy(&reconciler, &cluster.discovery, running).await?;
        policy.is_sharded = cluster.shard != Shard::WHOLE;
        let referenced: Vec<_> = spec.references.iter().map(|entry| (&*entry.api_version, &*entry.kind)).collect();
        let infos = cluster.discovery.kinds(&referenced).await?;
        let (parent, kinds) = (policy.parent.info.clone(), &policy.dependents);
        let open = |info: &Arc<KindInfo>, globs: &Option<Vec<String>>, filter| {
            cluster.watches.open(info, scope(spec, globs.as_ref()), filter)
        };
        let open_reference = |(entry, info): (&Reference, Option<Arc<KindInfo>>)| {
            // Few of a kind are named by a parent. Patches and evictions are planned on the cache.
            let is_sparse = entry.name_field_path.is_some() && entry.writable.is_empty() && !entry.evictable;
            let filter = |info: &KindInfo| {
                if is_sparse || info.kind.is_secret() { Filter::Metadata } else { Filter::EVERYTHING }
            };
            info.map(|info| open(&info, &entry.namespaces, filter(&info)))
        };
        // An observer is called for a parent that no longer matches, and has no finalizer to show that.
        let selects_all =
            policy.selection.labels == Selector::default() && policy.selection.annotations == Selector::default();
        let of_parents = if selects_all || policy.observe {
            Filter::InShard(shard)
        } else {
            Filter::Selected(shard, policy.selection.clone())
        };
        let mut dependents = Vec::new();
        for kind in kinds {
            let info = match kind.info.clone() {
                None => cluster.discovery.in_any_version(&kind.kind).await?,
                info => info,
            };
            dependents.extend(info.map(|info| open(&info, &kind.options.namespaces, Filter::Dependents(shard))));
        }
        let open_stash = |kind: &Arc<DependentKind>| {
            let (info, namespaces) = stash_place(spec, kind)?;
            Some((kind.kind.clone(), cluster.watches.open(&info.into(), namespaces, Filter::Dependents(shard))))
        };
        let bound = Self {
            evictable: Mutex::default(),
            strays: Strays::default(),
            parents: open(&parent, &None, of_parents),
            dependents,
            stashes: kinds.iter().filter_map(open_stash).collect(),
            references: spec.references.iter().zip(infos).map(open_reference).collect(),
            policy,
            reconciler,
            cluster,
        };
        for watches in bound.caches() {
            watches.started().await;
        }
        if bound.policy.options.adopts_unmarked {
            strays::search(&bound).await?;
        }
        Ok(Arc::new(bound))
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
    pub fn watch_error(&self) -> Option<ApiError> {
        std::iter::once(&self.parents).chain(&self.dependents).find_map(|watches| watches.failure(None))
    }

    /// Whether both see the same kinds with the same schemas.
    pub fn has_kinds_of(&self, other: &Self) -> bool {
        self.watches().map(|watches| &watches.info).eq(other.watches().map(|watches| &watches.info))
    }

    pub fn dependents_of(&self, kind: &GroupKind) -> Option<&WatchSet> {
        self.dependents.iter().find(|watches| watches.info.kind == *kind)
    }

    pub async fn user_rules(&self, parent: &Parent) -> Result<UserRules, Problem> {
        let (policy, discovery) = (&self.policy, &self.cluster.discovery);
        let mut served = Vec::new();
        if UserRules::names_undeclared_kind(policy, parent) {
            let kinds = discovery.served().await.map_err(|error| unavailable("list the cluster's kinds", &error))?;
            served.extend(kinds.iter().map(|info| info.kind.clone()));
        }
        let rules = UserRules::read(policy, parent, &served);
        if !rules.invalid.is_empty() {
            // The field may be one that its CRD has only just gained.
            discovery.nudge();
        }
        Ok(rules)
    }

    pub async fn fetch(&self, info: &KindInfo, id: &ObjectId) -> Result<Option<Value>, Problem> {
        let fetched = self.cluster.fetch(info, id).await;
        fetched.map_err(|error| unavailable(&format!("read {id}"), &error))
    }
}

/// Checks the spec against the cluster's kinds.
pub async fn bind_policy(reconciler: &Reconciler, discovery: &Discovery, running: bool) -> Result<Policy, BindError> {
    let Spec { resource, dependents, options, .. } = &reconciler.spec;
    let mut infos = discovery.kinds(&reconciler.spec.kinds()).await?.into_iter();
    let parent = infos.next().flatten();
    let is_cluster_scoped = parent.as_ref().is_some_and(|parent| !parent.namespaced);
    let everywhere = (options.reaches_all_namespaces && is_cluster_scoped).then(|| vec!["*".into()]);
    let kinds = dependents.iter().zip(infos.by_ref()).map(|(options, info)| {
        let namespaces = options.namespaces.clone().or(everywhere.clone());
        Arc::new(DependentKind::new(DependentOptions { namespaces, ..options.clone() }, info))
    });
    let kinds: Vec<_> = kinds.collect();
    if let Some(fault) = dependents_fault(&kinds).filter(|_| !running) {
        return Err(BindError::Invalid(fault));
    }
    let mut references = Vec::new();
    for (index, (entry, info)) in reconciler.spec.references.iter().zip(infos).enumerate() {
        let kind = ReferenceKind::new(index, entry.options(), entry.on_conflict, entry.evictable, info);
        if let Some(fault) = kind.rules.fault.as_ref().filter(|_| !running) {
            return Err(BindError::Invalid(format!("spec.references[{index}] ({}): {fault}", entry.kind)));
        }
        references.extend((kind.is_writable() || kind.evictable).then(|| Arc::new(kind)));
    }
    let not_served = || {
        let (api_version, kind) = (resource.api_version.clone(), resource.kind.clone());
        let hint = match discovery.meant(&api_version, &kind) {
            None => "; is its CRD installed?".into(),
            meant => trimtab_plan::text::suggestion(meant),
        };
        BindError::NotServed { api_version, kind, hint }
    };
    let parent = parent.ok_or_else(not_served)?;
    let invalid = |fault: String| BindError::Invalid(format!("spec.resource: {fault}"));
    if resource.namespaces.is_some() && !parent.namespaced {
        return Err(invalid(format!("{} is cluster-scoped, so namespaces does not apply", resource.kind)));
    }
    let rules = || reconciler_rules(resource.rules(), &parent.kind, &parent.schema).map_err(invalid);
    let external = reconciler.spec.suits_external_resource().then(rules).transpose()?;
    let controller = resource.role() == Role::Controller;
    let parent =
        ParentKind::new(parent, controller, resource.writable.as_deref(), &resource.ignorable).map_err(invalid)?;
    let mut policy = Policy::new(reconciler.name(), parent, kinds);
    policy.finalizers.extend(options.former_finalizer.clone());
    let (selection, observe) = (resource.selection(), reconciler.spec.observe);
    Ok(Policy { references, selection, observe, external, options: options.clone(), ..policy })
}
