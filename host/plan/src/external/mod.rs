//! Resources outside the cluster: what to do next, given a parent and what was observed.

mod compare;
mod delta;
mod description;
mod iam_policy;
mod lifecycle;
mod proof;
mod record;

pub use description::Description;
pub use lifecycle::{Decision, Lifecycle, Observation, Progress, Step, query, target};
pub use proof::why_unproven;
pub use record::{OwnershipRecord, retains};
