//! How a change reaches the parents: a trial of dry runs, then waves.

mod abandoned;
mod forecast;
mod side;
mod trial;
mod waves;

pub use forecast::Revision;
pub use side::{Side, Split};
pub use trial::{Baseline, trial};
pub use waves::{Step, Waves};
