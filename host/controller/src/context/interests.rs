//! What each parent's last call read, so that a change to it calls the plugin again.

use std::collections::{HashMap, HashSet};

use trimtab_cluster::{Cached, Key};
use trimtab_plan::{GroupKind, ObjectId, Selector};

#[derive(Clone, Debug, PartialEq)]
pub enum Interest {
    Named(ObjectId),
    /// With no namespace, all of them.
    Matching {
        kind: GroupKind,
        namespace: Option<String>,
        selector: Selector,
    },
    /// What the API server serves.
    Served,
}

#[derive(Default)]
pub struct Interests {
    of_parent: HashMap<Key, Vec<Interest>>,
    named: HashMap<ObjectId, HashSet<Key>>,
    /// By kind and namespace, so that a change is tested only against selectors that could match it.
    matching: HashMap<(GroupKind, Option<String>), HashMap<Key, Vec<Selector>>>,
    pub(crate) served: HashSet<Key>,
    /// Where dependents are shared: the intent that each parent was last reconciled for, while nothing that it read has
    /// changed. `None` during the reconcile.
    pub(crate) heard: HashMap<Key, Option<u64>>,
}

impl Interests {
    /// Called before the read, so that no change falls between the two.
    pub fn add(&mut self, parent: &Key, interest: Interest) {
        let new = match interest.clone() {
            Interest::Served => self.served.insert(parent.clone()),
            Interest::Named(id) => self.named.entry(id).or_default().insert(parent.clone()),
            Interest::Matching { kind, namespace, selector } => {
                let known = self.matching.entry((kind, namespace)).or_default().entry(parent.clone()).or_default();
                let new = !known.contains(&selector);
                known.extend(new.then_some(selector));
                new
            }
        };
        if new {
            self.of_parent.entry(parent.clone()).or_default().push(interest);
        }
    }

    pub fn forget(&mut self, parent: &Key) {
        self.heard.remove(parent);
        for interest in self.of_parent.remove(parent).unwrap_or_default() {
            match interest {
                Interest::Served => _ = self.served.remove(parent),
                Interest::Named(id) => {
                    if self.named.get_mut(&id).is_some_and(|parents| parents.remove(parent) && parents.is_empty()) {
                        self.named.remove(&id);
                    }
                }
                Interest::Matching { kind, namespace, .. } => {
                    let scope = (kind, namespace);
                    if self
                        .matching
                        .get_mut(&scope)
                        .is_some_and(|parents| parents.remove(parent).is_some() && parents.is_empty())
                    {
                        self.matching.remove(&scope);
                    }
                }
            }
        }
    }

    pub fn readers(&self, id: &ObjectId, object: &Cached) -> Vec<Key> {
        let scopes =
            [None, Some(id.namespace.clone())].map(|namespace| self.matching.get(&(id.kind.clone(), namespace)));
        let selects =
            |selectors: &[Selector]| selectors.iter().any(|selector| selector.matches(|key| object.label(key)));
        let matching = scopes
            .into_iter()
            .flatten()
            .flatten()
            .filter(|(_, selectors)| selects(selectors))
            .map(|(parent, _)| parent);
        self.named.get(id).into_iter().flatten().chain(matching).cloned().collect()
    }
}
