//! Write a trimtab plugin: a function from a parent to the objects that should exist for it.
//!
//! ```
//! use trimtab_sdk::{Context, Object, Output, Result, json};
//!
//! #[derive(serde::Deserialize)]
//! struct Spec {
//!     greeting: String,
//! }
//!
//! fn reconcile(cx: &Context, parent: Object<Spec>) -> Result<Output> {
//!     cx.set_status(json!({"length": parent.spec.greeting.len()}))?;
//!     Output::new().with(json!({
//!         "apiVersion": "v1",
//!         "kind": "ConfigMap",
//!         "metadata": {"name": parent.metadata.name},
//!         "data": {"greeting": parent.spec.greeting},
//!     }))
//! }
//!
//! trimtab_sdk::export!(reconcile);
//! ```
//!
//! `trimtab plugin new` makes such a project. [`Dependent`] steers the host for one object, and [`testing`] calls a
//! plugin under `cargo test`.
#![deny(missing_docs)]

mod admission;
// Under WASI, the C library frees blocks that Rust has allocated.
#[cfg(all(feature = "allocator", any(test, all(target_arch = "wasm32", target_os = "unknown"))))]
mod arena;
mod condition;
mod context;
#[cfg(feature = "crd")]
mod crd;
mod dependent;
mod endpoint;
mod error;
pub mod external;
#[doc(hidden)]
pub mod glue;
mod object;
mod output;
mod reference;
#[cfg(feature = "schema")]
#[doc(hidden)]
pub mod schema;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod write_error;

pub use admission::Request;
pub use condition::Condition;
pub use context::{Cause, Context, Kind, Level};
#[cfg(feature = "crd")]
pub use crd::Crd;
pub use dependent::{DeletionPolicy, Dependent};
pub use endpoint::{Connection, Endpoint, Exit, Http, Run};
pub use error::{Error, Result};
pub use object::{Metadata, Object};
pub use output::{Output, Progress};
pub use reference::{Eviction, Patch};
pub use serde_json::{Value, json};
pub use trimtab_object::{Readiness, Selector, readiness};
pub use write_error::WriteError;

/// Makes the crate a plugin: `export!(reconcile)`, or with more hooks `export!(reconcile, validate = check)`.
///
/// Each hook takes a [`&Context`](Context) and the parent, as any type `P` that serde can read it into.
///
/// | Hook | Takes | Returns a [`Result`] of |
/// |---|---|---|
/// | The first | `P` | [`Output`] |
/// | `finalize`, or the second if it has no name | `P` | [`Progress`] |
/// | `validate` | [`Request<P>`](Request) | `()`; an error denies the request |
/// | `mutate` | [`Request<P>`](Request) | A [`Value`]: a JSON merge patch for the object |
///
/// `convert` has no context. It takes a `P` and the API version that is wanted, as a `&str`, and returns a [`Result`] of
/// the object in that version.
///
/// `export!(external = Type)` takes the place of the first, for a type that is [`External`](external::External).
#[macro_export]
macro_rules! export {
    (external = $plugin:ty $(, $name:ident = $hook:expr)* $(,)?) => {
        #[allow(dead_code, unsafe_code)]
        const _: () = {
            type __Plugin = $crate::glue::Exported<$plugin>;
            const _: fn() -> $crate::external::Description = <$plugin as $crate::external::External>::describe;
            #[cfg(target_arch = "wasm32")]
            $crate::glue::outside::export_world!(__Plugin with_types_in $crate::glue::outside);
        };
        $($crate::export_hook!($name, $hook);)*
    };
    ($reconcile:expr $(, $name:ident = $hook:expr)* $(,)?) => {
        $crate::export_hook!(reconcile, $reconcile);
        $($crate::export_hook!($name, $hook);)*
    };
    ($reconcile:expr, $finalize:expr $(, $name:ident = $hook:expr)* $(,)?) => {
        $crate::export!($reconcile, finalize = $finalize $(, $name = $hook)*);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_hook {
    (reconcile, $hook:expr) => {
        $crate::export_hook!(plain, reconciler, fn reconcile() -> $crate::glue::Outcome = $hook);
    };
    (finalize, $hook:expr) => {
        $crate::export_hook!(finalizing, finalizer, fn finalize() -> $crate::glue::finalizer::Progress = $hook);
    };
    (validate, $hook:expr) => {
        $crate::export_hook!(validating, validator, fn validate(request) -> () = $hook);
    };
    (mutate, $hook:expr) => {
        $crate::export_hook!(mutating, mutator, fn mutate(request) -> ::std::string::String = $hook);
    };
    (convert, $hook:expr) => {
        #[allow(dead_code, unsafe_code)]
        const _: () = {
            use ::std::string::String;
            struct __Plugin;
            impl $crate::glue::converter::Guest for __Plugin {
                fn convert(object: String, api_version: String) -> $crate::glue::Reply<String> {
                    $crate::glue::convert(&object, &api_version, $hook)
                }
            }
            #[cfg(target_arch = "wasm32")]
            $crate::glue::converting::export_world!(__Plugin with_types_in $crate::glue::converting);
        };
    };
    ($world:ident, $interface:ident, fn $name:ident($($argument:ident)?) -> $reply:ty = $hook:expr) => {
        // Native builds check the types and export nothing, so that `cargo test` links.
        #[allow(dead_code, unsafe_code)]
        const _: () = {
            struct __Plugin;
            impl $crate::glue::$interface::Guest for __Plugin {
                fn $name(cx: &$crate::glue::Context $(, $argument: ::std::string::String)?) -> $crate::glue::Reply<$reply> {
                    $crate::glue::$name(cx, $(&$argument,)? $hook)
                }
            }
            #[cfg(target_arch = "wasm32")]
            $crate::glue::$world::export_world!(__Plugin with_types_in $crate::glue::$world);
        };
    };
}
