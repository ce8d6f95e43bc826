//! Field rules and planning. Everything here is a function of its arguments: no I/O and no clock.
//!
//! [`admit`] checks and cleans a plugin's output. [`Pass`] orders it and decides what is pruned.
//! [`plan_dependent`] and [`ParentWriter`] turn one object and its live state into at most one write.

mod admit;
pub mod annotations;
mod canonical;
mod compare;
mod compose;
mod damper;
mod dependent;
pub mod external;
mod field_set;
mod finalizer;
mod finding;
pub mod handler;
mod identity;
pub mod marks;
mod object;
mod ownership;
mod parent;
mod pass;
mod path;
mod policy;
mod problem;
mod quantity;
mod redactor;
mod refusal;
mod retention;
mod rules;
mod schema;
mod settled;
pub mod stash;
mod state;
mod supersede;
mod target;
pub mod text;

pub use admit::{Desired, admit, admit_parent_fields, parse_output, parse_parent_fields};
pub use damper::{Damper, Fight};
pub use dependent::{Action, Blame, Observed, Plan, Write, cluster_ips, plan_dependent};
pub use field_set::FieldSet;
pub use finalizer::{Propagation, finalizer_patch, parent_finalizer_patch};
pub use finding::{Finding, Verdict};
pub use identity::{GroupKind, KindInfo, ObjectId, Parent};
pub use ownership::{
    is_inherited, is_marked_for, is_orphaned, is_ours, is_removable, parent_uid_on, propagation_shown_by,
};
pub use parent::{ParentPlan, ParentWriter, Part, Summary};
pub use pass::{Outcome, Pass, Pruning};
pub use path::{Path, PathError};
pub use policy::{
    AdoptionPolicy, ConflictPolicy, DeletionPolicy, DependentKind, DependentOptions, ImmutablePolicy, ParentKind,
    Policy, reconciler_rules,
};
pub use problem::{Problem, Reason};
pub use quantity::Quantity;
pub use refusal::{Cause, Refusal};
pub use retention::{Keeping, instructed_policies, retention_patch};
pub use rules::{Effect, Rule, Source, UserRules, rules_on_dependent};
pub use schema::{OpenApi, Schema};
pub use settled::Settled;
pub use target::{Entry, Target, entries};
pub use trimtab_object::{Object, Readiness, Selector, or_default, readiness};
