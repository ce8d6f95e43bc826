//! Compares the claims of two parents, which may be of different Reconcilers, kinds and hosts.

use serde_json::Value;

use super::{OwnershipRecord, retains};
use crate::{Object, Propagation, canonical, marks};

/// Whether two claims are on one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    None,
    /// They may be in different accounts or differ in case, or one does not say where its resource is.
    Possible,
    Certain,
}

/// What a parent is about to do with a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Manage,
    Delete,
}

impl OwnershipRecord {
    /// The same, with where the resource is: the first request of `observe`, and what tells the credentials apart.
    pub fn at(self, request: &str, credentials: &Value) -> Self {
        let (address, account) = (canonical::digest(&request.to_lowercase(), 9), canonical::digest(credentials, 6));
        Self { address, account, ..self }
    }

    pub fn has_address(&self) -> bool {
        !self.address.is_empty()
    }

    /// From the records alone, since only its own Reconciler can observe the other's resource.
    pub fn overlap(&self, other: &Self) -> Overlap {
        if self.key().is_none() || self.key() != other.key() || (other.has_address() && other.address != self.address) {
            Overlap::None
        } else if other.has_address() && self.account == other.account && self.names() == other.names() {
            Overlap::Certain
        } else {
            Overlap::Possible
        }
    }
}

/// A parent with the claim that it wants, and the one that it has so far.
#[derive(Clone, Copy)]
pub struct Contender<'a> {
    pub parent: &'a Value,
    pub wanted: &'a OwnershipRecord,
    pub held: Option<&'a OwnershipRecord>,
    pub purpose: Purpose,
}

impl Contender<'_> {
    /// Whether it must leave the resource to the `other` parent, whose claim is `theirs`.
    pub fn yields_to(&self, other: &Value, theirs: &OwnershipRecord, overlap: Overlap) -> bool {
        let is_outranked = self.held.is_none_or(|ours| theirs.rank(other) < ours.rank(self.parent));
        let is_served = marks::finalizers_on(other).next().is_some();
        let is_adopting = self.wanted.adopted && self.held.is_none_or(|ours| ours.adopting);
        match (self.purpose, overlap) {
            (_, Overlap::None) => false,
            // Of two parents that both go with their resource, one has to delete it.
            (Purpose::Delete, _) => is_outranked || !(is_served && gives_up_resource(other)),
            (Purpose::Manage, Overlap::Certain) => is_served && is_outranked,
            (Purpose::Manage, Overlap::Possible) => is_served && is_outranked && is_adopting,
        }
    }
}

fn gives_up_resource(parent: &Value) -> bool {
    let cascades = |finalizer| Propagation::of(parent, finalizer) == Propagation::Cascade;
    parent.is_terminating() && !retains(parent) && marks::finalizers_on(parent).all(cascades)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claim(identity: Value, request: &str, account: &str) -> OwnershipRecord {
        OwnershipRecord { identity, ..OwnershipRecord::default() }.at(request, &account.into())
    }

    #[test]
    fn claims_overlap_by_their_names_and_their_address() {
        let ours = claim(json!({"name": "a"}), "GET /a", "one");
        for (theirs, wanted) in [
            (claim(json!({"role": {"id": "a"}}), "GET /a", "one"), Overlap::Certain),
            (claim(json!({"name": "a"}), "GET /a", "two"), Overlap::Possible),
            (claim(json!({"name": "A"}), "GET /A", "one"), Overlap::Possible),
            (OwnershipRecord { identity: json!({"name": "a"}), ..Default::default() }, Overlap::Possible),
            (claim(json!({"name": "a"}), "GET /other/a", "one"), Overlap::None),
            (claim(json!({"name": "b"}), "GET /a", "one"), Overlap::None),
        ] {
            assert_eq!(ours.overlap(&theirs), wanted, "{theirs:?}");
        }
    }

    #[test]
    fn only_a_parent_that_goes_too_lets_the_better_claim_delete() {
        use {Overlap::*, Purpose::*};
        let parent = |born: &str, finalizers: &[&str], deleted: bool| {
            let deleted = deleted.then_some("now");
            json!({"metadata": {"creationTimestamp": born, "finalizers": finalizers, "deletionTimestamp": deleted}})
        };
        let (ours, created) = (parent("2", &[], false), OwnershipRecord::default());
        let adopted = OwnershipRecord { adopted: true, ..created.clone() };
        let held = "finalizer.trimtab.dev/other";
        for (purpose, adopts, other, overlap, wanted) in [
            (Delete, false, parent("3", &[held], false), Possible, true),
            (Delete, false, parent("3", &[], false), Certain, true),
            (Delete, false, parent("3", &[held, "orphan"], true), Certain, true),
            (Delete, false, parent("3", &[held, "foregroundDeletion"], true), Certain, false),
            (Delete, false, parent("1", &[held, "foregroundDeletion"], true), Certain, true),
            (Delete, false, parent("1", &[held], false), None, false),
            (Manage, false, parent("1", &[held], false), Certain, true),
            (Manage, false, parent("3", &[held], false), Certain, false),
            (Manage, false, parent("1", &[held], false), Possible, false),
            (Manage, true, parent("3", &[held], false), Possible, true),
            (Manage, true, parent("1", &[], false), Certain, false),
        ] {
            let (claim, held) = if adopts { (&adopted, Option::None) } else { (&created, Some(&created)) };
            let contender = Contender { parent: &ours, wanted: claim, held, purpose };
            assert_eq!(contender.yields_to(&other, &created, overlap), wanted, "{purpose:?} {overlap:?} {other}");
        }
    }
}
