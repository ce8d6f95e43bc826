//! Lets a deletion through although what the plugin reads never stands still. There is no I/O here.

use std::collections::{BTreeSet, HashMap};

use trimtab_cluster::Key;
use trimtab_plan::GroupKind;

/// A read that the server now answers differently.
pub struct Outdated {
    pub kind: GroupKind,
    /// The resource version up to which the cache was complete when it answered.
    pub read_at: u64,
    pub server_at: u64,
}

/// For each doomed object, the version that the server had when its deletion first met a change to a kind.
#[derive(Default)]
pub struct Doubts {
    earlier: HashMap<(String, GroupKind), u64>,
    present: HashMap<(String, GroupKind), u64>,
    /// The parents that the deletion of a shared object has waited for: in the last reconcile, and in this one.
    awaited: [Option<BTreeSet<Key>>; 2],
}

impl Doubts {
    /// Forgets what the last reconcile did not want to delete.
    pub fn next_reconcile(&mut self) {
        self.earlier = std::mem::take(&mut self.present);
        self.awaited = [self.awaited[1].take(), None];
    }

    /// One of these that was unheard at every attempt. Parents that keep coming do not hold a deletion up for ever.
    pub fn still_awaited(&mut self, mut unheard: BTreeSet<Key>) -> Option<Key> {
        unheard.retain(|parent| self.awaited[0].as_ref().is_none_or(|earlier| earlier.contains(parent)));
        self.awaited[1].insert(unheard).first().cloned()
    }

    /// A change is no reason to wait if the plugin has dropped the object again, after reading all that had happened
    /// when it first did.
    pub fn clears(&mut self, doomed: &str, outdated: &[Outdated]) -> bool {
        let mut cleared = true;
        for Outdated { kind, read_at, server_at } in outdated {
            let key = (doomed.to_owned(), kind.clone());
            // A cache that is ahead of the server dates from before a restore of etcd.
            let since = self.earlier.get(&key).copied().filter(|since| since.max(read_at) <= server_at);
            cleared &= since.is_some_and(|since| since <= *read_at && since > 0);
            self.present.entry(key).or_insert(since.unwrap_or(*server_at));
        }
        cleared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cache_that_has_passed_the_first_doubt_clears_a_deletion() {
        for (attempts, wanted) in [
            (&[("a", 5, 9)][..], false),
            (&[("a", 5, 9), ("a", 5, 12), ("a", 8, 20)], false),
            (&[("a", 5, 9), ("a", 7, 12), ("a", 10, 20)], true),
            (&[("a", 5, 9), ("b", 10, 20)], false),
            (&[("a", 5, 9), ("b", 10, 20), ("a", 21, 30)], false),
            (&[("a", 500, 9), ("a", 500, 12)], false),
        ] {
            let (mut doubts, mut cleared) = (Doubts::default(), false);
            for (doomed, read_at, server_at) in attempts.iter().copied() {
                doubts.next_reconcile();
                cleared = doubts.clears(doomed, &[Outdated { kind: GroupKind::new("v1", "Pod"), read_at, server_at }]);
            }
            assert_eq!(cleared, wanted, "{attempts:?}");
        }
    }
}
