//! Every form of plugin, as the controller's [`Plugin`](trimtab_controller::Plugin).
//!
//! A [`Loader`] gets a [`Module`] from its source. A transport carries bytes to a handler and back, and a protocol
//! says what goes into a call and what its result means.

mod errors;
mod http_client;
mod loader;
mod module;
mod outbound;
pub mod pem;
mod protocols;
mod sources;
mod transports;

pub use errors::call_problem;
pub use http_client::cryptography;
pub use loader::{Loader, load_file};
pub use module::{Code, Module};
pub use outbound::{Sent, Tap};
pub use protocols::conversion::Converter;
pub use sources::package::{Artifact, PulledArtifact};
pub use sources::{
    Content, FileWatch, Origin, Registry, SourceWatch, archive_folder, is_outage, kept, push, read_module,
};
