//! Holds the deletions that no parent's edit has asked for, while together they are too many.
//!
//! One parent cannot know what the others will delete. So its deletions wait while all parents are reconciled once, and
//! are then judged together. That needs no dry run, and works for any plugin and any cause.

mod braking;
mod edits;
mod ledger;
mod losses;
mod rounds;

pub use braking::{Brake, Braking, Postponement};
pub use edits::{Edits, ReconcileEffects, Trust, intent};
pub use losses::{LossStore, RecentLosses};
