//! The seam between deciding on a write and making it.

mod dry_run;
mod live;
mod write;

pub use dry_run::DryRun;
pub use live::Live;
pub use write::{ObjectWrite, PARALLEL_REQUESTS, RecordedWrite, Verb, Writer};
