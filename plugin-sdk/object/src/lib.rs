//! What the host and the Rust SDK both know of Kubernetes objects, so that they never disagree.

mod accessors;
mod conversion;
mod readiness;
mod schema;
mod selector;

pub use accessors::Object;
pub use conversion::converted_metadata;
pub use readiness::{Readiness, is_outdated, readiness, readiness_by};
pub use schema::{parent_schema, with_conditions};
pub use selector::Selector;
use serde::{Deserialize, Deserializer};

/// Reads a key with nothing after it, as commenting out its entries leaves it, like a missing one.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
