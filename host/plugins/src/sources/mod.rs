//! Where modules and assets come from: files, URLs, ConfigMaps, registries and chart repositories, with a cache in front.

mod cache;
mod chart_repository;
mod cosign;
mod credentials;
pub mod download;
mod fetcher;
mod file;
mod folder;
pub mod kept;
mod keyring;
mod oci;
pub mod package;
mod registry;
mod watch;

pub use cache::ModuleCache;
pub use credentials::pull_secrets;
pub use download::is_outage;
pub use fetcher::{Fetcher, Origin, cannot_load};
pub use file::read_module;
pub use folder::archive as archive_folder;
pub use oci::{Content, push};
pub use registry::Registry;
pub use watch::{FileWatch, SourceWatch};
