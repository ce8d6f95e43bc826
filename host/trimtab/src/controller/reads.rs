//! Answers a plugin's reads: only what the Reconciler declares, and never "none" for "don't know".

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Serialize, Serializer};
use serde_json::Value;
use tokio::runtime::Handle;
use trimtab_plan::text::Redactor;
use trimtab_plan::{DeletionPolicy, GroupKind, Object, ObjectId, Parent, is_inherited, is_ours};
use trimtab_sandbox::{Begun, Inputs, Kind, Query, ReadError, Reading};

use super::interests::{Interest, Interests};
use super::read_log::{Read, ReadLog};
use super::{Module, Revision};
use crate::cluster::{ApiError, Key, Listed, Lookup, Url, WatchSet};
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
    pub reads: ReadLog,
    /// The deletion policies that the output asks for, whether or not it is admitted.
    pub instructed: Mutex<Option<BTreeMap<ObjectId, DeletionPolicy>>>,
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
        let Some(watches) = watches.filter(|watches| watches.info.api_version == kind.api_version) else {
            self.reads.add(Read::NotServed { api_version: kind.api_version.clone(), kind: kind.kind.clone() });
            return Err(refusal(
                "NotServed",
                format!("the cluster does not serve {} in {}", kind.kind, kind.api_version),
            ));
        };
        let search = self.search(query, watches.info.namespaced)?;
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

    fn search(&self, query: &Query, namespaced: bool) -> Result<Lookup, ReadError> {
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
        Ok(Lookup { namespace, name, selector: selector.parse().map_err(invalid)? })
    }

    fn read_dependents(&self, watches: &WatchSet, search: &Lookup) -> Result<Found, ReadError> {
        if let Some(error) = self.watch_failure(watches) {
            let lookup =
                Lookup { namespace: self.dependents_namespace(watches).map(str::to_owned), ..Lookup::default() };
            self.reads.add(Read::Reference { watches: watches.clone(), lookup, answer: Err(error.clone()) });
            return Err(unavailable(&error));
        }
        let named =
            search.namespace.as_ref().zip(search.name.as_ref()).map(|(namespace, name)| Key::new(namespace, name));
        let missed = named
            .filter(|key| ObjectId::is_valid_segment(&key.name) && !self.live.contains_key(&key.id(&watches.info)));
        if self.kinds_read.lock().insert(watches.info.kind.clone()) || missed.is_some() {
            self.reads.add(Read::Dependents { watches: watches.clone(), named: missed, version: watches.version() });
        }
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
        watches.failure(self.dependents_namespace(watches))
    }

    /// The one namespace that they can be in, if there is only one.
    pub fn dependents_namespace(&self, watches: &WatchSet) -> Option<&str> {
        let elsewhere =
            self.revision.policy.dependent(&watches.info.kind).is_some_and(|kind| kind.options.namespaces.is_some());
        self.parent.own_namespace().filter(|_| !elsewhere && watches.info.namespaced)
    }

    /// Adds what one entry grants of the search, and returns whether it grants any.
    async fn read_reference(
        &self,
        entry: &Reference,
        watches: &WatchSet,
        search: &Lookup,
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
            self.track(match (namespace, &lookup.name) {
                (Some(namespace), Some(name)) => {
                    Interest::Named(ObjectId { kind, namespace: namespace.into(), name: name.clone() })
                }
                _ => {
                    Interest::Matching { kind, namespace: lookup.namespace.clone(), selector: lookup.selector.clone() }
                }
            });
            for part in watches.parts(namespace) {
                candidates.extend(
                    self.look_up(part, lookup).await.map_err(|error| unavailable(&error))?.objects.iter().cloned(),
                );
            }
        }
        for cached in candidates.iter().filter(|cached| reaches(&cached.key.namespace)) {
            let Key { namespace, name } = &cached.key;
            tokio::task::coop::consume_budget().await;
            let object = match cached.value() {
                Some(object) => Some(object),
                None => match self.revision.cluster.api.get(&Url::object(&watches.info, namespace, name)).await {
                    Ok(object) => object,
                    Err(error) => {
                        let lookup = Lookup::named(namespace, name);
                        self.reads.add(Read::Reference {
                            watches: watches.clone(),
                            lookup,
                            answer: Err(error.clone()),
                        });
                        return Err(unavailable(&error));
                    }
                },
            };
            object.iter().for_each(|object| self.secrets.lock().learn(object));
            found.extend(object.map(|object| (cached.key.clone(), object)));
        }
        Ok(true)
    }

    /// While a watch is down the server answers, since its cache would say "none" for "don't know".
    async fn look_up(&self, watches: WatchSet, lookup: &Lookup) -> Result<Arc<Listed>, ApiError> {
        if let Some(answer) = self.reads.earlier_answer(&watches, lookup) {
            return Ok(answer);
        }
        let answer = match watches.failure(None) {
            Some(error) => Err(error),
            None if watches.is_cut_off() => {
                watches.fetch(&self.revision.cluster.api, lookup, !watches.info.kind.is_secret()).await
            }
            None => Ok(watches.find(lookup)),
        };
        let answer = answer.map(Arc::new);
        self.reads.add(Read::Reference { watches, lookup: lookup.clone(), answer: answer.clone() });
        answer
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
