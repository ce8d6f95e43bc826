//! What a call may read, and the check of what it returns.

mod admit;
mod interests;
mod read_log;
mod reads;
mod references;
mod requests;
mod served;
mod snapshot;

pub use admit::{admit, admit_with_references};
pub use interests::Interests;
pub use read_log::{Read, References};
pub use reads::read;
pub use requests::Action;
pub use served::discover;
pub use snapshot::Context;
