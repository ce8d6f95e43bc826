//! One reconcile of one parent. `run.rs` has the order of its steps, and each other file one step.

mod apply_loop;
mod arrivals;
mod call;
mod confirm;
mod delete;
mod dependents;
mod evictions;
mod external;
mod finalize;
mod handover;
mod parent;
mod parent_fields;
mod patch_loop;
mod patches;
mod prune;
mod replace;
mod retain;
mod run;
mod schedule;
mod sender;
mod settling;
mod shares;
mod stashes;
mod target;
mod unblock;
mod unwatched;

pub use external::{external_scope, resource_id};
pub use prune::ORPHANED;
pub use run::{Reconciling, reconcile};
pub use settling::SettlingMemory;
pub(crate) use unwatched::read_all as read_unwatched;
