//! Runs plugins under wasmtime. It knows the plugin contract, and nothing of Kubernetes.

mod cache;
mod call;
mod chance;
mod command;
mod compile;
mod component;
mod engine;
mod handover;
mod host;
mod limits;
mod plugin;
mod workers;

pub use call::{Call, Effects, Event, Fault, Hook, Inputs, Operation, Outside, Query, Reading, Reply, Sending};
pub use chance::Chance;
pub use command::{CommandLine, Ran};
pub use compile::{MAX_MODULE_BYTES, compile_stdin, in_stable_form};
pub use component::Export;
pub use contract::trimtab::plugin::outbound::{Request, Response};
pub use contract::trimtab::plugin::types::{Failure, Kind, Level, Outcome, ReadError};
pub use handover::Begun;
pub use limits::{Limits, MAX_CAPTURED_BYTES, MAX_EVENTS, MAX_LOG_LINES, MAX_MEMORY};
pub use plugin::{Form, Plugin, Sandbox, digest};

mod contract {
    wasmtime::component::bindgen!({
        path: "../../wit",
        inline: "package trimtab:sandbox;
            world everything {
                include trimtab:plugin/finalizing-plugin@1.0.0;
                include trimtab:plugin/external-plugin@1.0.0;
                export trimtab:plugin/validator@1.0.0;
                export trimtab:plugin/mutator@1.0.0;
            }",
        world: "trimtab:sandbox/everything",
        imports: {
            "trimtab:plugin/host.[method]context.dependents": async | trappable,
            "trimtab:plugin/host.[method]context.references": async | trappable,
            "trimtab:plugin/host.[method]context.get": async | trappable,
            "trimtab:plugin/host.[method]context.find": async | trappable,
            "trimtab:plugin/outbound.[method]session.send": async | trappable,
            default: trappable,
        },
        exports: { default: async },
    });
}
