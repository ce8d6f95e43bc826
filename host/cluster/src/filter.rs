//! Which objects of a kind a watch keeps.

use trimtab_plan::ObjectId;

use crate::{Cached, Key, Shard};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The objects whose own name is in the shard.
    Share(Shard),
    /// Objects with any Reconciler's label, so that one watch serves all. Dependents of other shards' parents are
    /// dropped.
    Dependents(Shard),
    /// Every object, but only its name, labels and version.
    Metadata,
    Named(String),
}

impl Filter {
    pub const EVERYTHING: Self = Self::Share(Shard::WHOLE);

    pub(crate) fn admits(&self, object: &Cached) -> bool {
        match self {
            Self::Share(shard) => shard.has(&object.key),
            Self::Dependents(shard) => {
                let parent = object.parent.as_deref().filter(|_| *shard != Shard::WHOLE).and_then(ObjectId::from_mark);
                object.reconciler().is_some() && parent.is_none_or(|parent| shard.has(&Key::of(&parent)))
            }
            Self::Named(name) => *object.key.name == **name,
            Self::Metadata => true,
        }
    }

    pub(crate) fn keeps_bodies(&self) -> bool {
        *self != Self::Metadata
    }
}
