//! A parent's resource outside the cluster.

mod claimants;
mod claims;
mod delete;
mod hooks;
mod rivals;
mod sync;

pub use claimants::external_scope;
pub use claims::Claims;
pub use delete::{CANNOT_TELL, delete};
pub use hooks::resource_id;
pub use sync::sync;
