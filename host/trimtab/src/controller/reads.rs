//! Answers a plugin's reads: only what the Reconciler declares, and never "none" for "don't know".

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Serialize, Serializer};
use serde_json::Value;
use tokio::runtime::Handle;
use trimtab_plan::text::Redactor;
use trimtab_plan::{GroupKind, Object, ObjectId, Parent, Selector, is_inherited, is_ours};
use trimtab_sandbox::{Begun, Inputs, Kind, Query, ReadError, Reading};

use super::interests::{Interest, Interests};
use super::{Module, Revision};
use crate::cluster::{ApiError, Key, Url, WatchSet};
use crate::spec::{Reference, is_dns_label};

/// What one reconcile knows of a parent's surroundings.
pub struct View {
    pub revision: Arc<Revision>,
    pub parent: Arc<Parent>,
    /// The dependents that bear the parent's marks, or did until lately.
    pub live: BTreeMap<ObjectId, Value>,
    pub secrets: Mutex<Redactor>,
    /// The kinds of dependent that the plugin looked at.
    pub kinds_read: Mutex<HashSet<GroupKind>>,
    /// Absent in a preview, which nothing triggers again.
    pub interests: Option<Arc<Mutex<Interests>>>,
}

pub struct Reads {
    pub view: Arc<View>,
    pub cause: &'static str,
    pub module: Module,
    /// Requests belong on the host's runtime, where no plugin can delay their connections.
    pub runtime: Handle,
}

impl Inputs for Reads {
    fn object(&self) -> String {
        shown(&self.view.parent.object)
    }

    fn cause(&self) -> String {
        self.cause.into()
    }

    fn managed(&self) -> String {
        self.view.revision.policy.managed(&self.view.parent.object).to_string()
    }

    fn config(&self) -> String {
        self.module.config()
    }

    fn read(&self, kind: Kind, query: Query) -> Reading {
        let view = self.view.clone();
        let reading = Begun::here(&self.runtime, async move { view.read(&kind, &query).await });
        Box::pin(async move {
            let found = reading.end().await.map_err(|error| refusal("Unavailable", error))??;
            Ok(found.values().map(shown).collect())
        })
    }
}

/// `managedFields` is often half of an object, and is the host's business.
fn shown(object: &Value) -> String {
    struct Without<'v>(&'v Value, &'static [&'static str]);

    impl Serialize for Without<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let (Value::Object(members), [first, rest @ ..]) = (self.0, self.1) else {
                return self.0.serialize(serializer);
            };
            let kept = members.iter().filter(|(name, _)| name != first || !rest.is_empty());
            serializer
                .collect_map(kept.map(|(name, value)| (name, Without(value, if name == first { rest } else { &[] }))))
        }
    }

    serde_json::to_string(&Without(object, &["metadata", "managedFields"])).unwrap_or_default()
}

/// A query with its defaults filled in.
struct Search {
    /// `None` is all that are granted.
    namespace: Option<String>,
    name: Option<String>,
    selector: Selector,
}

type Found = BTreeMap<Key, Value>;

impl View {
    pub async fn read(&self, kind: &Kind, query: &Query) -> Result<Found, ReadError> {
        let revision = &self.revision;
        let of_kind = |api_version: &str, name: &str| api_version == kind.api_version && name == kind.kind;
        let references = revision.spec().references.iter().zip(&revision.references);
        let mut references: Vec<_> = references.filter(|(entry, _)| of_kind(&entry.api_version, &entry.kind)).collect();
        let group_kind = GroupKind::new(&kind.api_version, &kind.kind);
        let dependent = revision.policy.dependent_in_version(&group_kind, &kind.api_version);
        let undeclared = |list| {
            refusal("NotDeclared", format!("{} in {} is not in the Reconciler's {list}", kind.kind, kind.api_version))
        };
        match query {
            Query::Dependents => references.clear(),
            Query::References if references.is_empty() => return Err(undeclared("references")),
            _ => {}
        }
        if references.is_empty() && dependent.is_none() {
            return Err(undeclared(if matches!(query, Query::Dependents) { "dependents" } else { "references" }));
        }

        let watches = references.first().map_or(revision.dependents_of(&group_kind), |(_, watches)| watches.as_ref());
        let not_served =
            || refusal("NotServed", format!("the cluster does not serve {} in {}", kind.kind, kind.api_version));
        let search = self.search(query, watches.ok_or_else(not_served)?.info.namespaced)?;
        let mut found = Found::new();
        let mut granted = false;
        for (entry, watches) in references.iter().filter_map(|(entry, watches)| Some((entry, watches.as_ref()?))) {
            granted |= self.read_reference(entry, watches, &search, &mut found).await?;
        }
        if let Some(watches) = revision
            .dependents_of(&group_kind)
            .filter(|_| dependent.is_some() && !granted && !matches!(query, Query::References))
        {
            let own = self.read_dependents(watches, &search)?;
            // In another namespace it more likely asks for a reference, of which "none" would be a guess.
            let is_elsewhere =
                search.namespace.as_deref().is_some_and(|asked| !asked.is_empty() && asked != self.parent.id.namespace);
            if !(own.is_empty() && is_elsewhere && !references.is_empty()) {
                return Ok(own);
            }
        }
        if !granted {
            let place = search.namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
            let name = search.name.map(|name| format!("/{name}")).unwrap_or_default();
            return Err(refusal(
                "NotDeclared",
                format!("the Reconciler's references do not grant {}{name}{place}", kind.kind),
            ));
        }
        Ok(found)
    }

