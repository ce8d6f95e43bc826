//! Answers a plugin's reads: only what the Reconciler declares, and never "none" for "don't know".

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use trimtab_cluster::{ApiError, Key, Listed, Lookup, WatchSet, is_cut};
use trimtab_contract::{Kind, Query, ReadError, ReadErrorReason};
use trimtab_plan::{GroupKind, Object, ObjectId, is_inherited, is_ours, is_restored, is_shared_by};
use trimtab_spec::{Reference, is_dns_label};

use super::interests::Interest;
use super::read_log::Read;
use super::snapshot::Context;
use crate::problems::too_deep;

type Found = BTreeMap<Key, Value>;

/// Only the Reconciler's dependents and references can be read.
pub async fn read(context: &Context, kind: &Kind, query: &Query) -> Result<Found, ReadError> {
    let _span = context.span.id().map(|parent| tracing::trace_span!(parent: parent, "read", kind = kind.kind));
    let bound = &context.bound;
    let of_kind = |api_version: &str, name: &str| api_version == kind.api_version && name == kind.kind;
    let references = bound.spec().references.iter().zip(&bound.references);
    let mut references: Vec<_> = references.filter(|(entry, _)| of_kind(&entry.api_version, &entry.kind)).collect();
    let group_kind = GroupKind::new(&kind.api_version, &kind.kind);
    let dependent = bound.policy.dependent_in_version(&group_kind, &kind.api_version);
    let undeclared = |list| {
        ReadErrorReason::NotDeclared
            .because(format!("{} in {} is not in the Reconciler's {list}", kind.kind, kind.api_version))
    };
    match query {
        Query::Dependents => references.clear(),
        Query::References if references.is_empty() => return Err(undeclared("references")),
        _ => {}
    }
    if references.is_empty() && dependent.is_none() {
        return Err(undeclared(if matches!(query, Query::Dependents) { "dependents" } else { "references" }));
    }

    let watches = references.first().map_or(bound.dependents_of(&group_kind), |(_, watches)| watches.as_ref());
    let Some(watches) = watches.filter(|watches| watches.info.api_version == kind.api_version) else {
        context.reads.add(Read::NotServed { api_version: kind.api_version.clone(), kind: kind.kind.clone() });
        return Err(ReadErrorReason::NotServed
            .because(format!("the cluster does not serve {} in {}", kind.kind, kind.api_version)));
    };
    let search = to_lookup(context, query, watches.info.namespaced)?;
    let mut found = Found::new();
    let mut granted = false;
    for (entry, watches) in references.iter().filter_map(|(entry, watches)| Some((entry, watches.as_ref()?))) {
        granted |= read_reference(context, entry, watches, &search, &mut found).await?;
    }
    if let Some(watches) = bound
        .dependents_of(&group_kind)
        .filter(|_| dependent.is_some() && !granted && !matches!(query, Query::References))
    {
        let own = read_dependents(context, watches, &search)?;
        // In another namespace it more likely asks for a reference, of which "none" would be a guess.
        let is_elsewhere =
            search.namespace.as_deref().is_some_and(|asked| !asked.is_empty() && asked != context.parent.id.namespace);
        if !(own.is_empty() && is_elsewhere && !references.is_empty()) {
            return Ok(own);
        }
    }
    if !granted {
        let place = search.namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        let name = search.name.map(|name| format!("/{name}")).unwrap_or_default();
        return Err(ReadErrorReason::NotDeclared
            .because(format!("the Reconciler's references do not grant {}{name}{place}", kind.kind)));
    }
    Ok(found)
}

fn to_lookup(context: &Context, query: &Query, namespaced: bool) -> Result<Lookup, ReadError> {
    let invalid = |message: String| ReadErrorReason::InvalidQuery.because(message);
    let (namespace, name, selector) = match query {
        Query::Dependents | Query::References => (Some("*"), None, ""),
        Query::Get { namespace, name } => (namespace.as_deref(), Some(name.clone()), ""),
        Query::Find { namespace, selector } => (namespace.as_deref(), None, selector.as_str()),
    };
    let namespace = match namespace.filter(|namespace| !namespace.is_empty()).or(context.parent.own_namespace()) {
        _ if !namespaced => Some(String::new()),
        Some("*") if name.is_none() => None,
        Some(namespace) if is_dns_label(namespace) => Some(namespace.to_owned()),
        Some(_) => return Err(invalid("that is not the name of a namespace".into())),
        None => return Err(invalid("the parent has no namespace, so the read must name one".into())),
    };
    Ok(Lookup { namespace, name, selector: selector.parse().map_err(invalid)? })
}

