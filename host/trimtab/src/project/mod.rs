//! A plugin author's folder: made from a template, and built with its language's toolchain.

mod chart;
mod embedded;
mod files;
mod folder;
mod hooks;
mod language;
mod saves;
mod scaffold;
mod toolchains;

pub use chart::{ChartSource, scaffold_chart};
pub use files::written_files;
pub use folder::{CRD, Project, RECONCILER};
pub use language::Language;
pub use saves::Saved;
pub use scaffold::scaffold;
