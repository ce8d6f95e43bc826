//! The part of an OpenAPI schema that merging and path checks need.

mod bounds;
mod check;
mod openapi;
mod respell;
mod types;

pub(crate) use check::{Purpose, check_path};
pub use openapi::OpenApi;
pub use types::Schema;
pub(crate) use types::{Layout, Node};
