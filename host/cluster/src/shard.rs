//! One host's share of the parents.

use std::fmt;
use std::str::FromStr;

use trimtab_plan::{marks, shard};

use crate::Key;

const MAX_SHARDS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// The first shard also decides rollouts and writes the Reconciler's status.
    pub fn is_first(self) -> bool {
        self.index == 0
    }

    /// Another share of the same division. Shards of different counts do not agree on who has a parent.
    pub(crate) fn is_sibling_of(self, other: Self) -> bool {
        self.count == other.count && self.index != other.index
    }

    pub(crate) fn as_flag(self) -> String {
        format!("{}/{}", self.index, self.count)
    }

    /// Whether this is the name of another share of the same division.
    pub fn has_sibling(self, name: &str) -> bool {
        name.replace("-of-", "/").parse().is_ok_and(|other| self.is_sibling_of(other))
    }

    pub fn count(self) -> usize {
        self.count.try_into().unwrap_or(usize::MAX)
    }

    pub fn has(self, parent: &Key) -> bool {
        self == Self::WHOLE || shard::hash(&parent.namespace, &parent.name) % self.count == self.index
    }

    /// The label selector for the dependents that may be in it.
    pub(crate) fn dependent_selector(self) -> String {
        let others = shard::selector(self.index, self.count);
        others.map_or_else(|| marks::RECONCILER.into(), |others| format!("{},{others}", marks::RECONCILER))
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            Some(Self { index: text.split_once('/')?.0.parse().ok()?, count: text.split_once('/')?.1.parse().ok()? })
        };
        let shard = read().filter(|shard| shard.index < shard.count && shard.count <= MAX_SHARDS);
        shard.ok_or(format!("expected I/N, with I from 0 to N-1 and N at most {MAX_SHARDS}, such as 0/3"))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-of-{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_is_in_one_shard_and_stays_there() {
        let homes =
            Vec::from_iter((0..7).filter(|index| Shard { index: *index, count: 7 }.has(&Key::new("shop", "web"))));
        assert_eq!(homes, [5]);
        assert!(["3/3", "0/0", "1", "-1/2", "0/257"].iter().all(|text| text.parse::<Shard>().is_err()));
    }
}
