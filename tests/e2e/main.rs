//! The built binary, real modules and a real API server. One test binary, because each takes long to link.

mod admission;
mod authoring;
mod cases;
mod contract;
mod diff;
mod dry_runs;
mod examples;
mod explain;
mod external;
mod failures;
mod handlers;
mod harness;
mod in_cluster;
mod kinds;
mod lifecycle;
mod loss;
mod operations;
mod plugins;
mod random_edits;
mod rivals;
mod rollout;
mod sandbox;
mod soak;
mod sources;
mod swap;
mod whitebox;
