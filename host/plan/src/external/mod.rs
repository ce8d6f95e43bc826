//! Resources outside the cluster: what to do next, given a parent and what was observed.

mod claim;
mod compare;
mod delta;
mod description;
mod iam_policy;
mod lifecycle;
mod proof;

pub use claim::{Claim, retains};
pub use description::Description;
pub use lifecycle::{Decision, Lifecycle, Observation, Progress, Step, query, target};
pub use proof::why_unproven;
