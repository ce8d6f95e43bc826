//! Decides which spec and module each Reconciler runs, and starts and stops its controller.

mod active_config;
mod assess;
mod conversion_trial;
mod converters;
mod files;
mod handle;
mod in_cluster;
mod last_run;
mod module_keeper;
mod modules;
mod permissions;
mod readiness;
mod reconcilers;
mod record;
mod recorder;
mod release;
mod rollout_driver;
mod scope;
mod shared;
mod status_writer;
mod task;
mod teardown;
mod wanted;
mod wave_driver;
mod writers;

pub use active_config::ActiveConfig;
pub use files::Files;
pub use in_cluster::{NO_CRD, run_in_cluster};
pub use reconcilers::Supervisor;
pub use shared::Options;
pub use status_writer::{reconciler_url, set_reconciler_finalizer};
pub use writers::Writers;
