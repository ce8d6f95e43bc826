//! What a component can be called for.

use std::sync::Arc;

use trimtab_contract::{Hook, Inputs, Operation, Outside};

pub(crate) enum Entry {
    /// Instantiates it, which checks the types of its exports, and asks for its description.
    Load,
    /// An object, and the API version that is wanted.
    Convert(String, String),
    Hook(Hook, Arc<dyn Inputs>),
    Operation(Operation, Arc<dyn Outside>),
}
