//! The protocol of handlers, which is Whitebox Controller's: live objects in, the same objects edited out.

mod answer;
mod echo;
mod input;

pub use answer::{Answer, EchoedObject, ParentAnswer, member, objects_in};
pub(crate) use echo::removals;
pub use input::{ByType, input, stub, type_key};
