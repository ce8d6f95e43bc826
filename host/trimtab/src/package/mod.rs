//! An operator as one artifact: what it holds, how it is made, and the objects that install it.

mod contents;
mod crd_change;
mod edits;
mod helmignore;
mod mark;
mod powers;
mod settings;
mod source;

pub use contents::{Contents, Package};
pub use crd_change::{dropped_field, dropped_version};
pub use edits::keep_edits;
pub use mark::{Mark, manager, selector};
pub use powers::powers;
pub use settings::{SettingFlags, Settings};
pub use source::assemble;

pub const CRD: &str = "CustomResourceDefinition";
