//! Table tests of the planner's rules. Each module runs the rows in the YAML file of its name.

mod backoff;
mod composing;
mod fixture;
mod lifecycle;
mod owning;
mod parent;
mod predicting;
mod pruning;
mod table;
