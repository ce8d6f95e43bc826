//! A plugin author's folder: made from a template, and built with its language's toolchain.

mod api;
mod chart;
mod crd;
mod embedded;
mod files;
mod folder;
mod language;
mod progress;
mod saves;
mod scaffold;
mod sdk;
mod toolchains;

pub use api::scaffold_from_crd;
pub use chart::{ChartSource, scaffold_chart};
pub use embedded::write_all;
pub use files::written_files;
pub use folder::{CRD, Project, RECONCILER};
pub use language::Language;
pub use progress::step;
pub use saves::Saved;
pub use scaffold::scaffold;
pub use sdk::{Update, update_sdk};
