//! What goes into a call of each form of plugin, and what its result means.

pub mod component;
pub mod conversion;
mod deep_parts;
pub mod external;
pub mod whitebox;
