//! Field rules and planning. Everything here is a function of its arguments: no I/O and no clock.
//!
//! [`need`] says what a parent needs. [`admit`] checks and cleans a plugin's output. [`ApplyOrder`] orders it and
//! decides what is pruned.
//! [`plan_dependent`] and [`ParentWriter`] turn one object and its live state into at most one write.

mod admit;
pub mod annotations;
mod api_status;
mod apply_order;
mod backoff;
mod blockers;
mod canonical;
mod compare;
mod compose;
mod conflict_rules;
mod damper;
mod deletion_order;
mod dependent;
mod dependent_kind;
mod desired;
mod entries;
pub mod external;
mod field_manager;
mod field_set;
mod filled;
mod finalizer;
mod finding;
mod gauge;
mod granular;
mod identity;
mod kind_info;
mod lifecycle;
pub mod marks;
mod moves;
mod namespaces;
mod object;
mod ownership;
mod parent;
mod parent_kind;
mod patch;
mod path;
mod policy;
pub mod ports_aside;
mod predict;
mod problem;
mod quantity;
pub mod quota;
mod ready_when;
mod redactor;
mod reference_kind;
mod renamed;
mod repairs;
mod retention;
mod rules;
mod run;
mod schema;
mod selection;
mod settled;
pub mod shard;
mod shrinkage;
pub mod stash;
mod state;
mod summary;
mod supersede;
mod target;
pub mod text;
mod user_rules;
mod versions;
pub mod whitebox;
mod write;

pub use admit::{
    Eviction, ReferenceWrites, admit_annotation_removals, admit_reference_writes, admit_status_on_success,
    take_reference_writes,
};
pub use admit::{admit, admit_parent_fields, parse_output, parse_parent_fields, unlist};
pub use api_status::{ApiStatus, StatusCause};
pub use apply_order::{ApplyOrder, Outcome, Pruning, Unawaited};
pub use backoff::Backoff;
pub use blockers::{Blockers, Suspect};
pub use damper::{Damper, Pace};
pub use deletion_order::{After, deletion_waits, order_patch};
pub use dependent::{Action, Allocations, Blame, Observed, Plan, cluster_ips, plan_dependent};
pub use dependent_kind::{
    AdoptionPolicy, ConflictPolicy, DeletionPolicy, DependentKind, DependentOptions, ImmutablePolicy,
};
pub use desired::Desired;
pub use entries::UNKNOWN_MANAGER;
pub use field_manager::FieldManager;
pub use field_set::FieldSet;
pub use filled::filled_for_good;
pub use finalizer::{Propagation, finalizer_patch, parent_finalizer_patch};
pub use finding::{FieldAction, Finding};
pub use gauge::{Gauges, Series, admit_gauges};
pub use granular::merged_by_surprise;
pub use identity::{GroupKind, OWN_NAMESPACE, ObjectId, Parent};
pub use kind_info::KindInfo;
pub use lifecycle::{Abilities, Need, always_needs_finalizer, dependents_need_finalizer, need, orders_teardown};
pub use moves::{Moves, News};
pub use namespaces::{DeclaredNamespaces, may_enter};
pub use ownership::{
    former_parent, is_inherited, is_marked_for, is_orphaned, is_ours, is_removable, is_restored, is_unproven,
    parent_uid_on, parents_of_stray, propagation_shown_by,
};
pub use parent::{ParentPlan, ParentWriter};
pub use parent_kind::{ParentKind, Part};
pub use patch::{
    Patch, PatchAction, PatchMemory, PatchPlan, Share, hand_over, is_last_share, is_shared, is_shared_by, plan_patch,
};
pub use path::{Path, PathError};
pub use policy::{Policy, PolicyOptions};
pub use predict::predict_apply;
pub use problem::{Problem, Reason};
pub use quantity::Quantity;
pub use reference_kind::ReferenceKind;
pub use renamed::Renamed;
pub use repairs::{Fight, Repairs};
pub use retention::{
    Keeping, RETAINED_MANAGER, acknowledgement_patch, instructed_policies, is_acknowledged, retention_patch,
};
pub use rules::{Effect, Rule, Source, reconciler_rules};
pub use run::is_run;
pub use schema::{OpenApi, Schema};
pub use selection::{OnUnmatch, Selection};
pub use settled::Settled;
pub use shrinkage::{Bound, FEW_DELETIONS, Loss};
pub use state::has_drawn_on_secrets;
pub use summary::{DriftReason, RETAINED, Summary};
pub use target::{PathEntry, Target, parse_path_list};
pub use trimtab_object::{Object, Readiness, Selector, converted_metadata, or_default, readiness};
pub use user_rules::{UserRules, rules_on_dependent};
pub use versions::{VersionFault, other_versions, versions_patch};
pub use write::Write;