fn read_dependents(context: &Context, watches: &WatchSet, search: &Lookup) -> Result<Found, ReadError> {
    let fail = |error: ApiError| {
        let lookup =
            Lookup { namespace: context.dependents_namespace(watches).map(str::to_owned), ..Lookup::default() };
        context.reads.add(Read::Reference { watches: watches.clone(), lookup, answer: Err(error.clone()) });
        Err(unavailable(&error))
    };
    if let Some(error) = context.watch_failure(watches) {
        return fail(error);
    }
    let named = search.namespace.as_ref().zip(search.name.as_ref()).map(|(namespace, name)| Key::new(namespace, name));
    let missed =
        named.filter(|key| ObjectId::is_valid_segment(&key.name) && !context.live.contains_key(&key.id(&watches.info)));
    if context.kinds_read.lock().insert(watches.info.kind.clone()) || missed.is_some() {
        context.reads.add(Read::Dependents { watches: watches.clone(), named: missed, version: watches.version() });
    }
    let wanted = |(id, object): &(&ObjectId, &Value)| {
        id.kind == watches.info.kind
            && search.namespace.as_ref().is_none_or(|namespace| *namespace == id.namespace)
            && search.name.as_ref().is_none_or(|name| *name == id.name)
            && search.selector.matches(|key| object.label(key))
            && (is_shared_by(context.policy(), &context.parent, object)
                || is_ours(context.policy(), &context.parent, object)
                || is_inherited(context.policy(), &context.parent, object)
                || (search.name.is_some() && is_restored(context.policy(), &context.parent, object)))
    };
    let found = Vec::from_iter(context.live.iter().filter(wanted));
    if let Some((id, _)) = found.iter().find(|(_, object)| is_cut(object)) {
        return fail(ApiError::Unavailable(too_deep(&id.shown_to(&context.parent.id)).message));
    }
    Ok(found.into_iter().map(|(id, object)| (Key::of(id), object.clone())).collect())
}

/// Adds what one entry grants of the search, and returns whether it grants any.
async fn read_reference(
    context: &Context,
    entry: &Reference,
    watches: &WatchSet,
    search: &Lookup,
    found: &mut Found,
) -> Result<bool, ReadError> {
    let reaches =
        |namespace: &str| !watches.info.namespaced || context.parent.reaches(entry.namespaces.as_deref(), namespace);
    let named = entry.name_field_path.as_ref().map(|path| path.names(&context.parent.object));
    let names = match (&search.name, named) {
        (Some(name), Some(named)) if !named.contains(name) => return Ok(false),
        (Some(name), _) => Some([name.clone()].into()),
        (None, named) => named,
    };
    let own = context.parent.own_namespace().filter(|_| entry.namespaces.is_none());
    let namespace = search.namespace.as_deref().or(own);
    if !namespace.map_or(entry.namespaces.is_some(), reaches) {
        return Ok(false);
    }
    let lookup = |name| Lookup { namespace: namespace.map(str::to_owned), name, selector: search.selector.clone() };
    let lookups = match names {
        Some(names) => {
            names.into_iter().filter(|name| ObjectId::is_valid_segment(name)).map(Some).map(lookup).collect()
        }
        None => vec![lookup(None)],
    };
    let mut candidates = Vec::new();
    for lookup in &lookups {
        let kind = watches.info.kind.clone();
        context.track(match (namespace, &lookup.name) {
            (Some(namespace), Some(name)) => {
                Interest::Named(ObjectId { kind, namespace: namespace.into(), name: name.clone() })
            }
            _ => Interest::Matching { kind, namespace: lookup.namespace.clone(), selector: lookup.selector.clone() },
        });
        for part in watches.parts(namespace) {
            candidates.extend(
                look_up(context, part, lookup).await.map_err(|error| unavailable(&error))?.objects.iter().cloned(),
            );
        }
    }
    for cached in candidates.iter().filter(|cached| reaches(&cached.key.namespace)) {
        let Key { namespace, name } = &cached.key;
        tokio::task::coop::consume_budget().await;
        let object = match cached.value() {
            Some(object) => Some(object),
            None => match watches.load(&context.bound.cluster.api, cached).await {
                Ok(object) => object,
                Err(error) => {
                    let lookup = Lookup::named(namespace, name);
                    context.reads.add(Read::Reference { watches: watches.clone(), lookup, answer: Err(error.clone()) });
                    return Err(unavailable(&error));
                }
            },
        };
        object.iter().for_each(|object| context.secrets.lock().learn(object));
        found.extend(object.map(|object| (cached.key.clone(), object)));
    }
    Ok(true)
}

/// While a watch is down the server answers, since its cache would say "none" for "don't know".
async fn look_up(context: &Context, watches: WatchSet, lookup: &Lookup) -> Result<Arc<Listed>, ApiError> {
    if let Some(answer) = context.reads.earlier_answer(&watches, lookup) {
        return Ok(answer);
    }
    let answer = match watches.failure(None) {
        Some(error) => Err(error),
        None if watches.is_cut_off() => {
            watches.fetch(&context.bound.cluster.api, lookup, !watches.info.kind.is_secret()).await
        }
        None => Ok(watches.find(lookup)),
    };
    let answer = answer.map(Arc::new);
    context.reads.add(Read::Reference { watches, lookup: lookup.clone(), answer: answer.clone() });
    answer
}

pub(super) fn unavailable(error: &ApiError) -> ReadError {
    let reason = match error.code() {
        Some(401 | 403) => ReadErrorReason::Forbidden,
        Some(404) => ReadErrorReason::NotServed,
        _ => ReadErrorReason::Unavailable,
    };
    reason.because(error.to_string())
}
