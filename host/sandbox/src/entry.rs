//! The ways into a component.

use std::sync::Arc;

use trimtab_contract::{Hook, Inputs, Operation, Outside};

pub(crate) enum Entry {
    /// Only makes an instance, which shows whether the exports have the right types, and asks for a description.
    Load,
    Hook(Hook, Arc<dyn Inputs>),
    Operation(Operation, Arc<dyn Outside>),
}
