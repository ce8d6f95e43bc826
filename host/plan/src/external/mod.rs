//! Resources outside the cluster: what to do next, given a parent and what was observed.

mod delta;
mod description;
mod iam_policy;
mod lifecycle;
mod observation;
mod proof;
mod record;
mod rivalry;

pub use description::Description;
pub use lifecycle::{Decision, Lifecycle, Progress, Step, query, target};
pub use observation::Observation;
pub use proof::why_unproven;
pub use record::{OwnershipRecord, retains};
pub use rivalry::{Contender, Overlap, Purpose};
