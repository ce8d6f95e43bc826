//! `run -c`. Tests named `bug_N` pin a fault of Whitebox Controller that trimtab does not share.

mod config;
mod examples;
mod hooks;
mod lifecycle;
mod output;
