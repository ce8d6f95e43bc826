//! The generated bindings of the WIT, and their conversions to the contract's own types.

use trimtab_contract as contract;

use self::trimtab::plugin::{outbound, requests, types};

wasmtime::component::bindgen!({
    path: "../../wit",
    inline: "package trimtab:sandbox;
        world everything {
            include trimtab:plugin/finalizing-plugin@1.0.0;
            include trimtab:plugin/external-plugin@1.0.0;
            import trimtab:plugin/requests@1.0.0;
            export trimtab:plugin/validator@1.0.0;
            export trimtab:plugin/mutator@1.0.0;
            export trimtab:plugin/converter@1.0.0;
        }",
    world: "trimtab:sandbox/everything",
    imports: {
        "trimtab:plugin/host.[method]context.dependents": async | trappable,
        "trimtab:plugin/host.[method]context.references": async | trappable,
        "trimtab:plugin/host.[method]context.get": async | trappable,
        "trimtab:plugin/host.[method]context.find": async | trappable,
        "trimtab:plugin/host.[method]context.server-version": async | trappable,
        "trimtab:plugin/host.[method]context.api-versions": async | trappable,
        "trimtab:plugin/host.[method]context.kinds": async | trappable,
        "trimtab:plugin/outbound.[method]session.send": async | trappable,
        "trimtab:plugin/requests.query": async | trappable,
        "trimtab:plugin/requests.act": async | trappable,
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

impl From<requests::Message> for contract::Message {
    fn from(message: requests::Message) -> Self {
        match message {
            requests::Message::Http(requests::HttpRequest { method, path, headers, body }) => {
                Self::Http(contract::HttpRequest { method, path, headers, body })
            }
            requests::Message::Write(bytes) => Self::Write(bytes),
            requests::Message::Read => Self::Read,
            requests::Message::Run(requests::Command { name, stdin }) => Self::Run { name, stdin },
        }
    }
}

impl From<contract::Answer> for requests::Answer {
    fn from(answer: contract::Answer) -> Self {
        match answer {
            contract::Answer::Http(contract::HttpResponse { status, headers, body }) => {
                Self::Http(requests::HttpResponse { status, headers, body })
            }
            contract::Answer::Bytes(bytes) => Self::Bytes(bytes),
            contract::Answer::Exited { code, stdout, stderr } => Self::Exited(requests::Exit { code, stdout, stderr }),
        }
    }
}

impl From<contract::HttpResponse> for outbound::Response {
    fn from(contract::HttpResponse { status, headers, body }: contract::HttpResponse) -> Self {
        Self { status, headers, body }
    }
}
