//! What the host keeps of a parent between reconciles. Losing it costs a read or a repeated message, no more.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use trimtab_plan::external::Claim;
use trimtab_plan::{Damper, DeletionPolicy, ObjectId, Reason, Settled};

use super::doubts::Doubts;
use crate::cluster::Cached;

#[derive(Default)]
pub struct Memory {
    /// A new parent of the same name starts afresh.
    pub uid: Box<str>,
    pub dependents: HashMap<ObjectId, OfDependent>,
    /// For the main part and for the status.
    pub settled: [Option<Settled>; 2],
    /// Objects that no watch would tell us about, and that are therefore read each time.
    pub unwatched: HashSet<ObjectId>,
    /// Instructions to keep a dependent that could not be stored on it yet.
    pub instructed: BTreeMap<ObjectId, DeletionPolicy>,
    /// The deletions that the last reconcile could not confirm.
    pub doubts: Doubts,
    /// When the service last accepted the deletion of the resource.
    pub deletion_sent: Option<Instant>,
    pub was_selected: bool,
    /// What a handler takes out of the parent, and the server puts back.
    pub futile_removal: Option<Vec<Value>>,
    /// A copy of what is stored on the parent, which a tool may drop with the other annotations.
    pub claim: Option<Claim>,
    pub reported: Option<(Reason, String)>,
    pub reported_drift: Option<&'static str>,
    /// Fingerprints of the drift that has been logged.
    pub logged_drift: HashSet<u64>,
    /// Fingerprints of recent Events, oldest first.
    pub events: Vec<(u64, Instant)>,
}

#[derive(Clone, Default)]
pub struct OfDependent {
    pub settled: Option<Settled>,
    pub damper: Damper,
    /// Deleted for an immutable change, and not replaced yet.
    pub predecessor: Option<Arc<Value>>,
}

/// What the watches saw that the caches no longer show.
#[derive(Default)]
pub struct Sightings {
    /// Dependents that left a filtered watch, which does not prove that they are gone.
    pub vanished: HashSet<ObjectId>,
    /// The last state of a deleted parent, for an observer.
    pub deleted: Option<Arc<Cached>>,
}
