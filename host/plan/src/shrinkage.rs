//! Whether deletions are too many.

use std::collections::BTreeMap;

use crate::GroupKind;

/// Below this, a fleet that shrinks by itself is not stopped.
pub const FEW_DELETIONS: usize = 10;

/// What would become of the objects of one kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Loss {
    /// How many there are before.
    pub of: usize,
    pub deleted: usize,
    pub created: usize,
}

impl Loss {
    pub fn net(self) -> usize {
        self.deleted.saturating_sub(self.created)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// A kind may lose half of its objects, or `at_least` if that is more.
    Half { at_least: usize },
    /// All kinds together may lose this many.
    Total(usize),
}

impl Bound {
    pub fn new(max_deletions: Option<usize>, at_least: usize) -> Self {
        max_deletions.map_or(Self::Half { at_least }, Self::Total)
    }

    /// What one of several shards may lose. If no shard passes its part, all together stay within the bound.
    pub fn split(self, shards: usize) -> Self {
        match self {
            Self::Half { at_least } => Self::Half { at_least: at_least / shards },
            Self::Total(most) => Self::Total(most / shards),
        }
    }

    /// The kinds that lose too much.
    pub fn exceeded_by(self, losses: &BTreeMap<GroupKind, Loss>) -> Vec<(&GroupKind, Loss)> {
        let total: usize = losses.values().map(|loss| loss.net()).sum();
        let is_too_much = |loss: &Loss| match self {
            Self::Half { at_least } => loss.net() > at_least.max(loss.of / 2),
            Self::Total(most) => total > most && loss.net() > 0,
        };
        losses.iter().filter(|(_, loss)| is_too_much(loss)).map(|(kind, loss)| (kind, *loss)).collect()
    }

    /// Such as `6 of 8 Secret objects, which is more than half`.
    pub fn describe(self, excess: &[(&GroupKind, Loss)]) -> String {
        let counts = excess
            .iter()
            .map(|(kind, loss)| format!("{} of {} {kind} objects", loss.deleted, loss.of.max(loss.deleted)));
        let counts = crate::text::first_few(counts, " and ");
        match self {
            Self::Half { .. } => format!("{counts}, which is more than half"),
            Self::Total(most) => format!("{counts}, and maxDeletions allows {most}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_counts_by_itself_and_net_of_what_is_created() {
        let (any, few) = (Bound::Half { at_least: 0 }, Bound::Half { at_least: FEW_DELETIONS });
        for (bound, kinds, wanted) in [
            (any, &[("A", 1, 1, 0)][..], "A"),
            (any, &[("A", 2, 1, 0)], ""),
            (any, &[("A", 5, 3, 0)], "A"),
            (any, &[("A", 5, 5, 3)], ""),
            (any, &[("A", 2, 2, 0), ("B", 100, 0, 50)], "A"),
            (few, &[("A", 10, 10, 0)], ""),
            (few, &[("A", 11, 11, 0)], "A"),
            (few, &[("A", 40, 20, 0), ("B", 40, 21, 0)], "B"),
            (few.split(2), &[("A", 6, 6, 0)], "A"),
            (Bound::Total(3), &[("A", 99, 2, 0), ("B", 99, 1, 0)], ""),
            (Bound::Total(3), &[("A", 99, 2, 0), ("B", 99, 2, 0), ("C", 9, 1, 1)], "AB"),
            (Bound::Total(0), &[("A", 9, 1, 1)], ""),
        ] {
            let loss = |&(kind, of, deleted, created)| (GroupKind::new("v1", kind), Loss { of, deleted, created });
            let losses = kinds.iter().map(loss).collect();
            let found = String::from_iter(bound.exceeded_by(&losses).iter().map(|(kind, _)| &*kind.kind));
            assert_eq!(found, wanted, "{bound:?} {kinds:?}");
        }
    }
}
