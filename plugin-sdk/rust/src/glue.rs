//! What [`crate::export!`] expands to. Not part of the SDK's interface.
#![allow(missing_docs, unsafe_code)]

use std::mem::ManuallyDrop;

pub use plain::trimtab::plugin::host::Context;
pub(crate) use plain::trimtab::plugin::types;
use serde::de::DeserializeOwned;
pub use types::Outcome;

pub(crate) use self::acting::trimtab::plugin::requests;
pub use self::converting::exports::trimtab::plugin::converter;
pub use self::finalizing::exports::trimtab::plugin::finalizer;
pub use self::mutating::exports::trimtab::plugin::mutator;
pub(crate) use self::outside::trimtab::plugin::outbound;
pub use self::plain::exports::trimtab::plugin::reconciler;
pub use self::validating::exports::trimtab::plugin::validator;
use crate::context::Host;
use crate::external::{External, Observed, Session};
use crate::{Error, Output, Progress, Request, Result, Value};

pub mod plain {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_plain",
    });
    pub use export_plain as export_world;
}

/// A world of one more export, which is merged with `plain` when the module becomes a component.
macro_rules! optional_world {
    ($module:ident, $inline:literal, $export:ident = $export_name:literal) => {
        pub mod $module {
            wit_bindgen::generate!({
                path: "../../wit",
                inline: $inline,
                pub_export_macro: true,
                export_macro_name: $export_name,
                with: {
                    "trimtab:plugin/types@1.0.0": super::plain::trimtab::plugin::types,
                    "trimtab:plugin/host@1.0.0": super::plain::trimtab::plugin::host,
                },
            });
            pub use $export as export_world;
        }
    };
}

optional_world!(
    finalizing,
    "package trimtab:sdk; world finalizing { export trimtab:plugin/finalizer@1.0.0; }",
    export_finalizing = "export_finalizing"
);
optional_world!(
    validating,
    "package trimtab:sdk; world validating { export trimtab:plugin/validator@1.0.0; }",
    export_validating = "export_validating"
);
optional_world!(
    mutating,
    "package trimtab:sdk; world mutating { export trimtab:plugin/mutator@1.0.0; }",
    export_mutating = "export_mutating"
);

mod acting {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package trimtab:sdk; world acting { import trimtab:plugin/requests@1.0.0; }",
        generate_all,
        with: {
            "trimtab:plugin/types@1.0.0": super::plain::trimtab::plugin::types,
            "trimtab:plugin/host@1.0.0": super::plain::trimtab::plugin::host,
        },
    });
}

pub mod converting {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package trimtab:sdk; world converting { export trimtab:plugin/converter@1.0.0; }",
        pub_export_macro: true,
        export_macro_name: "export_converting",
        with: { "trimtab:plugin/types@1.0.0": super::plain::trimtab::plugin::types },
    });
    pub use export_converting as export_world;
}

pub mod outside {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "external-plugin",
        pub_export_macro: true,
        export_macro_name: "export_outside",
        with: { "trimtab:plugin/types@1.0.0": super::plain::trimtab::plugin::types },
    });
    pub use export_outside as export_world;
}

/// Makes an [`External`] the guest of that export.
pub struct Exported<E>(std::marker::PhantomData<E>);

impl<E: External> outside::exports::trimtab::plugin::external::Guest for Exported<E> {
    fn describe() -> String {
        E::describe().0.to_string()
    }

    fn observe(session: &outbound::Session, target: String) -> Reply<Option<String>> {
        operate(session, &target, |session, target| {
            let json = |Observed { spec, status }| {
                Ok(serde_json::json!({"spec": serde_json::to_value::<E::Spec>(spec)?, "status": status}).to_string())
            };
            E::observe(session, target)?.map(json).transpose()
        })
    }

    fn create(session: &outbound::Session, target: String) -> Reply<String> {
        operate(session, &target, E::create).map(|status| status.to_string())
    }

    fn update(session: &outbound::Session, target: String, observed: String) -> Reply<()> {
        operate(session, &target, |session, target| E::update(session, target, serde_json::from_str(&observed)?))
    }

    fn delete(session: &outbound::Session, target: String) -> Reply<()> {
        operate(session, &target, E::delete)
    }
}

fn operate<P: DeserializeOwned, T>(
    session: &outbound::Session,
    target: &str,
    hook: impl FnOnce(&Session, P) -> Result<T>,
) -> Reply<T> {
    let handle = session.handle();
    // SAFETY: as for the context.
    let borrow = move || ManuallyDrop::new(unsafe { outbound::Session::from_handle(handle) });
    std::panic::set_hook(Box::new(move |panic| borrow().log(types::Level::Error, &panic.to_string())));
    read_parent(target).and_then(|target| hook(&Session(Host::Real(borrow())), target)).map_err(|error| error.0)
}

pub(crate) fn read_parent<P: DeserializeOwned>(json: &str) -> Result<P> {
    serde_json::from_str(json)
        .map_err(|error| Error::terminal("InvalidParent", format!("cannot read the parent: {error}")))
}

pub type Reply<T> = std::result::Result<T, types::Failure>;

pub fn reconcile<P: DeserializeOwned>(cx: &Context, hook: fn(&crate::Context, P) -> Result<Output>) -> Reply<Outcome> {
    call(cx, |cx, parent| hook(cx, parent)?.with_generated(cx)).map(|output| output.0)
}

pub fn finalize<P: DeserializeOwned>(
    cx: &Context,
    hook: fn(&crate::Context, P) -> Result<Progress>,
) -> Reply<finalizer::Progress> {
    call(cx, |cx, parent| match hook(cx, parent)? {
        Progress::Done => Ok(finalizer::Progress::Done),
        Progress::Pending(output) => Ok(finalizer::Progress::Pending(output.with_generated(cx)?.0)),
    })
}

pub fn validate<P: DeserializeOwned>(
    cx: &Context,
    request: &str,
    hook: fn(&crate::Context, Request<P>) -> Result<()>,
) -> Reply<()> {
    call(cx, |cx, object| hook(cx, Request::read(object, request)?))
}

pub fn mutate<P: DeserializeOwned>(
    cx: &Context,
    request: &str,
    hook: fn(&crate::Context, Request<P>) -> Result<Value>,
) -> Reply<String> {
    call(cx, |cx, object| hook(cx, Request::read(object, request)?)).map(|patch| patch.to_string())
}

pub fn convert<P: DeserializeOwned, T: serde::Serialize>(
    object: &str,
    api_version: &str,
    hook: fn(P, &str) -> Result<T>,
) -> Reply<String> {
    let converted = read_parent(object).and_then(|object| Ok(serde_json::to_string(&hook(object, api_version)?)?));
    converted.map_err(|error| error.0)
}

fn call<P: DeserializeOwned, T>(cx: &Context, hook: impl FnOnce(&crate::Context, P) -> Result<T>) -> Reply<T> {
    let handle = cx.handle();
    // SAFETY: the handle is valid until the call returns, the instance ends with the call, and
    // `ManuallyDrop` keeps the copies from releasing it.
    let borrow = move || ManuallyDrop::new(unsafe { Context::from_handle(handle) });
    // The host takes an error logged just before a trap as the panic's message.
    std::panic::set_hook(Box::new(move |panic| borrow().log(types::Level::Error, &panic.to_string())));

    read_parent(&cx.object())
        .and_then(|parent| hook(&crate::Context(Host::Real(borrow()), Default::default()), parent))
        .map_err(|error| error.0)
}
