//! The plan for one dependent: at most one write, and the reasons for it.

mod plan;
mod planner;
mod service;

pub use plan::{Action, Blame, Plan};
pub use planner::{Observed, plan_dependent};
pub use service::{Allocations, cluster_ips};
