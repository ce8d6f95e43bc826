//! What a host claims, and when two claims exclude each other. Hosts of later releases must read this form.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Shard;

/// Parents that one Reconciler may write for. An empty field stands for all.
///
/// Selectors play no part: labels change, and a parent that stops matching may still be finalized.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Territory {
    pub reconciler: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub namespaces: BTreeSet<String>,
}

impl Territory {
    /// The smallest that covers both.
    pub fn join(mut self, other: Self) -> Self {
        if self.kind != other.kind {
            self.kind.clear();
        }
        match self.namespaces.is_empty() || other.namespaces.is_empty() {
            true => self.namespaces.clear(),
            false => self.namespaces.extend(other.namespaces),
        }
        self
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        self.reconciler == other.reconciler && *self == self.clone().join(other.clone())
    }

    /// Whether it has the parents of this kind in this namespace.
    pub fn has(&self, kind: &str, namespace: &str) -> bool {
        (self.kind.is_empty() || self.kind == kind)
            && (self.namespaces.is_empty() || self.namespaces.contains(namespace))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.namespaces, &other.namespaces);
        self.reconciler == other.reconciler
            && (self.kind.is_empty() || other.kind.is_empty() || self.kind == other.kind)
            && (ours.is_empty() || theirs.is_empty() || !ours.is_disjoint(theirs))
    }
}

/// All the claims of one host.
#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Notice {
    /// `I/N`
    pub shard: String,
    pub claims: Vec<Territory>,
}

impl Notice {
    pub fn excludes(&self, shard: Shard, territory: &Territory) -> bool {
        self.claims.iter().any(|claim| claim.overlaps(territory))
            && !self.shard.parse().is_ok_and(|theirs| shard.is_sibling_of(theirs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn territory(reconciler: &str, kind: &str, namespaces: &str) -> Territory {
        let namespaces = namespaces.split_whitespace().map(String::from).collect();
        Territory { reconciler: reconciler.into(), kind: kind.into(), namespaces }
    }

    #[test]
    fn a_stored_notice_excludes_whoever_could_share_a_parent() {
        let stored = r#"{"shard":"0/2","claims":[{"reconciler":"all"},{"reconciler":"some","kind":"App.x","namespaces":["a","b"]}]}"#;
        let notice: Notice = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&notice).unwrap(), stored);
        for (shard, wanted, is_excluded) in [
            ("0/2", territory("all", "", ""), true),
            ("1/2", territory("all", "", ""), false),
            ("0/3", territory("all", "", ""), true),
            ("1/4", territory("all", "", ""), true),
            ("0/1", territory("all", "App.x", "c"), true),
            ("0/1", territory("other", "", ""), false),
            ("0/1", territory("some", "", ""), true),
            ("0/1", territory("some", "App.x", "b c"), true),
            ("0/1", territory("some", "App.x", "c"), false),
            ("0/1", territory("some", "Job.x", "a"), false),
        ] {
            assert_eq!(notice.excludes(shard.parse().unwrap(), &wanted), is_excluded, "{shard} {wanted:?}");
        }
    }

    #[test]
    fn a_join_covers_both_sides() {
        for (one, other, joined) in [
            (territory("r", "A", "a"), territory("r", "A", "b"), territory("r", "A", "a b")),
            (territory("r", "A", "a"), territory("r", "A", ""), territory("r", "A", "")),
            (territory("r", "A", "a"), territory("r", "B", "a"), territory("r", "", "a")),
        ] {
            assert_eq!(one.clone().join(other.clone()), joined);
            assert!(joined.covers(&one) && joined.covers(&other) && !one.covers(&joined));
        }
    }
}
