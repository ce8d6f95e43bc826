//! How a change reaches the parents: a trial of dry runs, then waves.

mod abandoned;
mod forecast;
mod outcomes;
mod side;
mod trial;
mod waves;

pub use abandoned::{abandoned, abandonment, retain_left};
pub use forecast::Revision;
pub use outcomes::Outcomes;
pub use side::{Side, Split};
pub use trial::{Baseline, trial};
pub use waves::{Step, Waves};