    fn search(&self, query: &Query, namespaced: bool) -> Result<Search, ReadError> {
        let invalid = |message: String| refusal("InvalidQuery", message);
        let (namespace, name, selector) = match query {
            Query::Dependents | Query::References => (Some("*"), None, ""),
            Query::Get { namespace, name } => (namespace.as_deref(), Some(name.clone()), ""),
            Query::Find { namespace, selector } => (namespace.as_deref(), None, selector.as_str()),
        };
        let namespace = match namespace.filter(|namespace| !namespace.is_empty()).or(self.parent.own_namespace()) {
            _ if !namespaced => Some(String::new()),
            Some("*") if name.is_none() => None,
            Some(namespace) if is_dns_label(namespace) => Some(namespace.to_owned()),
            Some(_) => return Err(invalid("that is not the name of a namespace".into())),
            None => return Err(invalid("the parent has no namespace, so the read must name one".into())),
        };
        Ok(Search { namespace, name, selector: selector.parse().map_err(invalid)? })
    }

    fn read_dependents(&self, watches: &WatchSet, search: &Search) -> Result<Found, ReadError> {
        self.watch_failure(watches).map_or(Ok(()), |error| Err(unavailable(&error)))?;
        self.kinds_read.lock().insert(watches.info.kind.clone());
        let wanted = |(id, object): &(&ObjectId, &Value)| {
            id.kind == watches.info.kind
                && search.namespace.as_ref().is_none_or(|namespace| *namespace == id.namespace)
                && search.name.as_ref().is_none_or(|name| *name == id.name)
                && search.selector.matches(|key| object.label(key))
                && (is_ours(&self.revision.policy, &self.parent, object)
                    || is_inherited(&self.revision.policy, &self.parent, object))
        };
        Ok(self.live.iter().filter(wanted).map(|(id, object)| (Key::of(id), object.clone())).collect())
    }

    /// Why this parent's dependents of a kind are not all known.
    pub fn watch_failure(&self, watches: &WatchSet) -> Option<ApiError> {
        let elsewhere =
            self.revision.policy.dependent(&watches.info.kind).is_some_and(|kind| kind.options.namespaces.is_some());
        watches.failure(self.parent.own_namespace().filter(|_| !elsewhere))
    }

    /// Adds what one entry grants of the search, and returns whether it grants any.
    async fn read_reference(
        &self,
        entry: &Reference,
        watches: &WatchSet,
        search: &Search,
        found: &mut Found,
    ) -> Result<bool, ReadError> {
        let reaches =
            |namespace: &str| !watches.info.namespaced || self.parent.reaches(entry.namespaces.as_deref(), namespace);
        let named = entry.name_field_path.as_ref().map(|path| path.names(&self.parent.object));
        let names = match (&search.name, named) {
            (Some(name), Some(named)) if !named.contains(name) => return Ok(false),
            (Some(name), _) => Some([name.clone()].into()),
            (None, named) => named,
        };
        let own = self.parent.own_namespace().filter(|_| entry.namespaces.is_none());
        let namespace = search.namespace.as_deref().or(own);
        if !namespace.map_or(entry.namespaces.is_some(), reaches) {
            return Ok(false);
        }
        watches.failure(namespace).map_or(Ok(()), |error| Err(unavailable(&error)))?;

        let candidates = if let (Some(names), Some(namespace)) = (&names, namespace) {
            let keys =
                names.iter().filter(|name| ObjectId::is_valid_segment(name)).map(|name| Key::new(namespace, name));
            keys.inspect(|key| self.track(Interest::Named(key.id(&watches.info))))
                .filter_map(|key| watches.get(&key))
                .collect()
        } else {
            let (kind, selector) = (watches.info.kind.clone(), search.selector.clone());
            self.track(Interest::Matching { kind, namespace: namespace.map(str::to_owned), selector });
            watches.list(namespace)
        };
        for cached in candidates {
            let Key { namespace, name } = &cached.key;
            if !reaches(namespace)
                || names.as_ref().is_some_and(|names| !names.contains(&**name))
                || !search.selector.matches(|key| cached.label(key))
            {
                continue;
            }
            tokio::task::coop::consume_budget().await;
            let object = match cached.value() {
                Some(object) => Some(object),
                None => self
                    .revision
                    .cluster
                    .api
                    .get(&Url::object(&watches.info, namespace, name))
                    .await
                    .map_err(|error| unavailable(&error))?,
            };
            object.iter().for_each(|object| self.secrets.lock().learn(object));
            found.extend(object.map(|object| (cached.key.clone(), object)));
        }
        Ok(true)
    }

    fn track(&self, interest: Interest) {
        if let Some(interests) = &self.interests {
            interests.lock().add(&Key::of(&self.parent.id), interest);
        }
    }
}

fn refusal(reason: &str, message: String) -> ReadError {
    ReadError { reason: reason.into(), message }
}

fn unavailable(error: &ApiError) -> ReadError {
    let reason = match error.code() {
        Some(401 | 403) => "Forbidden",
        Some(404) => "NotServed",
        _ => "Unavailable",
    };
    refusal(reason, error.to_string())
}
