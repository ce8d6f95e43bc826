//! The generated bindings of the WIT, and their conversions to the contract's own types.

use trimtab_contract as contract;

use self::trimtab::plugin::{outbound, types};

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

impl From<types::Kind> for contract::Kind {
    fn from(types::Kind { api_version, kind }: types::Kind) -> Self {
        Self { api_version, kind }
    }
}

impl From<types::Level> for contract::Level {
    fn from(level: types::Level) -> Self {
        match level {
            types::Level::Debug => Self::Debug,
            types::Level::Info => Self::Info,
            types::Level::Warning => Self::Warning,
            types::Level::Error => Self::Error,
        }
    }
}

impl From<types::Outcome> for contract::Reply {
    fn from(outcome: types::Outcome) -> Self {
        Self::Outcome(match outcome {
            types::Outcome::Objects(objects) => contract::Outcome::Objects(objects),
            types::Outcome::Wait(why) => contract::Outcome::Wait(why),
        })
    }
}

impl From<types::Failure> for contract::Reply {
    fn from(types::Failure { reason, message, terminal }: types::Failure) -> Self {
        Self::Failed(contract::Failure { reason, message, terminal })
    }
}

impl From<outbound::Request> for contract::Request {
    fn from(outbound::Request { endpoint, method, path, headers, body }: outbound::Request) -> Self {
        Self { endpoint, method, path, headers, body }
    }
}

impl From<contract::Failure> for types::Failure {
    fn from(contract::Failure { reason, message, terminal }: contract::Failure) -> Self {
        Self { reason, message, terminal }
    }
}

impl From<contract::ReadError> for types::ReadError {
    fn from(contract::ReadError { reason, message }: contract::ReadError) -> Self {
        Self { reason: reason.to_string(), message }
    }
}

impl From<contract::Response> for outbound::Response {
    fn from(contract::Response { status, headers, body }: contract::Response) -> Self {
        Self { status, headers, body }
    }
}
