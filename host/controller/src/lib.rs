//! Runs one Reconciler. It knows plugins only as [`Plugin`], and changes things only through a [`Writer`].
//!
//! [`reconcile`] is the one lifecycle of a parent. A [`Controller`] runs it with the [`Live`] writer whenever something
//! changes. [`dry_run`] runs it with [`DryRun`], for `diff`, `render`, `explain` and each [`trial`].

mod bound_spec;
mod config;
mod context;
mod controller;
mod departed;
mod doubts;
mod fingerprint;
mod log;
mod memory;
mod metrics;
mod plugin;
mod preview;
mod problems;
mod queue;
mod reconcile;
mod refusals;
mod release;
mod report;
mod reporter;
mod routing;
mod stand_ins;
mod trial;
mod writer;

pub use bound_spec::{BindError, BoundSpec, bind_policy};
pub use config::{ControllerConfig, is_canary};
pub use context::{Context, admit, read};
pub use controller::Controller;
pub use memory::ParentMemory;
pub use metrics::Metrics;
pub use plugin::{Effect, Evaluation, External, Followup, Operated, Output, ParentChange, Plugin};
pub use preview::{ASSUMED, Intent, Preview, PreviewedObject, dry_run};
pub use reconcile::{Reconciling, external_scope, reconcile};
pub use release::{held_parents, release};
pub use report::Report;
pub use reporter::{Audience, EventReason};
pub use stand_ins::{NoPlugin, OnlyFinalizers, SkipFinalize};
pub use trial::{Baseline, trial};
pub use writer::{DryRun, Live, ObjectWrite, RecordedWrite, Verb, Writer};
