//! Where modules come from: files, URLs, ConfigMaps and registries, with a cache in front.

mod cache;
mod cosign;
mod credentials;
pub mod download;
mod file;
pub mod kept;
mod keyring;
mod oci;
mod registry;
mod watch;

pub use cache::ModuleCache;
pub use credentials::pull_secrets;
pub use download::is_outage;
pub use file::read_module;
pub use oci::{pull, push};
pub use registry::Registry;
pub use watch::{FileWatch, SourceWatch};
