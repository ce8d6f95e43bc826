//! Which objects of a kind a watch keeps.

use trimtab_plan::{ObjectId, Selection};

use crate::outline::outline;
use crate::{Cached, Key, Shard};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The objects whose own name is in the shard.
    InShard(Shard),
    /// The same, but only [in outline](crate::is_outline) unless they are selected.
    Selected(Shard, Selection),
    /// Objects with any Reconciler's label, so that one watch serves all. Dependents of other shards' parents are
    /// left out of the watch by the server if they have the label for that, and are otherwise dropped.
    Dependents(Shard),
    /// Every object, but only its name, labels and version.
    Metadata,
    Named(String),
}

impl Filter {
    pub const EVERYTHING: Self = Self::InShard(Shard::WHOLE);

    pub(crate) fn admits(&self, object: &Cached) -> bool {
        match self {
            Self::InShard(shard) | Self::Selected(shard, _) => shard.has(&object.key),
            Self::Dependents(shard) => {
                let parent = object.parent.as_deref().filter(|_| *shard != Shard::WHOLE).and_then(ObjectId::from_mark);
                object.reconciler().is_some() && parent.is_none_or(|parent| shard.has(&Key::of(&parent)))
            }
            Self::Named(name) => *object.key.name == **name,
            Self::Metadata => true,
        }
    }

    /// What the server is asked to list. A shard lists all dependents, so that a wrong label hides none from it.
    pub(crate) fn for_list(&self) -> Self {
        if matches!(self, Self::Dependents(_)) { Self::Dependents(Shard::WHOLE) } else { self.clone() }
    }

    pub(crate) fn reduce(&self, object: Cached) -> Cached {
        let Self::Selected(_, selection) = self else { return object };
        match object.json().filter(|_| self.admits(&object)).and_then(|json| outline(json, selection)) {
            Some(outline) => object.with_json(outline),
            None => object,
        }
    }

    pub(crate) fn keeps_bodies(&self) -> bool {
        *self != Self::Metadata
    }
}
