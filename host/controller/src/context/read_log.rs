//! What a call was told, to be confirmed before a deletion.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use parking_lot::Mutex;
use trimtab_cluster::{ApiError, Key, Listed, Lookup, Offer, WatchSet};

type Answer = Result<Arc<Listed>, ApiError>;

#[derive(Clone)]
pub enum Read {
    Reference {
        watches: WatchSet,
        lookup: Lookup,
        answer: Answer,
    },
    /// All of the parent's dependents of a kind, and this one if it was asked for by name.
    Dependents {
        watches: WatchSet,
        named: Option<Key>,
        version: u64,
    },
    NotServed {
        api_version: String,
        kind: String,
    },
    Served(Result<Arc<Offer>, ApiError>),
}

#[derive(PartialEq, Eq, Hash)]
enum Question {
    Reference { watches: Vec<usize>, lookup: Lookup, answered: bool },
    Dependents { watches: Vec<usize>, named: Option<Key> },
    Served { api_version: String, kind: String },
    Offer,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct References {
    /// A hash of the objects' versions.
    pub versions: u64,
    /// Some read found nothing.
    pub has_miss: bool,
}

/// Holds each question once, so that a plugin that reads in a loop costs no more memory or requests.
#[derive(Default)]
pub struct ReadLog(Mutex<HashMap<Question, Read>>);

impl ReadLog {
    pub fn add(&self, read: Read) {
        let question = match &read {
            Read::Reference { watches, lookup, answer } => {
                Question::Reference { watches: watches.ids(), lookup: lookup.clone(), answered: answer.is_ok() }
            }
            Read::Dependents { watches, named, .. } => {
                Question::Dependents { watches: watches.ids(), named: named.clone() }
            }
            Read::NotServed { api_version, kind } => {
                Question::Served { api_version: api_version.clone(), kind: kind.clone() }
            }
            Read::Served(_) => Question::Offer,
        };
        self.0.lock().entry(question).or_insert(read);
    }

    /// A call that asks again must get the same, since only one answer is confirmed.
    pub fn earlier_answer(&self, watches: &WatchSet, lookup: &Lookup) -> Option<Arc<Listed>> {
        let question = Question::Reference { watches: watches.ids(), lookup: lookup.clone(), answered: true };
        match self.0.lock().get(&question)? {
            Read::Reference { answer, .. } => answer.clone().ok(),
            _ => None,
        }
    }

    pub fn earlier_offer(&self) -> Option<Result<Arc<Offer>, ApiError>> {
        match self.0.lock().get(&Question::Offer)? {
            Read::Served(offer) => Some(offer.clone()),
            _ => None,
        }
    }

    /// A failure that is not the server's last word on a read.
    pub fn passing_error(&self) -> Option<ApiError> {
        self.0.lock().values().find_map(|read| match read {
            Read::Reference { answer: Err(error), .. } if !matches!(error.code(), Some(403 | 404)) => {
                Some(error.clone())
            }
            Read::Served(Err(error)) => Some(error.clone()),
            _ => None,
        })
    }

    /// What the call found of references.
    pub fn references(&self) -> References {
        let mut found = References::default();
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        for read in self.0.lock().values() {
            if let Read::Served(Ok(offer)) = read {
                found.versions = found.versions.wrapping_add(hasher.hash_one(offer));
            }
            if let Read::Reference { answer: Ok(listed), .. } = read {
                found.has_miss |= listed.objects.is_empty();
                for object in &listed.objects {
                    found.versions = found.versions.wrapping_add(hasher.hash_one(object.stamp));
                }
            }
        }
        found
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn all(&self) -> Vec<Read> {
        self.0.lock().values().cloned().collect()
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
