//! Runs one Reconciler. It knows plugins only as [`Plugin`], and changes things only through a [`Writer`].
//!
//! [`reconcile`] is the one lifecycle of a parent. A [`Controller`] runs it with the [`Live`] writer whenever something
//! changes. [`dry_run`] runs it with [`DryRun`], for `diff`, `render`, `explain` and each [`trial`].

mod bound_spec;
mod brake;
mod census;
mod conditions;
mod config;
mod context;
mod controller;
mod departed;
mod doubts;
mod dry_run;
mod fingerprint;
mod gauges;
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
mod resting;
mod rollout;
mod routing;
mod slow_lane;
mod stand_ins;
mod strays;
mod throttle;
mod worker;
mod write_errors;
mod writer;

pub use bound_spec::{BindError, BoundSpec, bind_policy};
pub use brake::{Braking, LossStore, RecentLosses, Trust};
pub use census::census;
pub use conditions::{condition, is_outdated};
pub use config::ControllerConfig;
pub use context::{Action, Context, Read, admit, admit_with_references, discover, read};
pub use controller::Controller;
pub use dry_run::{dry_run, rehearse};
pub use memory::ParentMemory;
pub use metrics::Metrics;
pub use plugin::{Effect, Evaluation, External, Followup, Operated, Output, ParentChange, Plugin};
pub use preview::{ASSUMED, Intent, Preview, PreviewedObject};
pub use reconcile::{Reconciling, external_scope, reconcile};
pub use release::{held_parents, release};
pub use report::Report;
pub use reporter::{Audience, EventReason};
pub use rollout::{Baseline, Outcomes, Revision, Side, Split, Step, Waves, abandoned, abandonment, retain_left, trial};
pub use slow_lane::Ticket;
pub use stand_ins::{NoPlugin, SkipFinalize, Uncalled};
pub use writer::{DryRun, Live, ObjectWrite, RecordedWrite, Verb, Writer};
