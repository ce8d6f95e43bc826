//! What the host keeps of a parent between reconciles. Losing it costs a read or a repeated message, no more.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::Key;
use trimtab_plan::external::OwnershipRecord;
use trimtab_plan::{
    After, DeletionPolicy, DriftReason, ObjectId, Part, PatchMemory, Problem, Reason, Repairs, Settled,
};

use crate::brake::Edits;
use crate::doubts::Doubts;
use crate::gauges::Exported;
use crate::metrics::Counted;
use crate::reconcile::SettlingMemory;
use crate::refusals::Refusals;
use crate::rollout::Side;
use crate::write_errors::WriteErrors;

/// Which revision a parent runs in the rollout of this ID.
pub type RolloutSide = (Arc<str>, Side);

/// Each locked part belongs to one step of a reconcile, whose writes run side by side.
#[derive(Default)]
pub struct ParentMemory {
    /// A new parent of the same name starts afresh.
    pub(crate) uid: Box<str>,
    pub(crate) was_selected: bool,
    /// The API server has removed the parent in spite of the finalizer, and the host finalizes its last state.
    pub(crate) is_gone: bool,
    /// Its last reconcile waited long on an endpoint.
    pub(crate) was_slow: bool,
    pub(crate) edits: Edits,
    pub(crate) side: Option<RolloutSide>,
    /// Objects that no watch would tell us about, and that are therefore read each time.
    pub(crate) unwatched: HashSet<ObjectId>,
    pub(crate) dependents: Mutex<DependentMemories>,
    pub(crate) patches: Mutex<HashMap<ObjectId, PatchedObject>>,
    /// The pods that it has evicted, with their UIDs, until they are gone.
    pub(crate) evicted: Mutex<Vec<(Key, String)>>,
    /// Instructions to keep a dependent that could not be stored on it yet.
    pub(crate) instructed: Mutex<BTreeMap<ObjectId, DeletionPolicy>>,
    /// The deletions that the last reconcile could not confirm.
    pub(crate) doubts: Mutex<Doubts>,
    pub(crate) parent_writes: Mutex<ParentWrites>,
    pub(crate) external: Mutex<ExternalMemory>,
    pub(crate) write_errors: WriteErrors,
    pub(crate) gauges: Option<Exported>,
    pub(crate) counted: Option<Counted>,
    /// The last request of `trimtab reconcile` that has had its pass.
    pub(crate) answered: Option<Box<str>>,
    pub(crate) reported: Mutex<Reported>,
    pub(crate) refusals: Mutex<Refusals>,
    pub(crate) settling: Mutex<SettlingMemory>,
}

impl ParentMemory {
    /// A new spec, module, schema or right may be what ends a loop.
    pub(crate) fn forget_loops(&mut self) {
        (self.refusals, self.settling, self.write_errors) = Default::default();
    }
}

/// Boxed, since a table has more slots than entries.
pub type DependentMemories = HashMap<ObjectId, Box<DependentMemory>>;

#[derive(Clone, Default)]
pub struct DependentMemory {
    pub settled: Option<Settled>,
    /// In place of `settled`, if it is shared.
    pub share: Option<Box<PatchMemory>>,
    pub repairs: Repairs,
    /// It was in the last output.
    pub was_declared: bool,
    /// It has existed since it came into the output, so creating it is a repair.
    pub has_existed: bool,
    /// Deleted for an immutable change, and not replaced yet.
    pub predecessor: Option<Arc<Value>>,
    /// As in the last output that had it. The object itself may not have learnt of a change yet.
    pub after: Option<After>,
    /// The plugin's last call is over, and it waits to be deleted.
    pub awaits_teardown: bool,
    /// Whether the server would take it with the node ports of other Services, by a fingerprint of that trial.
    pub port_trial: Option<(u64, Result<(), Problem>)>,
    /// Others' fields that block its write and stay, by a fingerprint of that write.
    pub blocked_by: Option<(u64, String)>,
}

#[derive(Default)]
pub struct PatchedObject {
    pub uid: String,
    pub seen: PatchMemory,
    pub repairs: Repairs,
    /// The cache may lack a write to it.
    pub is_in_doubt: bool,
}

#[derive(Default)]
pub struct ParentWrites {
    pub settled: SettledParts,
    /// A patch that removes fields to no effect, because the server puts its defaults back.
    pub futile_removal: Option<Vec<Value>>,
    /// The generation and reason for which the server took the status only without the host's conditions.
    pub refused_conditions: Option<(Option<i64>, Reason)>,
}

#[derive(Default)]
pub struct SettledParts {
    pub main: Option<Settled>,
    pub status: Option<Settled>,
    /// The status that waits for the writes.
    pub on_success: Option<Settled>,
}

impl SettledParts {
    pub fn of(&mut self, part: Part, is_on_success: bool) -> &mut Option<Settled> {
        match part {
            _ if is_on_success => &mut self.on_success,
            Part::Main => &mut self.main,
            Part::Status => &mut self.status,
        }
    }
}

#[derive(Default)]
pub struct ExternalMemory {
    /// A copy of what is stored on the parent, which a tool may drop with the other annotations.
    pub claim: Option<OwnershipRecord>,
    /// When the service last accepted the deletion of the resource.
    pub deletion_sent: Option<Instant>,
}

/// What users have been told already.
#[derive(Default)]
pub struct Reported {
    pub synced: Option<(Reason, String)>,
    pub drift_reason: Option<DriftReason>,
    /// Fingerprints of the drift that has been logged.
    pub drift: HashSet<u64>,
    /// Fingerprints of recent Events, oldest first.
    pub events: Vec<(u64, Instant)>,
}
