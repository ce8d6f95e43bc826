//! Finds the parents that have a claim with given names, under any Reconciler that this host can know of.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use trimtab_cluster::{ApiError, ExternalScope, Lookup, Shard, Url};
use trimtab_plan::external::OwnershipRecord;
use trimtab_plan::{GroupKind, KindInfo, ObjectId, Problem};
use trimtab_spec::{API_VERSION, ObjectName, Reconciler, Status, scope};

use crate::bound_spec::BoundSpec;
use crate::problems::unavailable;

/// Each parent with at least its metadata.
pub type Claimants = BTreeMap<ObjectId, Value>;

/// How far to look.
#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    /// Among the parents that this Reconciler watches.
    Watched,
    /// Wherever the host has the right to.
    Visible,
    /// It fails if a Reconciler of the same service has parents that the host may not list.
    Everywhere,
    /// Everywhere, and in no cache.
    Confirmed,
}

/// `None` if the Reconciler has no resources outside the cluster.
pub fn external_scope(reconciler: &Reconciler) -> Option<ExternalScope> {
    let spec = &reconciler.spec;
    let urls = spec.endpoints().iter().filter_map(|endpoint| endpoint.url().ok());
    spec.suits_external_resource().then(|| ExternalScope {
        reconciler: reconciler.name().to_owned(),
        api_version: spec.resource.api_version.clone(),
        kind: spec.resource.kind.clone(),
        namespaces: scope(spec, None),
        user: spec.service_account.as_ref().map(ObjectName::user_name),
        origins: urls.map(|url| url.origin().ascii_serialization()).collect(),
    })
}

/// `asking` is the UID of a parent that need not be among them.
pub async fn claimants(bound: &BoundSpec, key: u64, asking: &str, search: Search) -> Result<Claimants, Problem> {
    let (parents, cluster) = (&bound.parents, &bound.cluster);
    let failed = |error| unavailable("look for another parent of the resource", &error);
    let Some(own) = external_scope(&bound.reconciler) else { return Ok(Claimants::new()) };
    let is_wide = search != Search::Watched && !cluster.api.is_offline();

    // A host that runs from a file may have its parents in any other namespace.
    let mut whole_kind = None;
    if is_wide && (own.namespaces.is_some() || search == Search::Confirmed) {
        whole_kind = if_visible(listed(bound, None, &parents.info, "", key).await).map_err(failed)?;
    }
    let has_whole_kind = whole_kind.is_some() || own.namespaces.is_none();
    let mut found = match whole_kind {
        Some(found) => found,
        None => watched(bound, key, asking, search).await.map_err(failed)?,
    };
    if !is_wide {
        return Ok(found);
    }
    let mut searched = BTreeSet::from_iter(has_whole_kind.then(|| (parents.info.kind.clone(), String::new())));
    for other in other_scopes(bound, &own).await.map_err(failed)? {
        let doing = format!("look for another parent of the resource under the Reconciler {}", other.reconciler);
        let failed = |error| unavailable(&doing, &error);
        let kind = GroupKind::new(&other.api_version, &other.kind);
        let served = cluster.discovery.served().await.map_err(failed)?;
        let Some(info) = served.iter().find(|info| info.kind == kind) else { continue };
        for namespace in other.namespaces.filter(|_| info.namespaced).unwrap_or_else(|| [String::new()].into()) {
            if !searched.contains(&(kind.clone(), String::new())) && searched.insert((kind.clone(), namespace.clone()))
            {
                let listed = listed(bound, other.user.as_deref(), info, &namespace, key).await;
                let listed = if search == Search::Visible { if_visible(listed) } else { listed.map(Some) };
                found.extend(listed.map_err(failed)?.into_iter().flatten());
            }
        }
    }
    Ok(found)
}

async fn watched(bound: &BoundSpec, key: u64, asking: &str, search: Search) -> Result<Claimants, ApiError> {
    let (parents, cluster) = (&bound.parents, &bound.cluster);
    // This host writes all the claims of this Reconciler, so its cache has them, unless other shards write some.
    let listed = match cluster.shard == Shard::WHOLE && !parents.is_cut_off() && search != Search::Confirmed {
        true => parents.find(&Lookup::default()),
        false => parents.fetch(&cluster.api, &Lookup::default(), false).await?,
    };
    let mut found = Claimants::new();
    for other in listed.objects.iter().filter(|other| other.claim == Some(key) && *other.uid != *asking) {
        let id = other.key.id(&parents.info);
        found.extend(cluster.fetch(&parents.info, &id).await?.map(|live| (id, live)));
    }
    Ok(found)
}

/// Those of the host's files and of the cluster that reach one of the same services.
async fn other_scopes(bound: &BoundSpec, own: &ExternalScope) -> Result<Vec<ExternalScope>, ApiError> {
    let host = bound.cluster.host();
    let scopes_of = |object: Value| {
        let specs = [&object["spec"], &Status::json_of(&object)["acceptedSpec"]];
        Some(specs.map(|spec| external_scope(&Reconciler::from_object(&object, spec).ok()?)))
    };
    let stored = host.api.list(&Url::group(API_VERSION).segment("reconcilers"), false, scopes_of).await;
    let mut scopes = host.external_scopes.lock().clone();
    scopes.extend(if_visible(stored)?.into_iter().flatten().flatten().flatten());
    scopes.retain(|other| other.reconciler != own.reconciler && !other.origins.is_disjoint(&own.origins));
    Ok(scopes)
}

/// Asks as this Reconciler, then as the host, then as `user` if the host runs a Reconciler that way.
async fn listed(
    bound: &BoundSpec,
    user: Option<&str>,
    info: &KindInfo,
    namespace: &str,
    key: u64,
) -> Result<Claimants, ApiError> {
    let has_claim = |parent: Value| {
        (OwnershipRecord::of(&parent, None)?.key() == Some(key))
            .then(|| (ObjectId { kind: info.kind.clone(), ..ObjectId::of(&parent) }, parent))
    };
    let (url, host) = (Url::collection(info, namespace), bound.cluster.host());
    let mut found = bound.cluster.api.list(&url, true, has_claim).await;
    let account = user.and_then(|user| host.account_in_use(user));
    for other in bound.spec().service_account.iter().map(|_| host).chain(account.as_deref()) {
        if found.as_ref().is_err_and(|error| error.code() == Some(403)) {
            found = other.api.list(&url, true, has_claim).await;
        }
    }
    found.map(Claimants::from_iter)
}

fn if_visible<T>(listed: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    listed.map(Some).or_else(|error| if matches!(error.code(), Some(403 | 404)) { Ok(None) } else { Err(error) })
}
