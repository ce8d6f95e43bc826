//! Rules on fields.

mod cursor;
mod options;
mod rule;

pub(crate) use cursor::Cursor;
pub use options::reconciler_rules;
pub(crate) use options::{ignorable, writable};
pub(crate) use rule::Ignorable;
pub use rule::{Effect, Rule, Source};
